"""Keeps max-min fair rates up to date, working only on the streams that a change reaches.

Rates are max-min fair exactly when each stream has a full link on which nobody is faster. So the
changed streams are solved with the others held still, and any other stream that has then lost
its reason joins them, until none has.
"""

from libc.math cimport INFINITY

cimport cython

cdef enum:
    CAREFUL_ROUNDS = 6  # after these, a change is taken to spread far

cdef double TOLERANCE = 1e-13


@cython.final
cdef class MaxMin:
    def __init__(self, const double[::1] capacity):
        cdef Py_ssize_t index
        self.links.resize(capacity.shape[0])
        for index in range(capacity.shape[0]):
            self.links[index].capacity, self.links[index].is_touched = capacity[index], False

    cdef int add_flows(self, int32_t index, int32_t flows) except -1 nogil:
        """A stream is on its links while it has flows."""
        cdef Stream* stream = &self.streams[index]
        cdef vector[int32_t]* sharers
        cdef int32_t link
        cdef size_t at
        for link in stream.links:
            sharers = &self.links[link].streams
            if stream.flows == 0:
                sharers.push_back(index)
            elif stream.flows + flows == 0:
                at = 0
                while sharers[0][at] != index:
                    at += 1
                sharers[0][at] = sharers.back()
                sharers.pop_back()
        stream.flows += flows
        return self.open(index)

    cdef int open(self, int32_t index) except -1 nogil:
        cdef Stream* stream = &self.streams[index]
        cdef int32_t link
        if stream.is_open:
            return 0
        stream.is_open = True
        self.opened.push_back(index)
        for link in stream.links:
            if not self.links[link].is_touched:
                self.links[link].is_touched = True
                self.touched.push_back(link)
        return 0

    cdef int solve(self) except -1 nogil:
        """Sets `new_rate` for the streams in `opened`; the others keep their rate."""
        cdef size_t at, changed = self.touched.size()
        cdef int32_t other, rounds = 0
        for at in range(changed):  # those limited by a changed link will change too
            for other in self.links[self.touched[at]].streams:
                if self.streams[other].bottleneck == self.touched[at]:
                    self.open(other)
        self.fill()
        while self.open_wronged(rounds >= CAREFUL_ROUNDS):
            rounds += 1
            self.fill()
        return 0

    cdef void close(self) noexcept nogil:
        cdef int32_t index
        for index in self.opened:
            self.streams[index].is_open = False
        for index in self.touched:
            self.links[index].is_touched = False
        self.opened.clear()
        self.touched.clear()

    cdef int fill(self) except -1 nogil:
        """Raises the open streams together, and freezes those of each link as it fills."""
        cdef int32_t index, other
        cdef Link* link
        cdef Stream* stream
        cdef double level
        for index in self.opened:
            self.streams[index].is_frozen = False
        for index in self.touched:
            link = &self.links[index]
            link.room, link.unfrozen, link.level, link.fastest = link.capacity, 0, INFINITY, 0
            for other in link.streams:
                stream = &self.streams[other]
                if stream.is_open:
                    link.unfrozen += stream.flows
                else:
                    link.room -= stream.flows * stream.rate
            self.work += link.streams.size()
            if link.unfrozen and link.room < link.unfrozen:
                self.fullest.push(pair[double, int32_t](-link.room / link.unfrozen, index))
        while not self.fullest.empty():
            level, index = -self.fullest.top().first, self.fullest.top().second
            self.fullest.pop()
            link = &self.links[index]
            if not link.unfrozen or link.room >= link.unfrozen:
                continue
            if link.room / link.unfrozen > level:  # others froze lower and left it more room
                self.fullest.push(pair[double, int32_t](-link.room / link.unfrozen, index))
                continue
            link.level = level
            for other in link.streams:
                stream = &self.streams[other]
                if stream.is_open and not stream.is_frozen:
                    self.freeze(stream, level, index)
        for index in self.opened:
            if not self.streams[index].is_frozen and self.streams[index].flows:
                self.freeze(&self.streams[index], 1, -1)
        return 0

    cdef void freeze(self, Stream* stream, double level, int32_t bottleneck) noexcept nogil:
        cdef int32_t index
        cdef Link* link
        stream.is_frozen, stream.new_rate, stream.bottleneck = True, level, bottleneck
        for index in stream.links:
            link = &self.links[index]
            link.room -= stream.flows * level
            link.unfrozen -= stream.flows
            link.fastest = max(link.fastest, level)

    cdef int open_wronged(self, bint generously) except -1 nogil:
        """Opens the held streams that are too fast for a link, or are no longer limited by theirs."""
        cdef size_t at, before = self.opened.size(), links = self.touched.size()
        cdef int32_t other
        cdef Link* link
        cdef Stream* stream
        for at in range(links):
            link = &self.links[self.touched[at]]
            for other in link.streams:
                stream = &self.streams[other]
                if stream.is_open:
                    continue
                if stream.rate > link.level * (1 + TOLERANCE) or (
                    stream.bottleneck == self.touched[at]
                    and (
                        link.room > link.capacity * TOLERANCE
                        or link.fastest > stream.rate * (1 + TOLERANCE)
                    )
                ):
                    self.open(other)
        if self.opened.size() == before:
            return 0
        at = 0
        while generously and at < self.touched.size() and self.opened.size() < 2 * before:
            for other in self.links[self.touched[at]].streams:
                self.open(other)
            at += 1
        return 1
