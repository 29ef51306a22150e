from libc.stdint cimport int32_t, int64_t
from libcpp.pair cimport pair
from libcpp.vector cimport vector

from dimsim.formats.paraver._records cimport RecordParser

ctypedef pair[int64_t, int64_t] Pair  # mostly an event's type and value

cdef bint is_region(int64_t kind) noexcept nogil


cdef inline int add(vector[int64_t]& pairs, int64_t kind, int64_t value) except -1 nogil:
    pairs.push_back(kind)
    pairs.push_back(value)
    return 0


cdef class Rewriter(RecordParser):
    cdef const int64_t[:, ::1] names
    cdef vector[char] text
    cdef size_t used
    cdef vector[int64_t] pairs, details
    cdef readonly int64_t lost_messages

    cdef int put(self, const int64_t* field, size_t count, char ending=*) except -1 nogil
    cdef int put_record(
        self, int64_t kind, int32_t location, int64_t time, const int64_t* rest, size_t count
    ) except -1 nogil
    cdef int put_pairs(self, int32_t location, int64_t time, vector[int64_t]& pairs) except -1 nogil
    cdef int put_message(self, int32_t sender, int32_t receiver, int64_t* field) except -1 nogil
    cdef bint holds_details(self, int64_t* field, size_t count) except -1 nogil
