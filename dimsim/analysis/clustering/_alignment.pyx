"""Align each rank's sequence of bursts with one reference sequence, in linear time."""

import numpy as np

from cpython.exc cimport PyErr_CheckSignals
from libc.stdint cimport int32_t, int64_t


cdef enum:
    # Sequences are compared a window at a time, and only the first half of each result is kept.
    WINDOW = 96
    DIFFERENT = 2  # the cost of another group, and again of another site
    GAP = 3
    STRETCHES_PER_CHECK = 1024


cdef struct Symbols:
    const int32_t* group
    const int32_t* site


cdef inline int mismatch(Symbols s, int64_t own, int64_t other) noexcept nogil:
    return DIFFERENT * ((s.group[own] != s.group[other]) + (s.site[own] != s.site[other]))


cdef void fill_costs(
    Symbols s, int64_t own, int rows, bint rows_end, int64_t other, int columns, bint columns_end,
    int32_t (*cost)[WINDOW + 1],
) noexcept nogil:
    """The cheapest way on from each pair. Leaving the window is priced by what is left in it."""
    cdef int i, j
    cdef int edge = GAP if rows_end and columns_end else 1
    for j in range(columns + 1):
        cost[rows][j] = (columns - j) * (GAP if rows_end else edge)
    for i in range(rows - 1, -1, -1):
        cost[i][columns] = (rows - i) * (GAP if columns_end else edge)
        for j in range(columns - 1, -1, -1):
            cost[i][j] = min(
                cost[i + 1][j + 1] + mismatch(s, own + i, other + j),
                GAP + min(cost[i + 1][j], cost[i][j + 1]),
            )


cdef int align_stretch(
    Symbols s, int64_t own, int64_t own_end, int64_t other, int64_t other_end,
    int64_t* partner, int32_t* inserted,
) except -1 nogil:
    cdef int32_t cost[WINDOW + 1][WINDOW + 1]
    cdef int rows, columns, i, j, keep
    cdef int32_t run = 0
    cdef int64_t windows = 0
    while own < own_end and other < other_end:
        if not mismatch(s, own, other):
            partner[own] = other
            own, other, run = own + 1, other + 1, 0
            continue
        rows, columns = min(own_end - own, WINDOW), min(other_end - other, WINDOW)
        fill_costs(
            s, own, rows, own + rows == own_end, other, columns, other + columns == other_end, cost
        )
        keep = WINDOW if own + rows == own_end and other + columns == other_end else WINDOW // 2
        i = j = 0
        while i < min(rows, keep) and j < min(columns, keep):
            if cost[i][j] == cost[i + 1][j + 1] + mismatch(s, own + i, other + j):
                partner[own + i] = other + j
                i, j, run = i + 1, j + 1, 0
            elif cost[i][j] == cost[i + 1][j] + GAP:
                run += 1
                partner[own + i], inserted[own + i] = other + j, run
                i += 1
            else:
                j, run = j + 1, 0
        own, other = own + i, other + j
        windows += 1
        if windows % STRETCHES_PER_CHECK == 0:
            with gil:
                PyErr_CheckSignals()
    while own < own_end:
        run += 1
        partner[own], inserted[own] = other, run
        own += 1
    return 0


def align(
    const int32_t[::1] group,
    const int32_t[::1] site,
    const int64_t[::1] begin,
    const int64_t[::1] end,
    const int64_t[::1] reference_begin,
    const int64_t[::1] reference_end,
):
    partners, insertions = np.zeros(len(group), np.int64), np.zeros(len(group), np.int32)
    if not len(group):
        return partners, insertions
    cdef int64_t[::1] partner = partners
    cdef int32_t[::1] inserted = insertions
    cdef Symbols symbols = Symbols(&group[0], &site[0])
    cdef Py_ssize_t k
    with nogil:
        for k in range(begin.shape[0]):
            align_stretch(
                symbols, begin[k], end[k], reference_begin[k], reference_end[k],
                &partner[0], &inserted[0],
            )
            if k % STRETCHES_PER_CHECK == 0:
                with gil:
                    PyErr_CheckSignals()
    return partners, insertions
