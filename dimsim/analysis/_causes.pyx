"""The two walks from waits back to their causes."""

import numpy as np

from cpython.exc cimport PyErr_CheckSignals
from libc.stdint cimport int32_t, int64_t, uint8_t
from libcpp.vector cimport vector

cdef enum:
    # Ranks that have not met for this many pieces are compared over these alone.
    LOOK_BACK = 2048
    BETWEEN_CHECKS = 4096


def follow(int64_t start, const int64_t[::1] before_cause, const int64_t[::1] before_itself):
    result = np.empty(before_cause.shape[0], np.int64)
    cdef int64_t[::1] jumps = result
    cdef uint8_t[::1] taken = np.zeros(before_cause.shape[0], np.uint8)
    cdef int64_t wait = start, count = 0
    with nogil:
        while wait >= 0:
            if taken[wait]:  # waits that end at one instant can form a circle
                wait = before_itself[wait]
                continue
            taken[wait] = True
            jumps[count] = wait
            count += 1
            wait = before_cause[wait]
    return result[:count]


cdef class Blame:
    cdef const int64_t[::1] begin, end
    cdef const int32_t[::1] label, location
    cdef double[:, ::1] carried
    cdef uint8_t[::1] settled
    cdef vector[double] excess
    cdef vector[int32_t] touched
    cdef double[:, ::1] _by_group, _by_location
    cdef double[::1] _direct
    cdef readonly object by_group, by_location, direct

    def __init__(self, pieces, int names, int locations, int64_t waits, int groups):
        self.begin, self.end = pieces.begin, pieces.end
        self.label, self.location = pieces.label, pieces.location
        self.carried = np.zeros((waits, groups))
        self.settled = np.zeros(waits, np.uint8)
        self.excess.resize(names)
        self._by_group = self.by_group = np.zeros((names, groups))
        self._by_location = self.by_location = np.zeros((names, locations))
        self._direct = self.direct = np.zeros(names)

    def run(
        self,
        const int64_t[::1] order,
        const int32_t[::1] group,
        const int64_t[::1] own_piece,
        const int64_t[::1] late_piece,
        const int32_t[::1] late_location,
        const int64_t[::1] since,
        int32_t unexplained,
    ):
        cdef int64_t turn, wait
        with nogil:
            for turn in range(order.shape[0]):
                if turn % BETWEEN_CHECKS == 0:
                    with gil:
                        PyErr_CheckSignals()
                wait = order[turn]
                self.settle(
                    wait, group[wait], own_piece[wait], late_piece[wait], late_location[wait],
                    since[wait], unexplained,
                )

    cdef int64_t first_since(self, int64_t stop, int32_t location, int64_t since) noexcept nogil:
        cdef int64_t piece = stop
        while piece > 0 and stop - piece < LOOK_BACK:
            if self.location[piece - 1] != location or self.end[piece - 1] <= since:
                break
            piece -= 1
        return piece

    cdef inline double length(self, int64_t piece, int64_t since) noexcept nogil:
        return max(self.end[piece] - max(self.begin[piece], since), 0)

    cdef void settle(
        self, int64_t wait, int32_t group, int64_t own, int64_t late, int32_t late_location,
        int64_t since, int32_t unexplained,
    ) noexcept nogil:
        cdef double time = self.end[own] - self.begin[own], delays = 0, cost = 0, share
        cdef int64_t piece, own_first, late_first
        cdef int32_t code
        cdef Py_ssize_t each, groups = self.carried.shape[1]
        self.settled[wait] = True
        self.carried[wait, group] += time
        for each in range(groups):
            cost += self.carried[wait, each]

        own_first = self.first_since(own, self.location[own], since)
        late_first = self.first_since(late, late_location, since)
        if own - own_first == LOOK_BACK:
            since = max(since, self.begin[own_first])
        if late - late_first == LOOK_BACK:
            since = max(since, self.begin[late_first])

        self.touched.clear()
        for piece in range(late_first, late):
            code, share = self.label[piece], self.length(piece, since)
            if code < 0:
                delays += 0 if self.settled[-1 - code] else share
            elif share > 0:
                if self.excess[code] == 0:
                    self.touched.push_back(code)
                self.excess[code] += share
        for piece in range(own_first, own):
            code = self.label[piece]
            if code >= 0:
                self.excess[code] = max(self.excess[code] - self.length(piece, since), 0.0)
        for code in self.touched:
            delays += self.excess[code]
        if delays == 0:
            self.touched.push_back(unexplained)
            self.excess[unexplained] = delays = 1

        for code in self.touched:
            share = self.excess[code] / delays
            self.excess[code] = 0
            self._direct[code] += share * time
            self._by_location[code, late_location] += share * cost
            for each in range(groups):
                self._by_group[code, each] += share * self.carried[wait, each]
        for piece in range(late_first, late):
            code = self.label[piece]
            if code < 0 and not self.settled[-1 - code]:
                share = self.length(piece, since) / delays
                for each in range(groups):
                    self.carried[-1 - code, each] += share * self.carried[wait, each]
