"""Cuts a .prv record by record, holding only a few numbers for each thread."""

import numpy as np

from libc.math cimport rint
from libc.stdint cimport INT64_MAX, int32_t, int64_t
from libcpp.map cimport map as ordered_map
from libcpp.set cimport set as ordered_set
from libcpp.vector cimport vector

from dimsim.formats.paraver._records cimport *
from dimsim.formats.paraver._rewriting cimport Pair, Rewriter, add, is_region

from dimsim.formats.paraver import codes

cdef int64_t SEND_PLACE = codes.SEND_PLACE, POST_PLACE = codes.POST_PLACE
cdef int64_t RECEIVE_PLACE = codes.RECEIVE_PLACE


cdef struct Edges:  # what is under way on a thread at the two edges of a window
    int64_t clock, open_type, entry_time, entry_line, calls
    int64_t first_line, first_time  # of the entry of the call across the begin; line 0 for none
    int64_t last_type, last_time  # of the call across the end, and its exit


cdef class Survey(RecordParser):
    """A first pass, so that the cut itself can write each record at once."""

    cdef int64_t begin, end
    cdef vector[Edges] edges
    cdef vector[vector[Pair]] regions
    cdef readonly bint in_order

    def __init__(self, header, path, int64_t begin, int64_t end):
        super().__init__(header, path)
        self.begin = begin or -1  # an edge at the very start crosses nothing
        self.end, self.in_order = end, True
        self.edges.resize(header.threads.sum())
        self.regions.resize(self.edges.size())

    def calls_by_location(self):
        return np.array([self.edges[at].calls for at in range(self.edges.size())])

    cdef int record(self, int32_t location, int64_t* field, size_t count) except -1 nogil:
        cdef Edges* own = &self.edges[location]
        cdef int64_t time = field[TIME], kind, value
        cdef size_t at
        if field[KIND] != EVENT or meaning(&self.codes, field[FIRST_PAIR], 0) == MESSAGE_DETAIL:
            return 0
        self.in_order &= time >= own.clock
        own.clock = time
        for at in range(FIRST_PAIR, count, 2):
            kind, value = field[at], field[at + 1]
            if meaning(&self.codes, kind, value) == CALL:
                if own.open_type and (value or kind == own.open_type):
                    self.leave(own, time)
                if value:
                    own.open_type, own.entry_time, own.entry_line = kind, time, self.line
                    own.calls += 1
            elif time < self.begin and is_region(kind):
                follow_region(self.regions[location], kind, value)
            elif time == self.begin and not value and is_region(kind):
                follow_region(self.regions[location], kind, value)
        return 0

    cdef void leave(self, Edges* own, int64_t time) noexcept nogil:
        if own.entry_time <= self.begin < time:
            own.first_line, own.first_time = own.entry_line, own.entry_time
        if own.entry_time < self.end <= time:
            own.last_type, own.last_time = own.open_type, time
        own.open_type = 0


cdef int follow_region(vector[Pair]& opened, int64_t kind, int64_t value) except -1 nogil:
    cdef size_t depth = opened.size()
    if value:
        opened.push_back(Pair(kind, value))
        return 0
    while depth and opened[depth - 1].first != kind:
        depth -= 1
    if depth:
        opened.resize(depth - 1)
    return 0


