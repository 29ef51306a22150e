"""Filters a .prv record by record, holding only a few numbers for each thread."""

from libc.stdint cimport int32_t, int64_t
from libcpp.map cimport map as ordered_map
from libcpp.unordered_map cimport unordered_map
from libcpp.vector cimport vector

from dimsim.formats.paraver._records cimport *
from dimsim.formats.paraver._rewriting cimport Pair, Rewriter, add, is_region

cdef enum:
    MOST_REMEMBERED = 1 << 20

cpdef enum:  # what a filter does with an event type
    DROP
    KEEP
    BY_VALUE


cdef struct Progress:  # of a thread through a filter
    int64_t open_type
    bint call_stays
    int64_t short_begin, short_end, earlier_begin, earlier_end  # the last two bursts that went


cdef struct Held:
    int32_t location
    int64_t begin
    int64_t rest[2]


cdef class Filter(Rewriter):
    """Asks `rules` once about each event type, state, MPI function and value that matters."""

    cdef object rules
    cdef int64_t min_burst_ns
    cdef bint keeps_messages, keeps_samples
    cdef unordered_map[int64_t, int] by_type, by_state
    cdef ordered_map[Pair, bint] by_value
    cdef vector[Progress] progress
    cdef vector[vector[Pair]] regions  # by location: type, and whether it stays
    cdef vector[Held] held  # states of this instant: a call's entry may still follow
    cdef readonly int64_t lost_calls, lost_bursts
    cdef readonly double useful_ns, lost_ns

    def __init__(self, header, path, names, rules):
        super().__init__(header, path, names)
        self.rules, self.min_burst_ns = rules, rules.min_burst_ns
        self.keeps_messages, self.keeps_samples = rules.keeps_messages, rules.keeps_samples
        self.progress.resize(len(names))
        self.regions.resize(len(names))

    def finish(self):
        self.release_states()

    cdef int message(self, int32_t sender, int32_t receiver, int64_t* field) except -1 nogil:
        if self.keeps_messages:
            return self.put_message(sender, receiver, field)
        self.lost_messages += 1
        return 0

    cdef int record(self, int32_t location, int64_t* field, size_t count) except -1 nogil:
        cdef Progress* own = &self.progress[location]
        cdef int64_t time = field[TIME]
        cdef Held state
        if self.holds_details(field, count):
            return 0
        if self.held.size() and self.held.back().begin != time:
            self.release_states()
        if field[KIND] == EVENT:
            return self.event(location, time, field + FIRST_PAIR, field + count)
        if field[KIND] != STATE:
            if own.call_stays:
                self.put_record(field[KIND], location, time, field + 6, count - 6)
            return 0
        if field[STATE_VALUE] != self.codes.running:
            state.location, state.begin = location, time
            state.rest[0], state.rest[1] = field[STATE_END], field[STATE_VALUE]
            self.held.push_back(state)
            return 0
        self.useful_ns += field[STATE_END] - time
        if field[STATE_END] - time >= self.min_burst_ns:
            return self.put_record(STATE, location, time, field + STATE_END, 2)
        self.lost_bursts += 1
        self.lost_ns += field[STATE_END] - time
        own.earlier_begin, own.earlier_end = own.short_begin, own.short_end
        own.short_begin, own.short_end = time, field[STATE_END]
        return 0

    cdef int release_states(self) except -1 nogil:
        cdef Progress* own
        cdef Held* state
        cdef bint stays
        cdef size_t at
        for at in range(self.held.size()):
            state = &self.held[at]
            own = &self.progress[state.location]
            stays = own.call_stays if own.open_type != 0 else self.keeps_state(state.rest[1])
            if stays:
                self.put_record(STATE, state.location, state.begin, state.rest, 2)
        self.held.clear()
        return 0

    cdef int event(self, int32_t location, int64_t time, int64_t* at, int64_t* end) except -1 nogil:
        cdef Progress* own = &self.progress[location]
        cdef int64_t kind, value
        cdef int64_t* ahead = at
        cdef Meaning means
        cdef bint kept
        cdef bint details_stay = own.call_stays or self.lost_calls == 0
        cdef bint in_short_burst = (
            own.short_begin < time <= own.short_end or own.earlier_begin < time <= own.earlier_end
        )
        while ahead < end:  # a call's details may come before its entry
            if ahead[1] and meaning(&self.codes, ahead[0], ahead[1]) == CALL:
                details_stay = self.keeps_value(ahead[0], ahead[1])
                break
            ahead += 2
        while at < end:
            kind, value = at[0], at[1]
            at += 2
            means = meaning(&self.codes, kind, value)
            if means == CALL and value:
                kept = details_stay = own.call_stays = self.keeps_value(kind, value)
                own.open_type = kind
                self.lost_calls += not kept
            elif means == CALL:
                kept = own.call_stays and kind == own.open_type
                if kind == own.open_type:
                    own.open_type = 0
            elif means == CALLER_FRAME or means == COLLECTIVE_DETAIL:
                kept = details_stay
            elif means == SAMPLED_FRAME:
                kept = self.keeps_samples
            elif means == READING:
                kept = self.rule(kind, True) == KEEP and not in_short_burst
            elif is_region(kind):
                kept = self.keeps_region(self.regions[location], kind, value)
            elif self.rule(kind, False) == BY_VALUE:
                kept = self.keeps_value(kind, value)
            else:
                kept = self.rule(kind, False) == KEEP
            if kept:
                add(self.pairs, kind, value)
        return self.put_pairs(location, time, self.pairs)

    cdef bint keeps_region(self, vector[Pair]& opened, int64_t kind, int64_t value) except -1 nogil:
        cdef size_t depth = opened.size()
        cdef bint stays
        if value:
            opened.push_back(Pair(kind, self.keeps_value(kind, value)))
            return opened.back().second
        while depth and opened[depth - 1].first != kind:
            depth -= 1
        if not depth:
            return False
        stays = opened[depth - 1].second
        opened.resize(depth - 1)
        return stays

    cdef int rule(self, int64_t kind, bint is_counter) except -1 nogil:
        if not self.by_type.count(kind):
            with gil:
                self.by_type[kind] = self.rules.for_type(kind, is_counter)
        return self.by_type[kind]

    cdef bint keeps_state(self, int64_t state) except -1 nogil:
        if not self.by_state.count(state):
            with gil:
                self.by_state[state] = self.rules.keeps_state(state)
        return self.by_state[state]

    cdef bint keeps_value(self, int64_t kind, int64_t value) except -1 nogil:
        cdef Pair key = Pair(kind, value)
        if not self.by_value.count(key):
            if self.by_value.size() > MOST_REMEMBERED:
                self.by_value.clear()
            with gil:
                self.by_value[key] = self.rules.keeps_value(kind, value)
        return self.by_value[key]
