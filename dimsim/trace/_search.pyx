"""Binary search within one location's rows."""

import numpy as np

from libc.stdint cimport int32_t, int64_t


def first_after(
    const int64_t[::1] offsets,
    const int64_t[::1] times,
    const int32_t[::1] location,
    const int64_t[::1] time,
):
    result = np.empty(time.shape[0], np.int64)
    cdef int64_t[::1] found = result
    cdef int64_t query, low, high, middle, last = 0, stride
    with nogil:
        for query in range(time.shape[0]):
            low, high = offsets[location[query]], offsets[location[query] + 1]
            # Queries mostly come in order, so gallop on from the last answer.
            if low < last <= high and times[last - 1] <= time[query]:
                low, stride = last, 1
                while low + stride < high and times[low + stride] <= time[query]:
                    low += stride
                    stride *= 2
                high = min(high, low + stride)
            while low < high:
                middle = (low + high) // 2
                if times[middle] <= time[query]:
                    low = middle + 1
                else:
                    high = middle
            found[query] = last = low
    return result
