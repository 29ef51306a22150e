from libc.stdint cimport int16_t, int32_t, int64_t
from libcpp.vector cimport vector

from dimsim.formats.paraver._records cimport RecordParser


cdef extern from "growing.h" nogil:
    cppclass Growing[T]:
        size_t size()
        T& operator[](size_t)
        void push_back(T) except +
        void fill_to(size_t, T) except +
        void release()
    void trim_heap()


cdef class Grouping:
    cdef Growing[int32_t] location

    cdef tuple finish(self, size_t locations)


cdef class Columns(RecordParser):
    cdef Grouping calls, bursts, overheads, events, samples, collectives
    cdef Growing[int64_t] call_begin, call_end, burst_begin, burst_end
    cdef Growing[int16_t] call_function
    cdef Growing[int32_t] call_site, sample_site, collective_call, root, done_after, turn
    cdef Growing[int64_t] overhead_begin, overhead_end, overhead_state
    cdef Growing[int64_t] event_time, event_type, event_value, sample_time
    cdef Growing[int64_t] sent, received
    cdef Growing[int32_t] communicator, sender, receiver, tag
    cdef Growing[int64_t] size, logical_send, physical_send, logical_receive, physical_receive
    cdef vector[Growing[int64_t]] burst_counts, sample_counts
    cdef vector[int64_t] counter_types
    cdef vector[Growing[int32_t]] message_details

    cdef dict drain_tables(self, size_t locations)
    cdef dict drain_counts(self, vector[Growing[int64_t]]& counts, places)
