"""Steps through a plan for the compiled engines, which add the passing of time.

Exchanges live in slots that are recycled, and collectives become transfers only as they are
reached, so memory follows what is under way, not the length of the run.
"""

import numpy as np

from cpython.exc cimport PyErr_CheckSignals
from cython.operator cimport dereference
from libc.math cimport ceil
from libc.string cimport memset

cimport cython

cdef extern from "<chrono>":
    """
    static double monotonic_seconds() {
        using namespace std::chrono;
        return duration<double>(steady_clock::now().time_since_epoch()).count();
    }
    """
    double monotonic_seconds() noexcept nogil

cdef enum:
    STEP_BITS = 16  # as in moments.py
    WORK_BETWEEN_LOOKS = 50_000

cdef double SECONDS_BETWEEN_POLLS = 0.1


@cython.final
cdef class Program:
    def __init__(self, plan, stop=None):
        operations, exchanges, expansion = plan.operations, plan.exchanges, plan.expansion
        self.action, self.cost, self.amount = operations.action, operations.cost, operations.amount
        self.target, self.position = operations.target, operations.position
        self.source, self.destination = exchanges.source, exchanges.destination
        self.bytes, self.tariff, self.way = exchanges.bytes, exchanges.tariff, exchanges.way
        self.gated, self.members, self.uses = exchanges.gated, exchanges.members, plan.uses
        members, steps = expansion.members, expansion.steps
        self.rank, self.first, self.count = members.rank, members.first, members.count
        self.rotation, self.size = members.rotation, members.size
        self.first_step, self.steps = members.first_step, members.steps
        self.first_peer, self.peers = members.first_peer, members.peers
        self.send_to, self.receive_from = steps.send_to, steps.receive_from
        self.peer_step, self.share, self.combines = steps.peer_step, steps.share, steps.combines
        self.peer_ranks, self.peer_bytes = expansion.peer_ranks, expansion.peer_bytes
        self.piece_starts, self.tariffs = expansion.piece_starts, expansion.tariffs
        self.eager_limits, self.combine_cost = expansion.eager_limits, expansion.combine_cost
        self.node, self.ranks = plan.layout.node, len(plan.layout.node)
        self.slot_of = np.full(len(exchanges), -1, np.int32)
        self.stop, self.last_poll = stop, monotonic_seconds()

        cdef const int32_t[::1] first = plan.first_operation
        cdef Process process
        cdef int32_t index
        memset(&process, 0, sizeof(Process))
        process.slot = process.member = -1
        for index in range(first.shape[0] - 1):
            process.operation, process.end = first[index] - 1, first[index + 1]
            self.processes.push_back(process)

    def stuck(self):
        """The operation at which each unfinished process stands."""
        return {
            index: self.processes[index].operation
            for index in range(self.processes.size())
            if not self.processes[index].finished
        }

    cdef int fetch(self, Process* process) except -1 nogil:
        """Ends the process's step and loads the next; 0 if there is none."""
        if process.slot >= 0:
            self.release(process.slot)
            process.slot = -1
        if process.member >= 0 and self.expand(process):
            return 1
        process.operation += 1
        cdef int32_t at = process.operation
        if at >= process.end:
            process.finished = True
            return 0
        process.action, process.cost = self.action[at], self.cost[at]
        process.amount, process.order = self.amount[at], <int64_t> at << STEP_BITS
        if process.action == EXPAND:
            process.action, process.member = BUSY, self.target[at]
            process.step = process.phase = 0
        elif process.action != BUSY:
            process.slot = self.planned_slot(self.target[at])
        return 1

    cdef int happen(self, int32_t slot, int what) except -1 nogil:
        cdef Slot* own = &self.slots[slot]
        cdef int32_t waiter = own.first_waiter[what]
        own.happened |= 1 << what
        while waiter >= 0:
            self.woken.push_back(waiter)
            waiter = self.processes[waiter].next_waiter
        return 0

    cdef void wait(self, int32_t process, int what) noexcept nogil:
        cdef Process* own = &self.processes[process]
        own.waiting = True
        own.next_waiter = self.slots[own.slot].first_waiter[what]
        self.slots[own.slot].first_waiter[what] = process

    cdef int release(self, int32_t slot) except -1 nogil:
        self.slots[slot].uses -= 1
        if self.slots[slot].uses == 0:
            self.free_slots.push_back(slot)
        return 0

    cdef int poll(self, int64_t work) except -1 nogil:
        """Lets Ctrl-C, or another thread through `stop`, end the replay."""
        self.work += work
        if self.work < WORK_BETWEEN_LOOKS:
            return 0
        self.work = 0
        if monotonic_seconds() - self.last_poll > SECONDS_BETWEEN_POLLS:
            with gil:
                PyErr_CheckSignals()
                if self.stop is not None and self.stop.is_set():
                    raise KeyboardInterrupt
            self.last_poll = monotonic_seconds()
        return 0

    cdef int32_t open_slot(self) except -1 nogil:
        cdef int32_t index
        if self.free_slots.empty():
            index = self.slots.size()
            self.slots.resize(index + 1)
        else:
            index = self.free_slots.back()
            self.free_slots.pop_back()
        cdef Slot* slot = &self.slots[index]
        slot.happened = slot.arrivals = 0
        slot.first_waiter[0] = slot.first_waiter[1] = slot.first_waiter[2] = -1
        return index

    cdef int32_t planned_slot(self, int32_t exchange) except -1 nogil:
        if exchange < 0:
            with gil:
                raise IndexError("an operation of the plan names no exchange")
        cdef int32_t index = self.slot_of[exchange]
        if index >= 0:
            return index
        index = self.slot_of[exchange] = self.open_slot()
        cdef Slot* slot = &self.slots[index]
        slot.exchange, slot.uses, slot.members = exchange, self.uses[exchange], self.members[exchange]
        slot.source, slot.destination = self.source[exchange], self.destination[exchange]
        slot.bytes, slot.tariff = self.bytes[exchange], self.tariff[exchange]
        slot.way, slot.gated = self.way[exchange], self.gated[exchange]
        return index

    cdef int32_t meet(self, int32_t member, int32_t step) except -1 nogil:
        """The slot of the message that a member takes in one of its steps; each end asks once."""
        cdef uint64_t key = <uint64_t> member << 32 | step
        cdef unordered_map[uint64_t, int32_t].iterator found = self.mailbox.find(key)
        cdef int32_t index
        if found != self.mailbox.end():
            index = dereference(found).second
            self.mailbox.erase(found)
            return index
        index = self.open_slot()
        self.mailbox[key] = index
        self.slots[index].exchange, self.slots[index].members = -1, 0
        self.slots[index].uses = 2
        return index

    cdef int expand(self, Process* process) except -1 nogil:
        """Loads the next operation of the collective that the process is in; 0 at its end."""
        cdef int32_t member = process.member, step, phase, slot
        while process.step < self.steps[member]:
            step, phase = self.first_step[member] + process.step, process.phase
            process.phase += 1
            process.cost, slot = 0, -1
            if phase == 0 and self.receive_from[step] >= 0:
                slot = process.incoming = self.meet(member, process.step)
                process.action = POST
            elif phase == 1 and self.send_to[step] >= 0:
                self.address(process, step)
                slot, process.action = process.outgoing, SEND
                process.cost = self.slots[slot].tariff + SEND_COST
            elif phase == 2:
                if self.send_to[step] >= 0 and not self.slots[process.outgoing].gated:
                    # Paid before the wait, to save a step.
                    process.cost = self.slots[process.outgoing].tariff + AFTER_SEND_COST
                if self.receive_from[step] < 0:
                    process.action = BUSY
                    return 1
                slot, process.action = process.incoming, WAIT_ARRIVED
            elif phase == 3 and self.receive_from[step] >= 0:
                process.action, process.amount = BUSY, self.slots[process.incoming].bytes
                process.cost = self.slots[process.incoming].tariff + RECEIVE_COST
                self.release(process.incoming)
                return 1
            elif phase == 4 and self.combines[step]:
                process.cost = self.combine_cost  # on the amount just received
                return 1
            elif phase == 5:
                if self.send_to[step] >= 0:
                    if self.slots[process.outgoing].gated:
                        process.slot, process.action = process.outgoing, WAIT_SENT
                        process.outgoing = self.slots[process.slot].tariff  # outlives the slot
                        return 1
                    self.release(process.outgoing)
                process.step, process.phase = process.step + 1, 0
            elif phase == 6:
                process.action, process.cost = BUSY, process.outgoing + AFTER_SEND_COST
                process.step, process.phase = process.step + 1, 0
                return 1
            if slot >= 0:
                self.slots[slot].uses += 1
                process.slot = slot
                return 1
        process.member = -1
        return 0

    cdef int address(self, Process* process, int32_t step) except -1 nogil:
        """Fills in the message that a step sends."""
        cdef int32_t member = process.member, piece = 0
        cdef int32_t peer = self.send_to[step] + self.rotation[member]
        peer = self.first[member] + (peer if peer < self.count[member] else peer - self.count[member])
        process.outgoing = self.meet(peer, self.peer_step[step])
        cdef Slot* slot = &self.slots[process.outgoing]
        slot.source, slot.destination = self.rank[member], self.rank[peer]
        if self.first_peer[member] >= 0:
            slot.bytes = self.bytes_for(member, slot.destination)
        else:
            slot.bytes = ceil(self.share[step] * self.size[member])
        cdef int crosses = self.node[slot.source] != self.node[slot.destination]
        while (
            piece + 1 < self.piece_starts.shape[1]
            and slot.bytes >= self.piece_starts[crosses, piece + 1]
        ):
            piece += 1
        slot.way, slot.tariff = INTRANODE + crosses, self.tariffs[crosses, piece]
        slot.gated = slot.bytes >= self.eager_limits[crosses]
        process.amount = slot.bytes
        process.order = (<int64_t> process.operation << STEP_BITS) + process.step
        return 0

    cdef double bytes_for(self, int32_t member, int32_t peer_rank) noexcept nogil:
        cdef int32_t low = self.first_peer[member], middle
        cdef int32_t high = low + self.peers[member]
        while low < high:
            middle = low + (high - low) // 2
            if self.peer_ranks[middle] == peer_rank:
                return self.peer_bytes[middle]
            if self.peer_ranks[middle] < peer_rank:
                low = middle + 1
            else:
                high = middle
        return 0
