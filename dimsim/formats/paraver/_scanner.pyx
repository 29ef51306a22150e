"""One pass over the records, which follows each thread through its states, calls and readings."""

import numpy as np

from libc.stdint cimport INT64_MAX, int16_t, int32_t, int64_t, uint64_t
from libcpp.algorithm cimport sort
from libcpp.pair cimport pair
from libcpp.string cimport string
from libcpp.unordered_map cimport unordered_map
from libcpp.vector cimport vector

from dimsim.formats.paraver._columns cimport Columns, Growing
from dimsim.formats.paraver._records cimport *

cdef extern from *:
    int lowest_bit "__builtin_ctzll"(uint64_t) nogil

cdef enum:
    UNWANTED = -2
    SPOILED = -2  # a count that later readings cannot make known
    MOST_COUNTERS = 64  # the bits of a mask; further counters stay events

cpdef enum:
    OWN_RANK = -2  # as a collective's root; otherwise NONE, or a rank in the communicator


cdef struct Details:  # of a call, gathered from the records at its entry
    int64_t time, sent, received, communicator
    int32_t site, root, done_after, turn
    bint collective, used


cdef struct Thread:
    int32_t location
    int64_t clock, last_time, state_end
    size_t next_late
    int32_t call, burst, burst_before, sample
    int64_t open_type  # of the call that has not been left yet, or 0
    int64_t running_from  # the first useful instant since that call began
    int64_t held_begin, held_end, held_state  # a state that may turn out to lie inside a call
    Details details
    int64_t reading_time, set_change_time
    int32_t reading_burst, earlier_burst
    uint64_t read_now, read_earlier


