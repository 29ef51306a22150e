from libc.stdint cimport int32_t, int64_t, uint64_t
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


cdef enum:
    NONE = -1
    MOST_FUNCTIONS = 32767


cdef enum Meaning:  # of an event's type
    READING
    CALL
    CALLER_FRAME
    COLLECTIVE_DETAIL
    SAMPLED_FRAME
    MESSAGE_DETAIL
    OTHER


cdef struct Codes:  # from codes.py
    int64_t running, first_mpi, last_mpi, bytes_sent, bytes_received, communicator
    int64_t collective_turn, completed_after
    int64_t caller, caller_line, sample, depths, message_detail, message_details
    int64_t presets, natives, uncores, counter_range, counter_set, old_counter_set


cdef inline bint within(int64_t kind, int64_t first, int64_t count) noexcept nogil:
    return <uint64_t> kind - <uint64_t> first < <uint64_t> count


cdef inline Meaning meaning(const Codes* codes, int64_t kind, int64_t value) noexcept nogil:
    if within(kind, codes.presets, codes.counter_range):
        return READING if kind != codes.old_counter_set else OTHER
    if codes.first_mpi <= kind <= codes.last_mpi:
        return CALL if 0 <= value < MOST_FUNCTIONS else OTHER
    if within(kind, codes.caller, codes.depths) or within(kind, codes.caller_line, codes.depths):
        return CALLER_FRAME
    if codes.bytes_sent <= kind <= codes.communicator:
        return COLLECTIVE_DETAIL
    if kind == codes.collective_turn or kind == codes.completed_after:
        return COLLECTIVE_DETAIL
    if within(kind, codes.natives, codes.counter_range):
        return READING
    if within(kind, codes.uncores, codes.counter_range):
        return READING
    if within(kind, codes.sample, 2 * codes.depths):
        return SAMPLED_FRAME
    return MESSAGE_DETAIL if within(kind, codes.message_detail, codes.message_details) else OTHER


cdef class RecordParser:
    cdef Codes codes
    cdef Fields fields
    cdef object path
    cdef int64_t unit_ns, time_limit, applications
    cdef vector[int32_t] threads, second_thread
    cdef readonly int64_t line
    cdef readonly list text_lines
    cdef int64_t counts[5]
    cdef readonly int64_t latest_time_seen  # of a state or an event
    cdef readonly int64_t messages_left_out  # with other applications

    cdef int record(self, int32_t location, int64_t* field, size_t count) except -1 nogil
    cdef int message(self, int32_t sender, int32_t receiver, int64_t* field) except -1 nogil
    cdef int left_out(self, int64_t* field, size_t count) except -1 nogil
    cdef int dispatch(self) except -1 nogil
    cdef int32_t location_at(self, const int64_t* name) except -2 nogil
    cdef int to_ns(self, int64_t* time) except -1 nogil
    cdef int refuse(self, const char* cause) except -1 nogil
