"""First-in, first-out pairing of rows that have equal keys."""

import numpy as np

from libc.stdint cimport int32_t, int64_t, uint64_t
from libcpp.vector cimport vector


cdef struct Key:
    int32_t sender, receiver, communicator, tag


cdef struct Queue:
    Key key
    int32_t head  # the oldest waiting row; EMPTY once all are taken, UNUSED for a free bucket


cdef enum:
    EMPTY = -1
    UNUSED = -2


cdef inline Queue* find(vector[Queue]& table, Key key) noexcept nogil:
    cdef uint64_t ranks = (<uint64_t> key.sender << 32) ^ <uint64_t> key.receiver
    cdef uint64_t labels = (<uint64_t> key.communicator << 32) ^ <uint64_t> key.tag
    cdef uint64_t mixed = (ranks * 0x9E3779B97F4A7C15ULL + labels) * 0xC2B2AE3D27D4EB4FULL
    cdef size_t mask = table.size() - 1
    cdef size_t at = (mixed >> 32) & mask
    cdef Queue* queue
    while True:
        queue = &table[at]
        if queue.head == UNUSED or (
            queue.key.sender == key.sender and queue.key.receiver == key.receiver
            and queue.key.communicator == key.communicator and queue.key.tag == key.tag
        ):
            return queue
        at = (at + 1) & mask


cdef int grow(vector[Queue]& table) except -1 nogil:
    cdef vector[Queue] old
    cdef Queue free
    cdef size_t at
    free.key = Key(0, 0, 0, 0)
    free.head = UNUSED
    old.swap(table)
    table.assign(max(<size_t> 1024, 4 * old.size()), free)
    for at in range(old.size()):
        if old[at].head != UNUSED:
            find(table, old[at].key)[0] = old[at]
    return 0


def pair_in_order(
    tuple offers, tuple takers, const int32_t[::1] offered_at=None, const int32_t[::1] taken_at=None
):
    cdef bint timed = offered_at is not None
    cdef const int32_t[::1] sender, receiver, communicator, tag
    cdef vector[Queue] table
    cdef Queue* queue
    cdef Key key
    cdef int64_t row
    cdef size_t keys = 0
    result = np.empty(len(takers[0]), np.int32)
    cdef int32_t[::1] taken = result
    cdef int32_t[::1] following = np.empty(len(offers[0]), np.int32)

    sender, receiver, communicator, tag = offers
    with nogil:
        grow(table)
        for row in range(following.shape[0] - 1, -1, -1):
            if 2 * keys >= table.size():
                grow(table)
            key = Key(sender[row], receiver[row], communicator[row], tag[row])
            queue = find(table, key)
            if queue.head == UNUSED:
                queue[0] = Queue(key, EMPTY)
                keys += 1
            following[row] = queue.head
            queue.head = <int32_t> row

    sender, receiver, communicator, tag = takers
    with nogil:
        for row in range(taken.shape[0]):
            queue = find(table, Key(sender[row], receiver[row], communicator[row], tag[row]))
            if queue.head < 0 or (timed and offered_at[queue.head] > taken_at[row]):
                taken[row] = -1
            else:
                taken[row] = queue.head
                queue.head = following[queue.head]
    return result
