"""The two passes of a counting sort."""

import numpy as np

from libc.stdint cimport int32_t, int64_t


def count(int32_t[::1] counts, const int32_t[::1] keys):
    cdef int64_t index
    cdef bint outside = False
    with nogil:
        for index in range(keys.shape[0]):
            if keys[index] >= counts.shape[0]:
                outside = True
            elif keys[index] >= 0:
                counts[keys[index]] += 1
    if outside:
        raise IndexError("a key lies beyond the counts")


def claim(int32_t[::1] next_free, const int32_t[::1] keys):
    result = np.empty(keys.shape[0], np.int64)
    cdef int64_t[::1] places = result
    cdef int64_t index
    with nogil:
        for index in range(keys.shape[0]):
            places[index] = next_free[keys[index]]
            next_free[keys[index]] += 1
    return result
