"""The two passes of a counting sort."""

from libc.stdint cimport int32_t, int64_t, uint8_t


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


def place(
    int32_t[::1] next_free,
    operations,
    const int32_t[:] position,
    const uint8_t[:] action,
    const int32_t[:] cost,
    const double[:] amount,
    const int32_t[:] target,
):
    cdef int32_t[::1] positions = operations["position"]
    cdef uint8_t[::1] actions = operations["action"]
    cdef int32_t[::1] costs = operations["cost"]
    cdef double[::1] amounts = operations["amount"]
    cdef int32_t[::1] targets = operations["target"]
    cdef int64_t row, at
    with nogil:
        for row in range(position.shape[0]):
            at = next_free[position[row]]
            next_free[position[row]] += 1
            positions[at] = position[row]
            actions[at] = action[row]
            costs[at] = cost[row]
            amounts[at] = amount[row]
            targets[at] = target[row]
