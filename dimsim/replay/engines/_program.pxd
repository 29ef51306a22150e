from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libcpp.unordered_map cimport unordered_map
from libcpp.vector cimport vector

cimport cython

cdef enum:  # plan.Action
    BUSY, POST, SEND, WAIT_POSTED, WAIT_SENT, WAIT_ARRIVED, JOIN, EXPAND

cdef enum:  # plan.Way
    FREE, SELF, INTRANODE, NETWORK, WAN, COLLECTIVE

cdef enum:  # plan.Tariff
    WIRE, FLIGHT, HANDSHAKE, SEND_COST, RECEIVE_COST, AFTER_SEND_COST

cdef enum:  # what can have happened to an exchange; the first three can be waited for
    POSTED, SENT, ARRIVED, ISSUED


cdef struct Slot:  # an exchange that is under way
    int64_t order  # breaks ties: its place in the plan
    double bytes
    int32_t exchange  # -1 for a step of a collective's schedule
    int32_t source, destination, tariff, uses
    int32_t members, arrivals, lead
    int32_t first_waiter[3]
    uint8_t way, gated, happened


cdef struct Process:
    # The current step:
    int64_t order
    double amount
    int32_t action, cost, slot
    # Where it is in the plan, and in a collective's schedule:
    int32_t operation, end, member, step, phase, outgoing, incoming
    int32_t next_waiter
    bint waiting, finished


@cython.final
cdef class Program:
    cdef vector[Process] processes
    cdef vector[Slot] slots
    cdef vector[int32_t] free_slots, woken
    cdef unordered_map[uint64_t, int32_t] mailbox
    cdef int32_t[::1] slot_of
    cdef int32_t ranks, combine_cost
    cdef int64_t work
    cdef double last_poll
    cdef object stop

    cdef const uint8_t[::1] action, way, gated, combines
    cdef const int32_t[::1] cost, target, position, node, source, destination, tariff, members, uses
    cdef const double[::1] amount, share, size, eager_limits
    cdef const int64_t[::1] bytes, peer_bytes
    cdef const int32_t[::1] rank, first, count, rotation, first_step, steps, first_peer, peers
    cdef const int32_t[::1] send_to, receive_from, peer_step, peer_ranks
    cdef const double[:, ::1] piece_starts
    cdef const int32_t[:, ::1] tariffs

    cdef int fetch(self, Process* process) except -1 nogil
    cdef int happen(self, int32_t slot, int what) except -1 nogil
    cdef void wait(self, int32_t process, int what) noexcept nogil
    cdef int release(self, int32_t slot) except -1 nogil
    cdef int poll(self, int64_t work) except -1 nogil
    cdef int32_t open_slot(self) except -1 nogil
    cdef int32_t planned_slot(self, int32_t exchange) except -1 nogil
    cdef int32_t meet(self, int32_t member, int32_t step) except -1 nogil
    cdef int expand(self, Process* process) except -1 nogil
    cdef int address(self, Process* process, int32_t step) except -1 nogil
    cdef double bytes_for(self, int32_t member, int32_t peer_rank) noexcept nogil


cdef inline bint has_happened(const Slot* slot, int what) noexcept nogil:
    return slot.happened >> what & 1
