"""The columns that a scan fills. Rows are kept in file order, and grouped by location last."""

import numpy as np

from dimsim.formats.paraver._records cimport NONE

ctypedef fused number:
    int16_t
    int32_t
    int64_t


cdef object drain(Growing[number]& values, const int32_t[::1] places=None):
    """Moves a column into an array, row i to places[i], so that only one exists twice at a time."""
    array = np.empty(values.size(), f"i{sizeof(number)}")
    cdef number[::1] out = array
    cdef size_t row
    cdef bint in_order = places is None
    with nogil:
        for row in range(values.size()):
            out[row if in_order else places[row]] = values[row]
    values.release()
    return array


cdef class Grouping:
    """A stable counting sort of rows by location."""

    cdef tuple finish(self, size_t locations):
        """The sorted locations, and each row's place among them."""
        counts = np.zeros(locations, np.int32)
        cdef int32_t[::1] free = counts
        cdef size_t row
        for row in range(self.location.size()):
            free[self.location[row]] += 1
        free = np.cumsum(counts, dtype=np.int32) - counts
        for row in range(self.location.size()):
            free[self.location[row]] += 1
            self.location[row] = free[self.location[row]] - 1
        places = drain[int32_t](self.location)
        return np.repeat(np.arange(locations, dtype=np.int32), counts), places


cdef class Columns(RecordParser):
    def __init__(self, header, path):
        super().__init__(header, path)
        self.message_details.resize(self.codes.message_details)
        self.calls, self.bursts, self.overheads = Grouping(), Grouping(), Grouping()
        self.events, self.samples, self.collectives = Grouping(), Grouping(), Grouping()

    @property
    def most_rows(self):
        tables = self.calls, self.bursts, self.overheads, self.events, self.samples
        return max([(<Grouping> own).location.size() for own in tables] + [self.sender.size()])

    cdef dict drain_tables(self, size_t locations):
        cdef size_t slot
        tables = {}
        location, places = self.calls.finish(locations)
        tables["calls"] = {
            "location": location,
            "begin": drain[int64_t](self.call_begin, places),
            "end": drain[int64_t](self.call_end, places),
            "function": drain[int16_t](self.call_function, places),
            "site": drain[int32_t](self.call_site, places),
        }
        call_places = places
        places = self.collectives.finish(locations)[1]
        tables["collectives"] = {
            "call": call_places[drain[int32_t](self.collective_call, places)],
            "sent": drain[int64_t](self.sent, places),
            "received": drain[int64_t](self.received, places),
            "communicator": drain[int32_t](self.communicator, places),
            "root": drain[int32_t](self.root, places),
            "done_after": drain[int32_t](self.done_after, places),
            "turn": drain[int32_t](self.turn, places),
        }
        del call_places
        location, places = self.bursts.finish(locations)
        tables["bursts"] = {
            "location": location,
            "begin": drain[int64_t](self.burst_begin, places),
            "end": drain[int64_t](self.burst_end, places),
        }
        tables["counters"] = self.drain_counts(self.burst_counts, places)
        location, places = self.overheads.finish(locations)
        tables["overheads"] = {
            "location": location,
            "begin": drain[int64_t](self.overhead_begin, places),
            "end": drain[int64_t](self.overhead_end, places),
            "state": drain[int64_t](self.overhead_state, places),
        }
        location, places = self.events.finish(locations)
        tables["events"] = {
            "location": location,
            "time": drain[int64_t](self.event_time, places),
            "type": drain[int64_t](self.event_type, places),
            "value": drain[int64_t](self.event_value, places),
        }
        location, places = self.samples.finish(locations)
        tables["samples"] = {
            "location": location,
            "time": drain[int64_t](self.sample_time, places),
            "site": drain[int32_t](self.sample_site, places),
        }
        tables["sample_counters"] = self.drain_counts(self.sample_counts, places)
        details = tables["message_details"] = {}
        for slot in range(self.message_details.size()):
            if self.message_details[slot].size():
                self.message_details[slot].fill_to(self.sender.size(), NONE)
                details[self.codes.message_detail + slot] = drain[int32_t](self.message_details[slot])
        tables["messages"] = {
            "sender": drain[int32_t](self.sender),
            "receiver": drain[int32_t](self.receiver),
            "tag": drain[int32_t](self.tag),
            "bytes": drain[int64_t](self.size),
            "logical_send": drain[int64_t](self.logical_send),
            "physical_send": drain[int64_t](self.physical_send),
            "logical_receive": drain[int64_t](self.logical_receive),
            "physical_receive": drain[int64_t](self.physical_receive),
        }
        return tables

    cdef dict drain_counts(self, vector[Growing[int64_t]]& counts, places):
        columns = {}
        for counter in range(counts.size()):
            if counts[counter].size():
                counts[counter].fill_to(len(places), NONE)
                column = drain[int64_t](counts[counter], places)
                columns[self.counter_types[counter]] = np.maximum(column, NONE, out=column)
        return columns


def return_free_memory():
    trim_heap()
