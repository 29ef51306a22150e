"""Without contention a plan is a fixed graph: one pass in dependency order, a machine per lane.

The pass writes what it finds on a tape. Whenever that is full, lanes.h plays it for each block of
machines, whose times then fit the cache.
"""

import numpy as np

from libc.stdint cimport int32_t, int64_t, uint8_t

cimport cython

from dimsim.replay.engines._program cimport *

cdef extern from "lanes.h" nogil:
    enum:
        SWITCH_TO, OCCUPY, CATCH_UP, NOTE, SEND_NOW, START
        JOIN_FIRST, JOIN_ALIKE, JOIN_RIVAL, JOIN_END, RECORD
        FIXED, RATE, NARROW, WIDE_VECTORS

    struct Step:
        double amount, bytes
        int32_t cost, row, tariff
        uint8_t kind, terms
        bint pure_wire

    struct Block:
        double* state
        const double* coefficients
        double* operation_ends
        int32_t running

    int widest_vector()
    void play_block(int vector, int width, const Step* steps, const Step* end, const Block& block)

cdef enum:
    STEPS_PER_TURN = 256  # a sender that never waits would otherwise fill memory with its messages
    MOST_STEPS_IN_A_TURN = 4 * (STEPS_PER_TURN + 2)
    SHORT_TAPE = 512  # for one block: it stays in the nearest cache
    LONGEST_CHASE = 8  # turns; more would let two ranks run far ahead of a third that they send to
    LONG_TAPE = 8192  # for several: each block's times come back into the cache once per tape

VECTOR_LANES = widest_vector()


cdef object aligned(shape):
    """Zeros that start on a cache line."""
    count = int(np.prod(shape))
    spare = np.zeros(count + 8)
    start = -spare.ctypes.data % 64 // 8
    return spare[start : start + count].reshape(shape)


