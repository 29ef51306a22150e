"""Callbacks for the OTF2 library that turn one location's events into rows, in clock ticks.

The library's wheel has no headers, so the signatures are stated here and the callbacks are handed
over as addresses. A callback that returns 1 makes the library stop.
"""

import numpy as np

from cpython.exc cimport PyErr_CheckSignals
from cython.operator cimport dereference
from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t, uintptr_t
from libc.string cimport memcpy
from libcpp.map cimport map
from libcpp.pair cimport pair
from libcpp.unordered_map cimport unordered_map
from libcpp.vector cimport vector

cdef extern from "Python.h":
    void raise_from_callback "(void) PyErr_Occurred" () except *

ctypedef uint32_t u32
ctypedef uint64_t u64
ctypedef vector[int64_t] Rows
ctypedef pair[int64_t, u64] Handle  # a rank, and its number for a request or a probed message
ctypedef int (*ReadEvents)(void*, void*, u64, u64*) noexcept nogil

cpdef enum:  # what a location is doing, or what a region makes it do; from 0 up, an overhead
    USEFUL = -2
    IN_MPI = -3
    IDLE = -4
    UNCHANGED = -5

cpdef enum:  # roles
    MAIN = 0
    WORKER = 1
    STREAM = 2
    IGNORED = 3

cpdef enum:  # a transfer's row: communicator, peer, tag, bytes, call, done call, probe call
    NONE = -1
    CANCELLED = -2  # as a communicator; NONE there means that the details never came
    FLUSH = 0  # the first overhead

cdef enum:
    SEND, RECEIVE, COLLECTIVE

cdef enum:
    CALL = 4
    DONE = 5
    PROBE = 6
    WIDTH = 7
    EVENTS_BETWEEN_SIGNAL_CHECKS = 1000000


cdef struct Open:
    int64_t region, row, activity


cdef struct Counter:
    int64_t value, read_at, in_burst, ticks_counted
    bint is_total


cdef cppclass State:
    unordered_map[u32, int64_t] region_of, region_of_context
    unordered_map[u32, Rows] counters_of_metric
    Rows effect  # by region; the last stands in for a call that has events but no region
    vector[Counter] counters
    bint sampled

    int64_t location, rank, role, first, now, activity, since, switched_off
    vector[Open] stack
    map[Handle, int64_t] requests, probed  # row * 4 + SEND, RECEIVE or COLLECTIVE
    map[Handle, int64_t] copying

    Rows calls, bursts, burst_counters, overheads, regions, copies, samples, probes
    Rows transfers[3]


cdef inline int put(Rows& rows, int64_t a, int64_t b, int64_t c, int64_t d) except 1 nogil:
    rows.push_back(a)
    rows.push_back(b)
    rows.push_back(c)
    rows.push_back(d)
    return 0


cdef inline void advance(State* s, u64 time) noexcept nogil:
    """Time never runs backwards, whatever the clock corrections did."""
    s.now = max(s.now, <int64_t> (time & 0x7FFFFFFFFFFFFFFFULL))
    if s.first == NONE:
        s.first = s.since = s.now


cdef inline int64_t innermost(State* s) noexcept nogil:
    return s.stack.back().region if s.stack.size() else NONE


cdef inline int64_t resting_activity(State* s) noexcept nogil:
    if s.stack.size():
        return s.stack.back().activity
    return USEFUL if s.role == MAIN else IDLE


cdef int turn_to(State* s, int64_t activity, int64_t site) except 1 nogil:
    cdef size_t k
    cdef bint mostly_counted
    if activity == s.activity:
        return 0
    if s.activity == USEFUL and s.now > s.since:
        put(s.bursts, s.location, s.since, s.now, site)
        for k in range(s.counters.size()):
            mostly_counted = s.counters[k].ticks_counted > (s.now - s.since) // 2
            s.burst_counters.push_back(s.counters[k].in_burst if mostly_counted else NONE)
    elif s.activity >= 0 and s.now > s.since:
        put(s.overheads, s.location, s.since, s.now, s.activity)
    elif s.activity == IN_MPI:
        s.calls[s.calls.size() - 3] = s.now
    for k in range(s.counters.size()):
        s.counters[k].in_burst = s.counters[k].ticks_counted = 0
    s.activity, s.since = activity, s.now
    return 0


