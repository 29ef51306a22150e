"""Max-min fair sharing for the compiled event loop. `fair.py` is its definition."""

import numpy as np

from cython.operator cimport dereference
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, uint64_t
from libcpp.pair cimport pair
from libcpp.queue cimport priority_queue
from libcpp.unordered_map cimport unordered_map
from libcpp.vector cimport vector

cimport cython

from dimsim.replay.engines._network cimport END, TIMER, Network
from dimsim.replay.engines._program cimport NETWORK, Slot
from dimsim.replay.networks._max_min cimport MaxMin, Stream
from dimsim.replay.networks._routing cimport Router

cdef double SIMULTANEOUS = 1e-14

ctypedef pair[double, int32_t] Entry  # with the number negated, so that the least is on top


cdef cppclass Progress:  # of a stream: each of its flows has been served alike since it joined
    priority_queue[Entry] goals
    uint64_t key
    double served, since, due


cdef struct Place:  # of a transfer in the line of those between its two ranks
    double duration
    int32_t follower
    bint is_taken


cdef inline uint64_t connection_of(const Slot* slot) noexcept nogil:
    return <uint64_t> slot.source << 32 | slot.destination


@cython.final
cdef class FairSharing(Network):
    cdef Router router
    cdef MaxMin rates
    cdef vector[Progress] progress
    cdef vector[int32_t] spare, route
    cdef unordered_map[uint64_t, int32_t] stream_of
    cdef priority_queue[Entry] due  # entries that no longer match their stream are passed over
    cdef vector[Place] places
    cdef unordered_map[uint64_t, int32_t] last_in_line
    cdef const double[::1] capacity
    cdef double[::1] credit, users, idle_since
    cdef double alarm, unshared_bytes
    cdef double burst_ns[2]
    cdef bint has_latency
    cdef readonly double[::1] busy_ns, bytes_carried

    def __init__(self, wiring, unshared_bytes, burst_ns):
        self.ways = sum([1 << way for way in wiring.ways])
        self.router, self.rates = Router(wiring), MaxMin(wiring.capacity)
        self.alarm, self.unshared_bytes = INFINITY, unshared_bytes
        self.burst_ns[0], self.burst_ns[1] = burst_ns
        self.capacity, self.credit = wiring.capacity, np.full(len(wiring.capacity), INFINITY)
        self.users, self.idle_since = np.zeros((2, len(wiring.capacity)))
        self.has_latency = wiring.latency_ns.any()
        self.busy_ns, self.bytes_carried = np.zeros((2, len(wiring.capacity)))

    cdef double delay(self, int32_t index) except -1 nogil:
        cdef Slot* slot = &self.program.slots[index]
        return self.router.find(slot.source, slot.destination, self.route) if self.has_latency else 0

    cdef int request(self, int32_t index, double duration, double now) except -1 nogil:
        cdef Slot* slot = &self.program.slots[index]
        if self.places.size() < self.program.slots.size():
            self.places.resize(2 * self.program.slots.size())
        cdef Place* place = &self.places[index]
        place.duration, place.follower = duration, -1
        place.is_taken = duration > 0 and slot.bytes > self.unshared_bytes
        if place.is_taken:
            self.router.find(slot.source, slot.destination, self.route)
            place.is_taken = not self.route.empty()
        if not place.is_taken:
            self.calendar.add(now + duration, END, slot.order, index)
            return 0
        cdef int32_t* last = &self.last_in_line[connection_of(slot)]  # its slot + 1, or 0
        cdef int32_t ahead = last[0] - 1
        last[0] = index + 1
        if ahead < 0:
            return self.start(index, now)
        self.places[ahead].follower = index
        return 0

    cdef int release(self, int32_t index, double now) except -1 nogil:
        cdef Slot* slot = &self.program.slots[index]
        cdef int32_t follower = self.places[index].follower, link
        cdef bint has_buckets = self.burst_ns[slot.way == NETWORK] > 0
        if not self.places[index].is_taken:
            return 0
        if has_buckets or follower >= 0:
            self.router.find(slot.source, slot.destination, self.route)
        if has_buckets:
            for link in self.route:
                self.users[link] -= 1
                self.idle_since[link] = now
        if follower >= 0:
            return self.start(follower, now)
        self.last_in_line.erase(connection_of(slot))
        return 0

    cdef int start(self, int32_t index, double now) except -1 nogil:
        """Puts a transfer on the links in `self.route`."""
        cdef Slot* slot = &self.program.slots[index]
        cdef double work = self.places[index].duration, depth = self.burst_ns[slot.way == NETWORK]
        cdef int32_t link
        for link in self.route:
            self.busy_ns[link] += work
            self.bytes_carried[link] += slot.bytes
        if depth > 0:
            work -= self.spend_credit(work, depth, now)
        if work == 0:
            self.calendar.add(now, END, slot.order, index)
            return 0
        cdef int32_t stream = self.stream_for(slot, now)
        self.advance(stream, now)
        self.progress[stream].goals.push(Entry(-self.progress[stream].served - work, index))
        self.rates.add_flows(stream, 1)
        return self.set_alarm(now)

    cdef double spend_credit(self, double work, double depth, double now) noexcept nogil:
        cdef int32_t link
        for link in self.route:
            if self.users[link] == 0:
                self.credit[link] += (now - self.idle_since[link]) * self.capacity[link]
            self.credit[link] = min(self.credit[link], depth)
            self.users[link] += 1
            work = min(work, self.credit[link])
        for link in self.route:
            self.credit[link] -= work
        return work

    cdef int32_t stream_for(self, const Slot* slot, double now) except -1 nogil:
        cdef uint64_t source = slot.source, destination = slot.destination
        if slot.way == NETWORK:
            source, destination = self.router.node[source], self.router.node[destination]
        cdef uint64_t key = (source << 32 | destination) << 1 | (slot.way == NETWORK)
        cdef unordered_map[uint64_t, int32_t].iterator found = self.stream_of.find(key)
        if found != self.stream_of.end():
            return dereference(found).second
        if self.spare.empty():
            self.spare.push_back(self.progress.size())
            self.progress.resize(self.progress.size() + 1)
            self.rates.streams.resize(self.progress.size())
        cdef int32_t index = self.spare.back()
        cdef Stream* stream = &self.rates.streams[index]
        self.spare.pop_back()
        self.stream_of[key] = index
        stream.links = self.route
        stream.flows, stream.rate, stream.bottleneck, stream.is_open = 0, 0, -1, False
        cdef Progress* progress = &self.progress[index]
        progress.key, progress.served, progress.since, progress.due = key, 0, now, INFINITY
        return index

    cdef inline void advance(self, int32_t stream, double now) noexcept nogil:
        cdef Progress* progress = &self.progress[stream]
        progress.served += self.rates.streams[stream].rate * (now - progress.since)
        progress.since = now

    cdef inline int set_alarm(self, double time) except -1 nogil:
        if time < self.alarm:
            self.alarm = time
            self.calendar.add(time, TIMER, 0, 0)
        return 0

    cdef int wake(self, int32_t subject, double now) except -1 nogil:
        if now != self.alarm:
            return 0
        self.alarm = INFINITY
        while self.next_due() <= now * (1 + SIMULTANEOUS):
            self.drain(self.due.top().second, now)
        if not self.rates.opened.empty():
            self.share(now)
        return self.set_alarm(self.next_due())

    cdef inline double next_due(self) noexcept nogil:
        while not self.due.empty():
            if self.progress[self.due.top().second].due == -self.due.top().first:
                return -self.due.top().first
            self.due.pop()
        return INFINITY

    cdef int drain(self, int32_t stream, double now) except -1 nogil:
        cdef Progress* progress = &self.progress[stream]
        cdef double slack = self.rates.streams[stream].rate * now * SIMULTANEOUS
        cdef int32_t slot
        self.advance(stream, now)
        progress.due = INFINITY
        while True:
            slot = progress.goals.top().second
            progress.goals.pop()
            self.calendar.add(now, END, self.program.slots[slot].order, slot)
            self.rates.add_flows(stream, -1)
            if progress.goals.empty() or -progress.goals.top().first > progress.served + slack:
                return 0

    cdef int share(self, double now) except -1 nogil:
        cdef int32_t index
        cdef Stream* stream
        cdef Progress* progress
        self.rates.solve()
        for index in self.rates.opened:
            stream, progress = &self.rates.streams[index], &self.progress[index]
            if stream.flows == 0:
                self.stream_of.erase(progress.key)
                self.spare.push_back(index)
            elif stream.new_rate != stream.rate or progress.since == now:
                self.advance(index, now)
                stream.rate = stream.new_rate
                progress.due = now + max(0, -progress.goals.top().first - progress.served) / stream.rate
                self.due.push(Entry(-progress.due, index))
        self.rates.close()
        self.program.poll(self.rates.work // 16)
        self.rates.work = 0
        return 0