cdef class Cutter(Rewriter):
    """Calls, states and regions across an edge are shortened, and counts go by their share."""

    cdef Survey survey
    cdef int64_t begin, end, origin, duration
    cdef bint numbers_turns
    cdef ordered_map[Pair, int64_t] turns  # by task and communicator
    cdef vector[Pair] readings  # by location: the times of the last two
    cdef ordered_set[int64_t] used_communicators

    def __init__(self, header, path, names, Survey survey, duration_ns, bint numbers_turns):
        """`numbers_turns` is for a file that has every collective call since the run's start."""
        super().__init__(header, path, names)
        self.survey, self.begin, self.origin = survey, survey.begin, max(survey.begin, 0)
        self.duration, self.end = duration_ns, min(survey.end, self.origin + duration_ns + 1)
        self.numbers_turns = numbers_turns
        self.readings.resize(survey.edges.size())
        cdef Pair region
        for location in range(survey.edges.size()):
            if survey.edges[location].open_type:
                survey.leave(&survey.edges[location], INT64_MAX)
            if self.names[location, 2]:
                for region in survey.regions[location]:
                    add(self.pairs, region.first, region.second)
                    self.put_pairs(location, 0, self.pairs)

    @property
    def communicators(self):
        return self.used_communicators

    def finish(self):
        for location in range(self.survey.edges.size()):
            if self.names[location, 2] and self.survey.edges[location].last_type:
                add(self.pairs, self.survey.edges[location].last_type, 0)
                self.put_pairs(location, self.duration, self.pairs)

    cdef inline int64_t moved(self, int64_t time) noexcept nogil:
        return min(max(time - self.origin, 0), self.duration)

    cdef int record(self, int32_t location, int64_t* field, size_t count) except -1 nogil:
        cdef int64_t time = field[TIME]
        if self.holds_details(field, count) or not self.names[location, 2]:
            return 0
        if field[KIND] == STATE:
            if field[STATE_END] <= self.begin or time >= self.end:
                return 0
            field[STATE_END] = self.moved(field[STATE_END])
            return self.put_record(STATE, location, self.moved(time), field + STATE_END, 2)

        cdef Edges* own = &self.survey.edges[location]
        cdef bint in_call = self.begin < time < self.end or (
            own.first_line != 0 and time == own.first_time and self.line >= own.first_line
        )
        if field[KIND] == EVENT:
            return self.event(location, time, field + FIRST_PAIR, field + count, in_call)
        if in_call:
            self.used_communicators.insert(field[6])
            self.put_record(field[KIND], location, self.moved(time), field + 6, count - 6)
        return 0

    cdef int event(
        self, int32_t location, int64_t time, int64_t* at, int64_t* end, bint in_call
    ) except -1 nogil:
        cdef bint inside = self.begin <= time <= self.end, kept
        cdef double share = -1
        cdef int64_t kind, value
        cdef Meaning means
        while at < end:
            kind, value = at[0], at[1]
            at += 2
            means = meaning(&self.codes, kind, value)
            if means == READING:
                if share < 0:
                    share = self.share_inside(self.readings[location], time)
                kept = share > 0
                if 0 < share < 1:
                    value = <int64_t> rint(value * share)
            elif means == CALL or means == CALLER_FRAME or means == COLLECTIVE_DETAIL:
                kept = in_call
                if kind == self.codes.communicator:
                    self.collective(location, value, kept)
            elif inside and is_region(kind):
                kept = time < self.end if value else time > self.begin
            else:
                kept = inside
            if kept:
                add(self.pairs, kind, value)
        return self.put_pairs(location, self.moved(time), self.pairs)

    cdef int collective(self, int32_t location, int64_t communicator, bint kept) except -1 nogil:
        cdef int64_t* turn
        if kept:
            self.used_communicators.insert(communicator)
        if self.numbers_turns:
            turn = &self.turns[Pair(self.names[location, 2], communicator)]
            turn[0] += 1
            if kept:
                add(self.pairs, self.codes.collective_turn, turn[0])
        return 0

    cdef double share_inside(self, Pair& readings, int64_t time) noexcept nogil:
        """Of the time since the reading before, which is what a counter's value covers."""
        if time > readings.second:
            readings.first, readings.second = readings.second, time
        if time == readings.first:
            return self.begin <= time <= self.end
        return <double> (self.moved(time) - self.moved(readings.first)) / (time - readings.first)

    cdef int message(self, int32_t sender, int32_t receiver, int64_t* field) except -1 nogil:
        cdef bint sent = self.has_call(sender, SEND_PLACE, field[TIME], False)
        cdef bint at_exit = not self.entered_at_begin(receiver, field[LOGICAL_RECEIVE])
        cdef bint posted = self.has_call(receiver, POST_PLACE, field[LOGICAL_RECEIVE], at_exit)
        cdef bint received = self.has_call(receiver, RECEIVE_PLACE, field[PHYSICAL_RECEIVE], True)
        cdef bint has_sender = self.names[sender, 2] != 0
        cdef bint has_receiver = self.names[receiver, 2] != 0
        cdef size_t at
        if has_sender != has_receiver:
            if has_sender and sent or has_receiver and (posted or received):
                self.lost_messages += 1
        elif has_sender and (sent or posted or received):
            for at in range(TIME, PHYSICAL_SEND + 1):
                field[at] = self.moved(field[at])
            for at in range(LOGICAL_RECEIVE, PHYSICAL_RECEIVE + 1):
                field[at] = self.moved(field[at])
            self.put_message(sender, receiver, field)
        self.details.clear()
        return 0

    cdef inline bint entered_at_begin(self, int32_t location, int64_t time) noexcept nogil:
        cdef Edges* own = &self.survey.edges[location]
        return own.first_line != 0 and time == own.first_time

    cdef bint has_call(
        self, int32_t location, int64_t place, int64_t time, bint at_exit
    ) except -1 nogil:
        """Whether the call at this time stays. If not, the details will say so."""
        cdef Edges* own = &self.survey.edges[location]
        cdef size_t at, stated = self.details.size()
        for at in range(0, self.details.size(), 2):
            if self.details[at] == place:
                stated = at
        if stated < self.details.size() and not self.details[stated + 1]:
            return False
        if self.begin < time < self.end:
            return True
        cdef bint stays
        if time <= self.begin:
            stays = own.first_line != 0 and time >= own.first_time + at_exit
        else:
            stays = own.last_type != 0 and time <= own.last_time - (not at_exit)
        if stated < self.details.size():
            self.details.erase(self.details.begin() + stated, self.details.begin() + stated + 2)
        if not stays:
            add(self.details, place, 0)
        return stays