cdef int enter(State* s, int64_t region) except 1 nogil:
    cdef int64_t effect = s.effect[region], activity = s.activity, site = innermost(s), row = NONE
    if s.role == STREAM or activity == IN_MPI:
        pass
    elif effect == UNCHANGED or (effect >= 0 and s.role == MAIN):
        activity = USEFUL if activity == IDLE else activity
    else:
        activity = effect
    if activity == IN_MPI and s.activity != IN_MPI:
        put(s.calls, s.location, s.now, s.now, region)
        s.calls.push_back(site)
    elif effect != IN_MPI and activity != IN_MPI:
        row = s.regions.size()
        put(s.regions, s.location, s.now, s.now, region)
        s.regions.push_back(s.stack.size())
    s.stack.push_back(Open(region, row, activity))
    return turn_to(s, activity, site)


cdef int leave_to(State* s, size_t depth) except 1 nogil:
    cdef int64_t site = innermost(s)
    while s.stack.size() > depth:
        if s.stack.back().row != NONE:
            s.regions[s.stack.back().row + 2] = s.now
        s.stack.pop_back()
    return turn_to(s, resting_activity(s), site)


cdef int leave(State* s, int64_t region) except 1 nogil:
    """Also leaves the regions still open inside it. A leave without its enter is passed over."""
    cdef size_t depth = s.stack.size()
    while depth:
        depth -= 1
        if s.stack[depth].region == region:
            return leave_to(s, depth)
    return 0


cdef int cross(State* s, u64 time, unordered_map[u32, int64_t]& regions, u32 key,
               bint entering) except 1 nogil:
    advance(s, time)
    found = regions.find(key)
    if s.role == IGNORED:
        return 0
    if found == regions.end():
        raise LookupError(key)
    if entering:
        return enter(s, dereference(found).second)
    return leave(s, dereference(found).second)


cdef int64_t current_call(State* s, u64 time) except -1 nogil:
    advance(s, time)
    if s.activity != IN_MPI:
        if s.role >= STREAM:
            raise ValueError("an MPI event on a location that is not a thread")
        enter(s, s.effect.size() - 1)
        leave_to(s, s.stack.size() - 1)
    return s.calls.size() // 5 - 1


cdef int64_t start(State* s, u64 time, int kind) except -1 nogil:
    """A new transfer, as its place among the rows of its kind."""
    cdef int64_t call = current_call(s, time), at = s.transfers[kind].size()
    s.transfers[kind].resize(at + WIDTH, NONE)
    s.transfers[kind][at + CALL] = call
    return at


cdef int64_t whole(State* s, u64 time, int kind) except -1 nogil:
    """A new transfer that one call both starts and completes."""
    cdef int64_t at = start(s, time, kind)
    s.transfers[kind][at + DONE] = s.transfers[kind][at + CALL]
    return at


cdef int64_t describe(State* s, int kind, int64_t at, u32 comm, u32 peer, int64_t tag,
                      u64 size) noexcept nogil:
    cdef int64_t* row = &s.transfers[kind][at]
    row[0], row[1], row[2], row[3] = comm, peer, tag, size & 0x7FFFFFFFFFFFFFFFULL
    return at


cdef int64_t finish(State* s, u64 time, int kind, int64_t at) except -1 nogil:
    s.transfers[kind][at + DONE] = current_call(s, time)
    return at


cdef int remember(map[Handle, int64_t]& handles, State* s, u64 number, int kind,
                  int64_t at) except 1 nogil:
    handles[Handle(s.rank, number)] = 4 * at + kind
    return 0


cdef int64_t recall(map[Handle, int64_t]& handles, State* s, u64 number, int kind) noexcept nogil:
    found = handles.find(Handle(s.rank, number))
    if found == handles.end() or dereference(found).second % 4 != kind:
        return NONE
    cdef int64_t at = dereference(found).second // 4
    handles.erase(found)
    return at


cdef int64_t complete(State* s, u64 time, int kind, u64 request) except -1 nogil:
    """A request whose start was not recorded counts as started by the call that completes it."""
    cdef int64_t at = recall(s.requests, s, request, kind)
    return whole(s, time, kind) if at == NONE else finish(s, time, kind, at)


cdef int on_other(u64 _l, u64 time, u64 _p, State* s) noexcept nogil:
    advance(s, time)
    return 0


cdef int on_enter(u64 _l, u64 time, u64 _p, State* s, void* _a, u32 region) except 1 nogil:
    return cross(s, time, s.region_of, region, True)


cdef int on_leave(u64 _l, u64 time, u64 _p, State* s, void* _a, u32 region) except 1 nogil:
    return cross(s, time, s.region_of, region, False)


