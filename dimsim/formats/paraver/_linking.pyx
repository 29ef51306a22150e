"""Relates the tables of a scanned trace to each other. All are sorted by location and time."""

import numpy as np

from libc.stdint cimport int16_t, int32_t, int64_t, uint8_t
from libcpp.map cimport map as ordered_map
from libcpp.pair cimport pair
from libcpp.vector cimport vector

ctypedef pair[int64_t, int64_t] Mark  # an event's type and value

cpdef enum:  # what an MPI function can do for a message
    SENDS = 1
    POSTS = 2
    COMPLETES = 4
    MAY_COMPLETE = 8  # not its purpose, but a tracer may notice the arrival there
    SEVERAL = 16  # it can take the same part in more than one message

cdef enum:
    NONE = -1
    MOST_CANDIDATES = 256  # calls that share one instant, after those already taken


cdef class CallFinder:
    """Finds the call that a message's time falls in. Searches start where the last one ended."""

    cdef const int64_t[::1] begin, end, offsets
    cdef const int16_t[::1] function
    cdef const uint8_t[::1] roles
    cdef int64_t[::1] cursor
    cdef uint8_t[::1] taken

    def __init__(self, calls, offsets, roles):
        self.begin, self.end, self.function = calls.begin, calls.end, calls.function
        self.offsets, self.roles = offsets, roles
        self.cursor = np.array(offsets)
        self.taken = np.zeros(len(calls), np.uint8)

    def find(
        self,
        uint8_t role,
        const int32_t[::1] location,
        const int64_t[::1] time,
        const int64_t[::1] left,
        const int32_t[::1] not_before=None,
    ):
        """A call per message. Of several at one instant, one that ends at `left` is preferred."""
        result = np.empty(len(location), np.int32)
        cdef int32_t[::1] found = result
        cdef Py_ssize_t row
        cdef bint bounded = not_before is not None
        with nogil:
            for row in range(location.shape[0]):
                found[row] = self.best(
                    role, location[row], time[row], left[row], not_before[row] if bounded else NONE
                )
        return result

    cdef int32_t best(
        self, uint8_t role, int32_t location, int64_t time, int64_t left, int32_t not_before
    ) noexcept nogil:
        cdef int64_t call = self.first_ending_from(location, time)
        cdef int64_t stop = self.offsets[location + 1]
        cdef int32_t best = NONE
        cdef int score, best_score = 0, tried = 0
        cdef uint8_t roles
        if call < not_before < stop and self.begin[not_before] <= time:
            call = not_before
        while call < stop and self.begin[call] <= time and tried < MOST_CANDIDATES:
            roles = self.roles[self.function[call]]
            score = role == COMPLETES and roles & MAY_COMPLETE != 0
            if roles & role:
                score = 2 + (not self.taken[call] & role) + 2 * (self.end[call] == left)
                score += 4 * (roles & SEVERAL != 0 or not self.taken[call] & role)
            if score > best_score:
                best, best_score = call, score
            tried += 1
            call += 1
        if best != NONE:
            self.taken[best] |= role
        return best

    cdef int64_t first_ending_from(self, int32_t location, int64_t time) noexcept nogil:
        cdef int64_t first = self.offsets[location], stop = self.offsets[location + 1]
        cdef int64_t low = self.cursor[location], high = low, step = 1, middle
        while low > first and self.end[low - 1] >= time:
            high, low, step = low, max(first, low - step), 2 * step
        while high < stop and self.end[high] < time:
            low, high, step = high + 1, min(stop, high + step), 2 * step
        while low < high:
            middle = (low + high) // 2
            if self.end[middle] < time:
                low = middle + 1
            else:
                high = middle
        self.cursor[location] = low
        return low


