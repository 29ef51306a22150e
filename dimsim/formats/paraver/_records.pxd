from libc.stdint cimport int32_t, int64_t
from libcpp.vector cimport vector


cdef extern from "fields.h" nogil:
    cppclass Fields:
        vector[int64_t] values
        size_t count
        const char* split(const char* at, const char* end) except +


cdef enum:  # kinds of record
    STATE = 1
    EVENT = 2
    MESSAGE = 3
    OLD_COLLECTIVE = 4


cdef enum:  # places of the fields
    KIND = 0
    APPLICATION = 2
    TIME = 5
    STATE_END = 6
    STATE_VALUE = 7
    FIRST_PAIR = 6
    PHYSICAL_SEND = 6
    RECEIVER = 8
    LOGICAL_RECEIVE = 11
    PHYSICAL_RECEIVE = 12
    MESSAGE_BYTES = 13
    MESSAGE_TAG = 14


cdef class RecordParser:
    cdef Fields fields
    cdef object path
    cdef int64_t unit_ns, latest_time, applications
    cdef vector[int32_t] threads, second_thread
    cdef readonly int64_t line
    cdef readonly list text_lines
    cdef int64_t counts[5]

    cdef int record(self, int32_t location, int64_t* field, size_t count) except -1 nogil
    cdef int message(self, int32_t sender, int32_t receiver, int64_t* field) except -1 nogil
    cdef int left_out(self, int64_t* field, size_t count) except -1 nogil
    cdef int dispatch(self) except -1 nogil
    cdef int32_t location_at(self, const int64_t* name) except -2 nogil
    cdef int to_ns(self, int64_t* time) except -1 nogil
    cdef int refuse(self, const char* cause) except -1 nogil
