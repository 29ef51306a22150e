"""Prints rows of integers as lines of colon-separated fields."""

import numpy as np

from libc.stdint cimport INT64_MIN, int64_t, uint8_t, uint64_t
from libcpp.vector cimport vector

cdef int64_t omit = INT64_MIN, line_break = INT64_MIN + 1, in_seconds = INT64_MIN + 2
OMIT, BREAK, SECONDS = omit, line_break, in_seconds

cdef enum:
    LONGEST_FIELD = 22


cdef struct Source:
    const int64_t* next
    Py_ssize_t width


def print_rows(const uint8_t[::1] turns, list matrices):
    """Takes the next row of matrices[turn] for each turn. Also gives where each row's text starts."""
    cdef vector[Source] sources
    cdef const int64_t[:, ::1] matrix
    cdef Py_ssize_t cells = 0, row
    counts = np.bincount(turns, minlength=len(matrices))
    if counts.tolist() != [len(own) for own in matrices]:
        raise ValueError("each row needs one turn")
    for matrix in matrices:
        sources.push_back(Source(&matrix[0, 0], matrix.shape[1]))
        cells += matrix.shape[0] * matrix.shape[1]
    text, starts = np.empty(LONGEST_FIELD * cells + 1, np.uint8), np.empty(len(turns), np.int64)
    cdef uint8_t[::1] letters = text
    cdef int64_t[::1] start = starts
    cdef char* first = <char*> &letters[0]
    cdef char* at = first
    cdef Source* source
    with nogil:
        for row in range(turns.shape[0]):
            start[row] = at - first
            source = &sources[turns[row]]
            at = print_row(at, source.next, source.next + source.width)
            source.next += source.width
    return text[: at - first].data, starts


cdef inline char* print_row(char* at, const int64_t* field, const int64_t* end) noexcept nogil:
    cdef char* line = at
    while field < end:
        if field[0] > in_seconds:
            at = print_number(at, field[0])
            at[0] = c':'
            at += 1
        elif field[0] == in_seconds and field + 1 < end:
            field += 1
            at = print_seconds(at, field[0])
        elif field[0] == line_break and at > line:
            (at - 1)[0] = c'\n'
            line = at
        field += 1
    if at > line:
        (at - 1)[0] = c'\n'
    return at


cdef inline char* print_seconds(char* at, uint64_t nanoseconds) noexcept nogil:
    cdef char* point = print_number(at, nanoseconds // 1_000_000_000)
    at = print_number(point, 1_000_000_000 + nanoseconds % 1_000_000_000)
    point[0] = c'.'  # over the 1 that kept the leading zeros
    at[0] = c':'
    return at + 1
