"""Without contention a plan is a fixed graph: one pass in dependency order, a machine per lane."""

import numpy as np

from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy

cimport cython

from dimsim.replay.engines._program cimport *

cdef extern from "lanes.h" nogil:
    void occupy(long lanes, double* clock, const double* cost, double amount)
    void catch_up(long lanes, double* clock, const double* time)
    void occupy_and_catch_up(long, double* clock, const double* cost, double, const double* time)
    void occupy_and_send(
        long, double* clock, const double* cost, double amount, double* arrived,
        const double* wire, double bytes, const double* flight,
    )
    void shake_hands(long lanes, double* start, const double* posted, const double* leg)
    void transfer(long, double* sent, double* arrived, const double* wire, double, const double*)
    void take_lead(
        long, double* latest, double* lead, double* price, const double* clock, double rank,
        const double* own_price,
    )
    void add(long lanes, double* time, const double* more)

cdef enum:
    STEPS_PER_TURN = 256  # a sender that never waits would otherwise fill memory with its messages


cdef object aligned(int64_t count):
    """Zeros that start on a cache line."""
    spare = np.zeros(count + 8)
    start = -spare.ctypes.data % 64 // 8
    return spare[start : start + count + 1]


@cython.final
cdef class Pass:
    cdef Program program
    cdef long lanes
    cdef double[::1] clocks, coefficients, times, operation_ends
    cdef size_t room
    cdef bint recording

    def __init__(self, Program program, coefficients, operation_ends):
        self.program, self.lanes = program, coefficients.shape[2]
        own = aligned(coefficients.size)
        own[: coefficients.size] = coefficients.ravel()
        self.coefficients, self.times = own, aligned(0)
        self.clocks = aligned(program.processes.size() * self.lanes)
        self.recording = operation_ends is not None
        if self.recording:
            self.operation_ends = operation_ends

    def run(self):
        cdef vector[int32_t] ready
        cdef size_t index
        with nogil:
            for index in range(self.program.processes.size()):
                self.program.woken.push_back(index)
            while not self.program.woken.empty():
                ready.clear()
                ready.swap(self.program.woken)
                for index in range(ready.size()):
                    self.take_turn(ready[index])
        return np.asarray(self.clocks)[: self.clocks.shape[0] - 1].reshape(-1, self.lanes)

    cdef inline const double* cost(self, int32_t cost_class) noexcept nogil:
        return &self.coefficients[2 * self.lanes * cost_class]

    cdef inline double* time(self, int32_t slot, int what) noexcept nogil:
        return &self.times[(3 * <int64_t> slot + what) * self.lanes]

    cdef inline void copy(self, double* row, const double* source) noexcept nogil:
        memcpy(row, source, self.lanes * sizeof(double))

    cdef int grow(self) except -1 with gil:
        self.room = 2 * self.program.slots.size()
        grown = aligned(3 * self.room * self.lanes)
        grown[: self.times.shape[0]] = self.times
        self.times = grown
        return 0

    cdef int take_turn(self, int32_t index) except -1 nogil:
        cdef Process* process = &self.program.processes[index]
        cdef double* clock = &self.clocks[index * self.lanes]
        cdef int steps
        if process.waiting:
            process.waiting, process.cost = False, 0
            self.act(index, process, clock)
        for steps in range(STEPS_PER_TURN):
            if not self.program.fetch(process):
                break
            if self.program.slots.size() > self.room:
                self.grow()
            self.act(index, process, clock)
            if process.waiting:
                break
        else:
            self.program.woken.push_back(index)
        return self.program.poll(steps + 1)

    cdef inline int act(self, int32_t index, Process* process, double* clock) except -1 nogil:
        cdef const double* cost = self.cost(process.cost)
        cdef int what = process.action - WAIT_POSTED
        if process.action == JOIN:
            self.join(index, process, clock)
        elif process.action == SEND:
            self.send(process, clock)
        elif what >= 0 and has_happened(&self.program.slots[process.slot], what):
            if process.cost:
                occupy_and_catch_up(
                    self.lanes, clock, cost, process.amount, self.time(process.slot, what)
                )
            else:
                catch_up(self.lanes, clock, self.time(process.slot, what))
        else:
            if process.cost:
                occupy(self.lanes, clock, cost, process.amount)
            if what >= 0:
                self.program.wait(index, what)
            elif process.action == POST:
                self.post(process.slot, clock)
        if self.recording:
            self.operation_ends[process.operation] = clock[0]
        return 0

    cdef inline int post(self, int32_t index, const double* clock) except -1 nogil:
        cdef Slot* slot = &self.program.slots[index]
        if has_happened(slot, ARRIVED):
            return 0
        self.copy(self.time(index, POSTED), clock)
        self.program.happen(index, POSTED)
        return self.start(index) if has_happened(slot, ISSUED) else 0

    cdef inline int send(self, Process* process, double* clock) except -1 nogil:
        cdef Slot* slot = &self.program.slots[process.slot]
        if not slot.gated:
            occupy_and_send(
                self.lanes, clock, self.cost(process.cost), process.amount,
                self.time(process.slot, ARRIVED), self.cost(slot.tariff + WIRE), slot.bytes,
                self.cost(slot.tariff + FLIGHT),
            )
            return self.program.happen(process.slot, ARRIVED)
        occupy(self.lanes, clock, self.cost(process.cost), process.amount)
        self.copy(self.time(process.slot, SENT), clock)
        slot.happened |= 1 << ISSUED
        return self.start(process.slot) if has_happened(slot, POSTED) else 0

    cdef int start(self, int32_t index) except -1 nogil:
        cdef Slot* slot = &self.program.slots[index]
        cdef double* sent = self.time(index, SENT)
        shake_hands(self.lanes, sent, self.time(index, POSTED), self.cost(slot.tariff + HANDSHAKE))
        transfer(
            self.lanes, sent, self.time(index, ARRIVED), self.cost(slot.tariff + WIRE), slot.bytes,
            self.cost(slot.tariff + FLIGHT),
        )
        self.program.happen(index, SENT)
        return self.program.happen(index, ARRIVED)

    cdef int join(self, int32_t rank, Process* process, const double* clock) except -1 nogil:
        """A join has no use for its POSTED and SENT rows, so they hold its lead and its price."""
        cdef Slot* slot = &self.program.slots[process.slot]
        cdef double* latest = self.time(process.slot, ARRIVED)
        cdef double* lead = self.time(process.slot, POSTED)
        cdef double* price = self.time(process.slot, SENT)
        cdef long lane
        if slot.arrivals == 0:
            self.copy(latest, clock)
            self.copy(price, self.cost(process.cost))
            for lane in range(self.lanes):
                lead[lane] = rank
        elif slot.tariff >= 0:
            catch_up(self.lanes, latest, clock)
        else:
            take_lead(self.lanes, latest, lead, price, clock, rank, self.cost(process.cost))
        slot.arrivals += 1
        if slot.arrivals < slot.members:
            return 0
        add(self.lanes, latest, price)
        return self.program.happen(process.slot, ARRIVED)