cdef class Scanner(Columns):
    """Reads each thread's records in time order, and sets aside those that come too late.

    If `late_records` is not 0 at the end, scan again with this scanner as `earlier`, and they are
    put in their places. If `has_samples` turns true, start again with `sampled`.
    """

    cdef vector[int32_t] slots
    cdef vector[Thread] states
    cdef bint sampled, second_pass
    cdef vector[int64_t] late_fields  # for each record, its number of fields and then the fields
    cdef vector[vector[pair[int64_t, size_t]]] late  # by slot: time, place in late_fields

    cdef vector[int16_t] function_of_value
    cdef vector[int64_t] function_values, communicator_ids
    cdef unordered_map[int64_t, int32_t] communicator_of_id
    cdef size_t next_counter
    cdef vector[int32_t] next_details  # of the next message, if it has this sender and time:
    cdef pair[int32_t, int64_t] detailed
    cdef unordered_map[string, int32_t] site_of_stack
    cdef vector[int64_t] callers, sampled_stack
    cdef string key

    cdef readonly bint has_samples
    cdef readonly int64_t late_records, overlapping_states, backward_states
    cdef readonly int64_t calls_not_left, sample_records

    def __init__(self, header, path, wanted, bint sampled=False, Scanner earlier=None):
        """Only the locations in the mask `wanted` are read, with the messages that they send."""
        super().__init__(header, path)
        self.sampled = sampled
        self.slots = np.where(wanted, NONE, UNWANTED).tolist()
        self.function_of_value.assign(MOST_FUNCTIONS, NONE)
        if earlier is not None:
            self.second_pass = True
            self.late_fields.swap(earlier.late_fields)
            self.late.swap(earlier.late)
            for slot in range(self.late.size()):
                sort(self.late[slot].begin(), self.late[slot].end())

    cdef int left_out(self, int64_t* field, size_t count) except -1 nogil:
        cdef size_t at
        if field[KIND] == EVENT:
            for at in range(FIRST_PAIR, count, 2):
                self.sample_records += field[at] == self.codes.sample
        return 0

    cdef int message(self, int32_t sender, int32_t receiver, int64_t* field) except -1 nogil:
        cdef size_t which
        if self.slots[sender] == UNWANTED:
            return 0
        if self.detailed == pair[int32_t, int64_t](sender, field[PHYSICAL_SEND]):
            for which in range(self.next_details.size()):
                if self.next_details[which] != NONE:
                    self.message_details[which].fill_to(self.sender.size(), NONE)
                    self.message_details[which].push_back(self.next_details[which])
        self.next_details.clear()
        self.sender.push_back(sender)
        self.receiver.push_back(receiver)
        self.tag.push_back(<int32_t> field[MESSAGE_TAG])
        self.size.push_back(field[MESSAGE_BYTES])
        self.logical_send.push_back(field[TIME])
        self.physical_send.push_back(field[PHYSICAL_SEND])
        self.logical_receive.push_back(field[LOGICAL_RECEIVE])
        self.physical_receive.push_back(field[PHYSICAL_RECEIVE])
        return 0

    cdef int record(self, int32_t location, int64_t* field, size_t count) except -1 nogil:
        if self.slots[location] == UNWANTED:
            return 0
        if self.slots[location] == NONE:
            self.add_thread(location)
        cdef int32_t slot = self.slots[location]
        cdef Thread* thread = &self.states[slot]
        if field[KIND] == EVENT and meaning(&self.codes, field[FIRST_PAIR], 0) == MESSAGE_DETAIL:
            return self.details_of_next_message(location, field, count)
        if field[TIME] < thread.clock:
            return self.set_aside(slot, field, count)
        if self.second_pass:
            self.catch_up(slot, field[TIME])
        return self.take(thread, field, count)

    cdef int add_thread(self, int32_t location) except -1 nogil:
        self.slots[location] = self.states.size()
        self.states.resize(self.states.size() + 1)
        self.late.resize(max(self.late.size(), self.states.size()))
        cdef Thread* thread = &self.states.back()
        thread.location = location
        thread.call = thread.burst = thread.burst_before = thread.sample = NONE
        thread.reading_burst = thread.earlier_burst = NONE
        thread.reading_time = thread.set_change_time = thread.details.time = NONE
        return 0

    cdef int set_aside(self, int32_t slot, int64_t* field, size_t count) except -1 nogil:
        cdef size_t at
        self.late_records += 1
        if not self.second_pass:
            self.late[slot].push_back(pair[int64_t, size_t](field[TIME], self.late_fields.size()))
            self.late_fields.push_back(count)
            for at in range(count):
                self.late_fields.push_back(field[at])
                self.has_samples |= field[KIND] == EVENT and at % 2 == 0 and field[at] == self.codes.sample
        return 0

    cdef int catch_up(self, int32_t slot, int64_t time) except -1 nogil:
        cdef Thread* thread = &self.states[slot]
        cdef int64_t* kept
        while thread.next_late < self.late[slot].size():
            if self.late[slot][thread.next_late].first >= time:
                break
            kept = &self.late_fields[self.late[slot][thread.next_late].second]
            self.take(thread, kept + 1, kept[0])
            thread.next_late += 1
        return 0

    cdef inline int take(self, Thread* thread, int64_t* field, size_t count) except -1 nogil:
        thread.clock = field[TIME]
        thread.last_time = max(thread.last_time, thread.clock)
        if field[KIND] == STATE:
            return self.state(thread, field[TIME], field[STATE_END], field[STATE_VALUE])
        if field[KIND] == EVENT:
            return self.event(thread, field + FIRST_PAIR, field + count)
        cdef Details* details = self.details_now(thread)
        details.communicator, details.sent, details.received = field[6], field[7], field[8]
        details.root = small(field[10])
        details.collective = True
        return self.describe_call(thread) if thread.open_type else 0

    cdef int state(self, Thread* thread, int64_t begin, int64_t end, int64_t value) except -1 nogil:
        if end < begin:
            self.backward_states += 1
            return 0
        if begin < thread.state_end:
            self.overlapping_states += end > begin
            begin = thread.state_end
            if end <= begin:
                return 0
        thread.state_end = end
        thread.last_time = max(thread.last_time, end)
        self.release_state(thread)
        if value != self.codes.running:
            thread.held_begin, thread.held_end, thread.held_state = begin, end, value
            return 0
        if end > begin:
            thread.burst_before, thread.burst = thread.burst, self.burst_begin.size()
            thread.running_from = min(thread.running_from, begin)
        self.bursts.location.push_back(thread.location)
        self.burst_begin.push_back(begin)
        self.burst_end.push_back(end)
        return 0

    cdef inline int release_state(self, Thread* thread) except -1 nogil:
        """Keeps the held state, unless it is that of the latest call: nearly all are."""
        cdef bint in_call = (
            thread.call != NONE
            and self.call_begin[thread.call] <= thread.held_begin
            and (thread.open_type != 0 or thread.held_end <= self.call_end[thread.call])
        )
        if thread.held_end > thread.held_begin and not in_call:
            self.overheads.location.push_back(thread.location)
            self.overhead_begin.push_back(thread.held_begin)
            self.overhead_end.push_back(thread.held_end)
            self.overhead_state.push_back(thread.held_state)
        thread.held_end = 0
        return 0

    cdef int event(self, Thread* thread, int64_t* at, int64_t* end) except -1 nogil:
        cdef int64_t kind, value
        cdef Meaning means
        cdef bint entered = False
        while at < end:
            kind, value = at[0], at[1]
            at += 2
            means = meaning(&self.codes, kind, value)
            if means == READING and self.reading(thread, kind, value):
                pass
            elif means == CALL and value:
                if entered:
                    self.describe_call(thread)
                self.enter(thread, kind, value)
                entered = True
            elif means == CALL:
                if kind == thread.open_type:
                    self.call_end[thread.call] = thread.clock
                    thread.open_type = 0
            elif means == CALLER_FRAME:
                add_frame(self.callers, kind, value)
            elif means == COLLECTIVE_DETAIL:
                self.collective_detail(thread, kind, value)
            elif means == SAMPLED_FRAME:
                self.sample_records += kind == self.codes.sample
                add_frame(self.sampled_stack, kind, value)
            else:
                self.other_event(thread, kind, value)
        if self.sampled_stack.size():
            self.add_sample(thread)
        if entered or thread.open_type:
            return self.describe_call(thread)
        return self.note_callers(thread)

    cdef int other_event(self, Thread* thread, int64_t kind, int64_t value) except -1 nogil:
        if kind == self.codes.counter_set or kind == self.codes.old_counter_set:
            thread.set_change_time = thread.clock
        self.events.location.push_back(thread.location)
        self.event_time.push_back(thread.clock)
        self.event_type.push_back(kind)
        self.event_value.push_back(value)
        return 0

    cdef int enter(self, Thread* thread, int64_t kind, int64_t value) except -1 nogil:
        self.abandon_call(thread, thread.clock)
        if thread.details.used:
            thread.details.time = NONE
        if self.function_of_value[value] == NONE:
            self.function_of_value[value] = self.function_values.size()
            self.function_values.push_back(value)
        cdef bint running = thread.burst != NONE and self.burst_end[thread.burst] > thread.clock
        thread.running_from = thread.clock if running else INT64_MAX
        thread.call, thread.open_type = self.call_begin.size(), kind
        self.calls.location.push_back(thread.location)
        self.call_begin.push_back(thread.clock)
        self.call_end.push_back(thread.clock)
        self.call_function.push_back(self.function_of_value[value])
        self.call_site.push_back(NONE)
        return 0

    cdef inline void abandon_call(self, Thread* thread, int64_t time) noexcept nogil:
        """A call without an exit lasts until the thread computes, or calls again."""
        if thread.open_type:
            self.calls_not_left += 1
            self.call_end[thread.call] = min(time, thread.running_from)

    cdef inline Details* details_now(self, Thread* thread) noexcept nogil:
        if thread.details.time != thread.clock:
            thread.details = Details(thread.clock, 0, 0, NONE, NONE, NONE, NONE, NONE, False, False)
        return &thread.details

    cdef void collective_detail(self, Thread* thread, int64_t kind, int64_t value) noexcept nogil:
        cdef Details* details = self.details_now(thread)
        details.collective = True
        if kind == self.codes.bytes_sent:
            details.sent = value
        elif kind == self.codes.bytes_received:
            details.received = value
        elif kind == self.codes.communicator:
            details.communicator = value
        elif kind == self.codes.completed_after:
            details.done_after = small(value)
        elif kind == self.codes.collective_turn:
            details.turn = small(value)
        elif value:
            details.root = OWN_RANK

    cdef int details_of_next_message(
        self, int32_t sender, int64_t* field, size_t count
    ) except -1 nogil:
        cdef size_t at
        self.detailed = pair[int32_t, int64_t](sender, field[TIME])
        self.next_details.assign(self.codes.message_details, NONE)
        for at in range(FIRST_PAIR, count, 2):
            if meaning(&self.codes, field[at], 0) == MESSAGE_DETAIL:
                self.next_details[field[at] - self.codes.message_detail] = small(field[at + 1])
        return 0

    cdef inline int note_callers(self, Thread* thread) except -1 nogil:
        cdef Details* details
        if self.callers.size():
            details = self.details_now(thread)
            details.site = self.site_of(self.callers, details.site)
        return 0

    cdef int describe_call(self, Thread* thread) except -1 nogil:
        """Gives the latest call the details seen so far at its entry; more may follow."""
        self.note_callers(thread)
        cdef Details* details = &thread.details
        if details.time != self.call_begin[thread.call]:
            return 0
        details.used = True
        self.call_site[thread.call] = details.site
        if details.collective:
            self.collectives.location.push_back(thread.location)
            self.collective_call.push_back(thread.call)
            self.sent.push_back(max(details.sent, 0))
            self.received.push_back(max(details.received, 0))
            self.communicator.push_back(self.communicator_number(details.communicator))
            self.root.push_back(details.root)
            self.done_after.push_back(details.done_after)
            self.turn.push_back(details.turn)
            details.collective = False
        return 0

    cdef int32_t communicator_number(self, int64_t label) except -1 nogil:
        if not self.communicator_of_id.count(label):
            self.communicator_of_id[label] = self.communicator_ids.size()
            self.communicator_ids.push_back(label)
        return self.communicator_of_id[label]

    cdef int32_t site_of(self, vector[int64_t]& stack, int32_t continued) except -1 nogil:
        """Numbers the distinct stacks, and empties this one. It may continue an earlier one."""
        stack.push_back(continued)
        self.key.assign(<const char*> stack.data(), stack.size() * sizeof(int64_t))
        stack.clear()
        cdef int32_t known = self.site_of_stack.size()
        cdef int32_t* site = &self.site_of_stack[self.key]
        if <int32_t> self.site_of_stack.size() > known:
            site[0] = known
        return site[0]

    cdef int reading(self, Thread* thread, int64_t kind, int64_t value) except -1 nogil:
        """Adds a counter's value to the burst that it falls in. False if there are too many."""
        cdef size_t counter = self.counter_of(kind)
        if counter == MOST_COUNTERS:
            return False
        if thread.reading_time != thread.clock:
            self.close_reading(thread)
            thread.reading_time = thread.clock
            thread.reading_burst = self.burst_at(thread)
        cdef uint64_t bit = <uint64_t> 1 << counter
        cdef int64_t* total
        if thread.reading_burst != NONE and not thread.read_now & bit:  # Paraver takes the first
            total = cell(self.burst_counts[counter], thread.reading_burst)
            if total[0] == SPOILED or value < 0 or value > INT64_MAX - max(total[0], 0):
                total[0] = SPOILED
            else:
                total[0] = max(total[0], 0) + value
        thread.read_now |= bit
        if self.sampled:
            if cell(self.sample_counts[counter], self.sample_now(thread))[0] != NONE:
                self.add_sample_row(thread)
            cell(self.sample_counts[counter], thread.sample)[0] = max(value, NONE)
        return True

    cdef inline Py_ssize_t counter_of(self, int64_t kind) except -1 nogil:
        cdef size_t counter = self.next_counter  # records list their counters in one order
        if counter >= self.counter_types.size() or self.counter_types[counter] != kind:
            counter = 0
            while counter < self.counter_types.size() and self.counter_types[counter] != kind:
                counter += 1
            if counter == self.counter_types.size() and counter < MOST_COUNTERS:
                self.counter_types.push_back(kind)
                self.burst_counts.resize(counter + 1)
                self.sample_counts.resize(counter + 1)
        self.next_counter = counter + 1
        return counter

    cdef inline int32_t burst_at(self, Thread* thread) noexcept nogil:
        cdef int32_t burst = thread.burst
        if burst != NONE and self.burst_begin[burst] >= thread.clock:
            burst = thread.burst_before
        return burst if burst != NONE and thread.clock <= self.burst_end[burst] else NONE

    cdef int close_reading(self, Thread* thread) except -1 nogil:
        """A counter that ran during only a part of a burst is unknown for the whole of it."""
        cdef uint64_t partial = 0
        if thread.reading_burst == thread.earlier_burst:
            partial = thread.read_now ^ thread.read_earlier
        elif thread.set_change_time == thread.reading_time and thread.read_earlier:
            partial = thread.read_now & ~thread.read_earlier
        while partial and thread.reading_burst != NONE:
            cell(self.burst_counts[lowest_bit(partial)], thread.reading_burst)[0] = SPOILED
            partial &= partial - 1
        thread.earlier_burst, thread.read_earlier = thread.reading_burst, thread.read_now
        thread.read_now = 0
        return 0

    cdef int add_sample(self, Thread* thread) except -1 nogil:
        self.has_samples = True
        cdef int32_t row = self.sample_now(thread)
        self.sample_site[row] = self.site_of(self.sampled_stack, self.sample_site[row])
        return 0

    cdef inline int32_t sample_now(self, Thread* thread) except -1 nogil:
        if thread.sample == NONE or self.sample_time[thread.sample] != thread.clock:
            self.add_sample_row(thread)
        return thread.sample

    cdef int add_sample_row(self, Thread* thread) except -1 nogil:
        thread.sample = self.sample_time.size()
        self.samples.location.push_back(thread.location)
        self.sample_time.push_back(thread.clock)
        self.sample_site.push_back(NONE)
        return 0

    def finish(self):
        """Hands over the columns of each table, and the numbers that they refer to."""
        cdef size_t slot, locations = self.slots.size()
        cdef Thread* thread
        last_times = np.zeros(locations, np.int64)
        for slot in range(self.states.size()):
            thread = &self.states[slot]
            if self.second_pass:
                self.catch_up(slot, INT64_MAX)
            self.abandon_call(thread, thread.last_time)
            thread.open_type = 0
            self.release_state(thread)
            self.close_reading(thread)
            last_times[thread.location] = thread.last_time

        tables = {"last_times": last_times, "functions": self.function_values}
        tables["communicator_ids"] = self.communicator_ids
        cdef dict sites = self.site_of_stack
        tables["stacks"] = sorted(sites, key=sites.get)
        return tables | self.drain_tables(locations)


cdef inline int32_t small(int64_t value) noexcept nogil:
    return <int32_t> value if 0 <= value < 0x40000000 else <int32_t> NONE


cdef inline int add_frame(vector[int64_t]& stack, int64_t kind, int64_t value) except -1 nogil:
    if value:  # a cut closes every type with a zero
        stack.push_back(kind)
        stack.push_back(value)
    return 0


cdef inline int64_t* cell(Growing[int64_t]& column, size_t row) except NULL nogil:
    column.fill_to(row + 1, NONE)
    return &column[row]