@cython.final
cdef class Pass:
    cdef Program program
    cdef int vector_lanes, width
    cdef int32_t processes, running, running_at_start
    cdef Py_ssize_t lanes
    cdef double[:, :, ::1] state, coefficients  # [block][row][lane]
    cdef double[::1] operation_ends
    cdef const uint8_t[::1] terms  # of each cost class
    cdef bint recording
    cdef vector[int32_t] next_round
    cdef vector[Step] tape
    cdef Step* next_step
    cdef Step* full

    def __init__(self, Program program, coefficients, operation_ends):
        self.program, self.processes = program, program.processes.size()
        self.lanes, self.vector_lanes = coefficients.shape[2], min(VECTOR_LANES, widest_vector())
        wide = WIDE_VECTORS * self.vector_lanes
        self.width = 1 if self.lanes == 1 else NARROW if self.lanes <= NARROW else wide
        blocks, rows = (self.lanes + self.width - 1) // self.width, 2 * len(coefficients)
        own = aligned((blocks, rows, self.width))
        for block in range(blocks):
            part = coefficients[:, :, block * self.width : (block + 1) * self.width]
            own[block, :, : part.shape[2]] = part.reshape(rows, -1)
        self.coefficients, self.state = own, aligned((blocks, self.processes, self.width))
        fixed, rate = coefficients.any(axis=2).T
        self.terms = (FIXED * fixed + RATE * rate).astype(np.uint8)
        self.recording = operation_ends is not None
        if self.recording:
            self.operation_ends = operation_ends
        cdef size_t length = LONG_TAPE if blocks > 1 else SHORT_TAPE
        self.tape.resize(length + MOST_STEPS_IN_A_TURN)
        self.next_step, self.full = self.tape.data(), self.tape.data() + length

    def run(self):
        cdef vector[int32_t] ready
        cdef size_t index
        with nogil:
            for index in range(self.program.processes.size()):
                self.next_round.push_back(index)
            while not self.next_round.empty():
                ready.clear()
                ready.swap(self.next_round)
                for index in range(ready.size()):
                    self.chase(ready[index])
            self.play()
        clocks = np.asarray(self.state)[:, : self.processes].transpose(1, 0, 2)
        return clocks.reshape(self.processes, -1)[:, : self.lanes]

    cdef inline int chase(self, int32_t index) except -1 nogil:
        """A turn, then those it wakes: they take its messages while these are in the cache."""
        cdef vector[int32_t]* woken = &self.program.woken
        cdef int turn
        woken.push_back(index)
        for turn in range(LONGEST_CHASE if self.width > NARROW else 1):
            index = woken.back()
            woken.pop_back()
            self.take_turn(index)
            if self.next_step >= self.full:
                self.play()
            if woken.empty() or woken.size() > LONGEST_CHASE:
                break
        self.next_round.insert(self.next_round.end(), woken.begin(), woken.end())
        woken.clear()
        return 0

    cdef int play(self) except -1 nogil:
        cdef Block block
        cdef Py_ssize_t index
        if self.row(self.program.slots.size(), POSTED) > self.state.shape[1]:
            self.grow()
        block.running = self.running_at_start
        block.operation_ends = &self.operation_ends[0] if self.recording else NULL
        # The first block goes last, so that its first lane's times are the ones recorded.
        for index in reversed(range(self.state.shape[0])):
            block.state = &self.state[index, 0, 0]
            block.coefficients = &self.coefficients[index, 0, 0]
            play_block(self.vector_lanes, self.width, self.tape.data(), self.next_step, block)
        self.next_step, self.running_at_start = self.tape.data(), self.running
        return 0

    cdef int grow(self) except -1 with gil:
        rows = self.row(self.program.slots.size() * 3 // 2, POSTED)
        if rows >= 2**31:
            raise MemoryError
        grown = aligned((self.state.shape[0], rows, self.width))
        grown[:, : self.state.shape[1]] = self.state
        self.state = grown
        return 0

    cdef inline int64_t row(self, int64_t slot, int what) noexcept nogil:
        return self.processes + 3 * slot + what

    cdef inline bint has(self, int32_t slot, int what) noexcept nogil:
        return has_happened(&self.program.slots[slot], what)

    cdef inline Step* write(self, int32_t kind, int32_t row) noexcept nogil:
        cdef Step* step = self.next_step
        self.next_step += 1
        step.kind, step.row, step.terms, step.tariff = kind, row, 0, 0
        return step

    cdef inline Step* spend(self, const Process* process, int32_t kind, int32_t row) noexcept nogil:
        """A step that starts with the process's own cost."""
        cdef Step* step = self.write(kind, row)
        step.cost, step.amount, step.terms = process.cost, process.amount, self.terms[process.cost]
        return step

    cdef int take_turn(self, int32_t index) except -1 nogil:
        cdef Process* process = &self.program.processes[index]
        cdef int steps
        self.running = index
        self.write(SWITCH_TO, index)
        if process.waiting:
            process.waiting, process.cost = False, 0
            self.act(index, process)
        for steps in range(STEPS_PER_TURN):
            if not self.program.fetch(process):
                break
            self.act(index, process)
            if process.waiting:
                break
        else:
            self.next_round.push_back(index)
        return self.program.poll(steps + 1)

    cdef inline int act(self, int32_t index, Process* process) except -1 nogil:
        cdef int what = process.action - WAIT_POSTED
        if process.action == JOIN:
            self.join(index, process)
        elif process.action == SEND:
            self.send(process)
        elif what >= 0 and self.has(process.slot, what):
            self.spend(process, CATCH_UP, self.row(process.slot, what))
        elif process.action == POST and not self.has(process.slot, ARRIVED):
            self.post(process)
        else:
            if self.terms[process.cost]:
                self.spend(process, OCCUPY, 0)
            if what >= 0:
                self.program.wait(index, what)
        if self.recording:
            self.write(RECORD, process.operation)
        return 0

    cdef inline int post(self, const Process* process) except -1 nogil:
        self.spend(process, NOTE, self.row(process.slot, POSTED))
        self.program.happen(process.slot, POSTED)
        if self.has(process.slot, ISSUED):
            self.start(process.slot)
        return 0

    cdef inline int send(self, const Process* process) except -1 nogil:
        cdef Slot* slot = &self.program.slots[process.slot]
        cdef Step* step
        cdef uint8_t terms
        if not slot.gated:
            step = self.spend(process, SEND_NOW, self.row(process.slot, ARRIVED))
            step.tariff, step.bytes = slot.tariff, slot.bytes
            terms = self.terms[slot.tariff + WIRE] | self.terms[slot.tariff + FLIGHT]
            step.pure_wire = not terms & FIXED
            return self.program.happen(process.slot, ARRIVED)
        self.spend(process, NOTE, self.row(process.slot, SENT))
        slot.happened |= 1 << ISSUED
        return self.start(process.slot) if has_happened(slot, POSTED) else 0

    cdef int start(self, int32_t index) except -1 nogil:
        cdef Step* step = self.write(START, self.row(index, POSTED))
        step.tariff, step.bytes = self.program.slots[index].tariff, self.program.slots[index].bytes
        self.program.happen(index, SENT)
        return self.program.happen(index, ARRIVED)

    cdef int join(self, int32_t rank, const Process* process) except -1 nogil:
        cdef Slot* slot = &self.program.slots[process.slot]
        cdef int32_t later = JOIN_ALIKE if slot.tariff >= 0 else JOIN_RIVAL
        cdef int32_t row = self.row(process.slot, POSTED)
        cdef Step* step = self.write(later if slot.arrivals else JOIN_FIRST, row)
        step.tariff, step.bytes = process.cost, rank
        slot.arrivals += 1
        if slot.arrivals < slot.members:
            return 0
        self.write(JOIN_END, row)
        return self.program.happen(process.slot, ARRIVED)
