from libc.stdint cimport int32_t, int64_t
from libcpp.pair cimport pair
from libcpp.queue cimport priority_queue
from libcpp.vector cimport vector

cimport cython


cdef cppclass Stream:  # the flows on one route, which all have one rate
    vector[int32_t] links
    int32_t flows, bottleneck
    double rate, new_rate
    bint is_open, is_frozen


cdef cppclass Link:
    vector[int32_t] streams
    double capacity, room, level, fastest
    int32_t unfrozen
    bint is_touched


@cython.final
cdef class MaxMin:
    cdef vector[Stream] streams
    cdef vector[Link] links
    cdef vector[int32_t] opened, touched
    cdef priority_queue[pair[double, int32_t]] fullest
    cdef int64_t work

    cdef int add_flows(self, int32_t stream, int32_t flows) except -1 nogil
    cdef int solve(self) except -1 nogil
    cdef void close(self) noexcept nogil
    cdef int open(self, int32_t stream) except -1 nogil
    cdef int fill(self) except -1 nogil
    cdef void freeze(self, Stream* stream, double level, int32_t bottleneck) noexcept nogil
    cdef int open_wronged(self, bint generously) except -1 nogil