cdef int on_context_enter(u64 _l, u64 time, u64 _p, State* s, void* _a, u32 key) except 1 nogil:
    return cross(s, time, s.region_of_context, key, True)


cdef int on_context_leave(u64 _l, u64 time, u64 _p, State* s, void* _a, u32 key) except 1 nogil:
    return cross(s, time, s.region_of_context, key, False)


cdef int on_send(u64 _l, u64 time, u64 _p, State* s, void* _a, u32 peer, u32 comm, u32 tag,
                 u64 size) except 1 nogil:
    describe(s, SEND, whole(s, time, SEND), comm, peer, tag, size)
    return 0


cdef int on_isend(u64 _l, u64 time, u64 _p, State* s, void* _a, u32 peer, u32 comm, u32 tag,
                  u64 size, u64 request) except 1 nogil:
    cdef int64_t at = describe(s, SEND, start(s, time, SEND), comm, peer, tag, size)
    return remember(s.requests, s, request, SEND, at)


cdef int on_isend_done(u64 _l, u64 time, u64 _p, State* s, void* _a, u64 request) except 1 nogil:
    cdef int64_t at = recall(s.requests, s, request, SEND)
    advance(s, time)
    if at != NONE:
        finish(s, time, SEND, at)
    return 0


cdef int on_recv(u64 _l, u64 time, u64 _p, State* s, void* _a, u32 peer, u32 comm, u32 tag,
                 u64 size) except 1 nogil:
    describe(s, RECEIVE, whole(s, time, RECEIVE), comm, peer, tag, size)
    return 0


cdef int on_post(u64 _l, u64 time, u64 _p, State* s, void* _a, u64 request) except 1 nogil:
    return remember(s.requests, s, request, RECEIVE, start(s, time, RECEIVE))


cdef int on_irecv(u64 _l, u64 time, u64 _p, State* s, void* _a, u32 peer, u32 comm, u32 tag,
                  u64 size, u64 request) except 1 nogil:
    describe(s, RECEIVE, complete(s, time, RECEIVE, request), comm, peer, tag, size)
    return 0


cdef int on_cancel(u64 _l, u64 time, u64 _p, State* s, void* _a, u64 request) noexcept nogil:
    cdef int kind
    cdef int64_t at
    advance(s, time)
    for kind in range(COLLECTIVE):
        at = recall(s.requests, s, request, kind)
        if at != NONE:
            s.transfers[kind][at] = CANCELLED
    return 0


cdef int on_probe(u64 _l, u64 time, u64 _p, State* s, void* _a, u32 peer, u32 comm, u32 tag,
                  u64 message) except 1 nogil:
    if message == <u64> -1:  # a plain probe leaves the message to a later receive
        return put(s.probes, comm, peer, tag, current_call(s, time))
    cdef int64_t at = describe(s, RECEIVE, start(s, time, RECEIVE), comm, peer, tag, 0)
    s.transfers[RECEIVE][at + PROBE] = s.transfers[RECEIVE][at + CALL]
    return remember(s.probed, s, message, RECEIVE, at)


cdef int on_imrecv_post(u64 _l, u64 time, u64 _p, State* s, void* _a, u64 message,
                        u64 request) except 1 nogil:
    cdef int64_t call = current_call(s, time), at = recall(s.probed, s, message, RECEIVE)
    if at == NONE:
        return 0
    s.transfers[RECEIVE][at + CALL] = call
    return remember(s.requests, s, request, RECEIVE, at)


cdef int on_imrecv(u64 _l, u64 time, u64 _p, State* s, void* _a, u64 request) except 1 nogil:
    complete(s, time, RECEIVE, request)
    return 0


cdef int on_mrecv(u64 _l, u64 time, u64 _p, State* s, void* _a, u64 message) except 1 nogil:
    cdef int64_t call = current_call(s, time), at = recall(s.probed, s, message, RECEIVE)
    if at != NONE:
        s.transfers[RECEIVE][at + CALL] = s.transfers[RECEIVE][at + DONE] = call
    return 0


cdef int describe_collective(State* s, int64_t at, uint8_t operation, u32 comm, u32 root, u64 sent,
                             u64 received) noexcept nogil:
    """Its row holds the root as peer, the operation as tag, and bytes received as probe call."""
    describe(s, COLLECTIVE, at, comm, root, operation, sent)
    s.transfers[COLLECTIVE][at + PROBE] = received & 0x7FFFFFFFFFFFFFFFULL
    return 0