def parts_outside(intervals, calls):
    """The row, begin and end of each part that lies in no call; None if no call overlaps a row."""
    cdef const int32_t[::1] location = intervals.location, call_location = calls.location
    cdef const int64_t[::1] begin = intervals.begin, end = intervals.end
    cdef const int64_t[::1] call_begin = calls.begin, call_end = calls.end
    cdef Py_ssize_t row, call = 0, count = call_location.shape[0], earlier
    cdef vector[int64_t] parts
    cdef int64_t start
    cdef bint overlapped = False, touched
    with nogil:
        for row in range(location.shape[0]):
            start, touched = begin[row], False
            while call < count and call_location[call] < location[row]:
                call += 1
            while call < count and call_location[call] == location[row]:
                if call_begin[call] >= end[row]:
                    break
                if call_end[call] > start:
                    if not overlapped:
                        for earlier in range(row):
                            add_part(parts, earlier, begin[earlier], end[earlier])
                    overlapped = touched = True
                    if call_begin[call] > start:
                        add_part(parts, row, start, call_begin[call])
                    start = call_end[call]
                    if start > end[row]:
                        break
                call += 1
            if overlapped and (start < end[row] or not touched):
                add_part(parts, row, start, end[row])
    return as_columns(parts) if overlapped else None


cdef inline int add_part(
    vector[int64_t]& parts, int64_t row, int64_t begin, int64_t end
) except -1 nogil:
    parts.push_back(row)
    parts.push_back(begin)
    parts.push_back(end)
    return 0


cdef object as_columns(vector[int64_t]& values):
    if values.empty():
        return np.zeros((3, 0), np.int64)
    return np.asarray(<int64_t[:values.size()]> values.data()).reshape(-1, 3).T.copy()


def sites_of_next_calls(bursts, calls):
    cdef const int32_t[::1] location = bursts.location, call_location = calls.location
    cdef const int64_t[::1] end = bursts.end, call_begin = calls.begin
    cdef const int32_t[::1] call_site = calls.site
    result = np.full(len(bursts), NONE, np.int32)
    cdef int32_t[::1] site = result
    cdef Py_ssize_t row, call = 0, count = call_location.shape[0]
    with nogil:
        for row in range(location.shape[0]):
            while call < count and (
                call_location[call] < location[row]
                or call_location[call] == location[row] and call_begin[call] < end[row]
            ):
                call += 1
            if call < count and call_location[call] == location[row]:
                site[row] = call_site[call]
    return result


def nest(events, vector[int64_t] kinds, const int64_t[::1] last_times):
    """The columns of the regions that events of these types mark, and each name's type and value.

    A zero closes the newest region of its type and whatever is open inside it, so they nest.
    """
    cdef const int32_t[::1] location = events.location
    cdef const int64_t[::1] time = events.time, kind = events.type, value = events.value
    cdef Py_ssize_t row, found = 0, family, families = kinds.size()
    for row in range(location.shape[0]):
        found += value[row] != 0 and place_of(kinds, kind[row]) < families
    layout = {"location": "i4", "begin": "i8", "end": "i8", "name": "i4", "depth": "i4"}
    columns = {column: np.empty(found, dtype) for column, dtype in layout.items()}
    cdef int32_t[::1] own = columns["location"], name = columns["name"], depth = columns["depth"]
    cdef int64_t[::1] begin = columns["begin"], end = columns["end"]
    cdef ordered_map[Mark, int32_t] names
    cdef vector[Mark] marks
    cdef vector[pair[Py_ssize_t, Py_ssize_t]] opened  # family and region
    cdef vector[Py_ssize_t] open_of_family
    cdef Mark mark
    found = 0
    with nogil:
        for row in range(location.shape[0]):
            if not row or location[row] != location[row - 1]:
                opened.clear()
                open_of_family.assign(families, 0)
            family = place_of(kinds, kind[row])
            if family < families and value[row]:
                mark = Mark(kind[row], value[row])
                if not names.count(mark):
                    names[mark] = marks.size()
                    marks.push_back(mark)
                own[found], name[found], depth[found] = location[row], names[mark], opened.size()
                begin[found], end[found] = time[row], last_times[location[row]]
                opened.push_back(pair[Py_ssize_t, Py_ssize_t](family, found))
                open_of_family[family] += 1
                found += 1
            elif family < families and open_of_family[family]:
                while True:
                    end[opened.back().second] = time[row]
                    open_of_family[opened.back().first] -= 1
                    if opened.back().first == family:
                        break
                    opened.pop_back()
                opened.pop_back()
    return columns, marks


cdef inline Py_ssize_t place_of(vector[int64_t]& kinds, int64_t kind) noexcept nogil:
    cdef size_t at = 0
    while at < kinds.size() and kinds[at] != kind:
        at += 1
    return at