cdef int on_collective(u64 _l, u64 time, u64 _p, State* s, void* _a, uint8_t operation, u32 comm,
                       u32 root, u64 sent, u64 received) except 1 nogil:
    cdef int64_t at = whole(s, time, COLLECTIVE)
    return describe_collective(s, at, operation, comm, root, sent, received)


cdef int on_icollective(u64 _l, u64 time, u64 _p, State* s, void* _a, u64 request) except 1 nogil:
    return remember(s.requests, s, request, COLLECTIVE, start(s, time, COLLECTIVE))


cdef int on_icollective_done(u64 _l, u64 time, u64 _p, State* s, void* _a, uint8_t operation,
                             u32 comm, u32 root, u64 sent, u64 received,
                             u64 request) except 1 nogil:
    cdef int64_t at = complete(s, time, COLLECTIVE, request)
    return describe_collective(s, at, operation, comm, root, sent, received)


cdef int64_t sample_row(State* s) except -1 nogil:
    """The row for this instant: location, time, calling context, then each counter's rise."""
    cdef int64_t width = 3 + s.counters.size(), at = s.samples.size() - width
    if at < 0 or s.samples[at] != s.location or s.samples[at + 1] != s.now:
        at += width
        s.samples.resize(at + width, NONE)
        s.samples[at], s.samples[at + 1] = s.location, s.now
    return at


cdef int on_sample(u64 _l, u64 time, u64 _p, State* s, void* _a, u32 context) except 1 nogil:
    cdef int64_t at
    advance(s, time)
    if s.role <= WORKER:
        at = sample_row(s)
        s.samples[at + 2] = context
    return 0


cdef int on_metric(u64 _l, u64 time, u64 _p, State* s, void* _a, u32 metric, uint8_t count,
                   void* _types, const int64_t* values) except 1 nogil:
    cdef Counter* counter
    cdef int64_t rise, at
    cdef size_t k
    advance(s, time)
    found = s.counters_of_metric.find(metric)
    if found == s.counters_of_metric.end() or s.role > WORKER:
        return 0
    cdef Rows* wanted = &dereference(found).second
    for k in range(min(wanted.size(), <size_t> count)):
        if wanted[0][k] == NONE or values[k] < 0:
            continue
        counter = &s.counters[wanted[0][k]]
        rise = values[k] - counter.value if counter.is_total else values[k]
        if counter.read_at != NONE and rise >= 0:
            if counter.read_at >= s.since:
                counter.in_burst += <u64> rise
                counter.ticks_counted += s.now - counter.read_at
            if s.sampled:
                at = sample_row(s) + 3 + wanted[0][k]
                s.samples[at] = max(s.samples[at], 0) + <u64> rise
        counter.value, counter.read_at = values[k], s.now
    return 0


cdef int on_flush(u64 _l, u64 time, u64 _p, State* s, void* _a, u64 stop) except 1 nogil:
    advance(s, time)
    if s.activity == USEFUL:
        turn_to(s, FLUSH, NONE)
        advance(s, stop)
        turn_to(s, USEFUL, NONE)
    return 0


cdef int on_switch(u64 _l, u64 time, u64 _p, State* s, void* _a, uint8_t mode) noexcept nogil:
    advance(s, time)
    s.switched_off += mode == 2
    return 0


cdef int start_copy(State* s, u64 time, bint outward, u32 window, u32 remote, u64 size,
                    u64 matching) except 1 nogil:
    advance(s, time)
    if s.role == STREAM:
        remember(s.copying, s, matching, 0, s.copies.size())
        put(s.copies, s.location, s.now, s.now, size & 0x7FFFFFFFFFFFFFFFULL)
        s.copies.push_back(outward)
        s.copies.push_back(window)
        s.copies.push_back(remote)
    return 0


cdef int on_put(u64 _l, u64 time, u64 _p, State* s, void* _a, u32 window, u32 remote, u64 size,
                u64 matching) except 1 nogil:
    return start_copy(s, time, True, window, remote, size, matching)


cdef int on_get(u64 _l, u64 time, u64 _p, State* s, void* _a, u32 window, u32 remote, u64 size,
                u64 matching) except 1 nogil:
    return start_copy(s, time, False, window, remote, size, matching)


cdef int on_copied(u64 _l, u64 time, u64 _p, State* s, void* _a, u32 _w, u64 key) noexcept nogil:
    advance(s, time)
    cdef int64_t at = recall(s.copying, s, key, 0)
    if at != NONE:
        s.copies[at + 2] = s.now
    return 0


cdef int on_error(void* _u, char* _f, u64 _l, char* _function, int code) noexcept nogil:
    return code


ON_OTHER = <uintptr_t> &on_other
ON_ERROR = <uintptr_t> &on_error  # keeps the library from printing
CALLBACKS = {
    "Enter": <uintptr_t> &on_enter,
    "Leave": <uintptr_t> &on_leave,
    "CallingContextEnter": <uintptr_t> &on_context_enter,
    "CallingContextLeave": <uintptr_t> &on_context_leave,
    "CallingContextSample": <uintptr_t> &on_sample,
    "MpiSend": <uintptr_t> &on_send,
    "MpiIsend": <uintptr_t> &on_isend,
    "MpiIsendComplete": <uintptr_t> &on_isend_done,
    "MpiRecv": <uintptr_t> &on_recv,
    "MpiIrecvRequest": <uintptr_t> &on_post,
    "MpiIrecv": <uintptr_t> &on_irecv,
    "MpiRequestCancelled": <uintptr_t> &on_cancel,
    "MpiProbe": <uintptr_t> &on_probe,
    "MpiMrecv": <uintptr_t> &on_mrecv,
    "MpiImrecvRequest": <uintptr_t> &on_imrecv_post,
    "MpiImrecv": <uintptr_t> &on_imrecv,
    "MpiCollectiveEnd": <uintptr_t> &on_collective,
    "NonBlockingCollectiveRequest": <uintptr_t> &on_icollective,
    "NonBlockingCollectiveComplete": <uintptr_t> &on_icollective_done,
    "Metric": <uintptr_t> &on_metric,
    "BufferFlush": <uintptr_t> &on_flush,
    "MeasurementOnOff": <uintptr_t> &on_switch,
    "RmaPut": <uintptr_t> &on_put,
    "RmaGet": <uintptr_t> &on_get,
    "RmaOpCompleteBlocking": <uintptr_t> &on_copied,
    "RmaOpCompleteNonBlocking": <uintptr_t> &on_copied,
}


cdef object taken(Rows& rows, size_t width):
    """The rows as one array per column. Frees them, to keep the peak of memory low."""
    cdef Rows gone
    gone.swap(rows)
    result = np.empty((gone.size() // width if width else 0, width), np.int64)
    cdef int64_t[:, ::1] view = result
    if gone.size():
        memcpy(&view[0, 0], gone.data(), gone.size() * sizeof(int64_t))
    return result.T


cdef class Scanner:
    cdef State* state

    def __cinit__(self, region_of, region_of_context, effect, counters_of_metric, totals, sampled):
        cdef State* s = new State()
        self.state = s
        s.region_of, s.region_of_context, s.effect = region_of, region_of_context, effect
        s.counters_of_metric, s.sampled, s.switched_off = counters_of_metric, sampled, 0
        for is_total in totals:
            s.counters.push_back(Counter(0, NONE, 0, 0, is_total))

    def __dealloc__(self):
        del self.state

    @property
    def address(self):
        return <uintptr_t> self.state

    @property
    def switched_off(self):
        return self.state.switched_off

    def scan(self, uintptr_t function, uintptr_t reader, uintptr_t events, u64 limit, place):
        cdef State* s = self.state
        cdef u64 read = EVENTS_BETWEEN_SIGNAL_CHECKS, total = 0
        cdef int code = 0
        s.location, s.rank, s.role = place
        s.first, s.now, s.since = NONE, 0, 0
        s.activity = resting_activity(s)
        s.copying.clear()
        for k in range(s.counters.size()):
            s.counters[k].read_at = NONE
        while code == 0 and read == EVENTS_BETWEEN_SIGNAL_CHECKS and total < limit:
            with nogil:
                code = (<ReadEvents> function)(<void*> reader, <void*> events, read, &read)
            raise_from_callback()
            total += read
            PyErr_CheckSignals()
        leave_to(s, 0)
        turn_to(s, IDLE, NONE)
        return code, total, s.first, s.now

    def take(self):
        cdef State* s = self.state
        return {
            "calls": taken(s.calls, 5),
            "bursts": taken(s.bursts, 4),
            "burst_counters": taken(s.burst_counters, s.counters.size()),
            "overheads": taken(s.overheads, 4),
            "regions": taken(s.regions, 5),
            "copies": taken(s.copies, 7),
            "samples": taken(s.samples, 3 + s.counters.size()),
            "probes": taken(s.probes, 4),
            "sends": taken(s.transfers[<int> SEND], WIDTH),
            "receives": taken(s.transfers[<int> RECEIVE], WIDTH),
            "collectives": taken(s.transfers[<int> COLLECTIVE], WIDTH),
        }
