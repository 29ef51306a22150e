"""Turns lines of a .prv into checked records. Subclasses say what becomes of them."""

from libc.stdint cimport INT64_MAX
from libc.string cimport memchr, strncmp

from dimsim.errors import InputError
from dimsim.files import limits
from dimsim.formats.paraver import codes

cdef extern from "string.h" nogil:
    void* memmem(const void* text, size_t length, const char* wanted, size_t wanted_length)


cdef inline bint is_plain_comment(const char* at, size_t length) noexcept nogil:
    """Only dimsim's own notes and the cutter's mark say something about the trace."""
    if at[0] != c'#' or strncmp(at, "#dimsim", 7) == 0:
        return False
    return memmem(at, length, ":CUTTER:", 8) == NULL


cdef class RecordParser:
    """Calls `record` or `message` for the first application, with times in nanoseconds."""

    def __init__(self, header, path):
        self.codes = Codes(
            running=codes.RUNNING,
            first_mpi=codes.POINT_TO_POINT,
            last_mpi=codes.MPI_IO,
            bytes_sent=codes.BYTES_SENT,
            bytes_received=codes.BYTES_RECEIVED,
            communicator=codes.COMMUNICATOR,
            collective_turn=codes.COLLECTIVE_TURN,
            completed_after=codes.COMPLETED_AFTER,
            caller=codes.CALLER,
            caller_line=codes.CALLER_LINE,
            sample=codes.SAMPLED_FUNCTION,
            depths=codes.STACK_DEPTHS,
            message_detail=codes.MESSAGE_DETAILS[0],
            message_details=len(codes.MESSAGE_DETAILS),
            presets=codes.PRESET_COUNTERS,
            natives=codes.NATIVE_COUNTERS,
            uncores=codes.UNCORE_COUNTERS,
            counter_range=codes.COUNTER_RANGE,
            counter_set=codes.COUNTER_SET,
            old_counter_set=codes.OLD_COUNTER_SET,
        )
        self.path = path
        self.unit_ns = header.unit_ns
        self.time_limit = INT64_MAX // 2 // self.unit_ns  # so that two times can be added
        self.applications = header.applications
        self.threads = header.threads.tolist()
        self.second_thread = header.second_thread_locations().tolist()
        self.text_lines = []

    @property
    def record_counts(self):
        return {
            "state": self.counts[STATE],
            "event": self.counts[EVENT],
            "communication": self.counts[MESSAGE],
        }

    def feed(self, bytes chunk):
        """Takes whole lines."""
        cdef const char* start = chunk
        cdef const char* end = start + len(chunk)
        cdef const char* at = start
        cdef const char* following
        if not chunk.endswith(b"\n"):
            raise ValueError("a chunk must end with a newline")
        with nogil:
            while at < end:
                self.line += 1
                while at[0] == c' ' or at[0] == c'\t':
                    at += 1
                following = self.fields.split(at, end)
                if following != NULL:
                    self.dispatch()
                else:
                    following = <const char*> memchr(at, c'\n', end - at) + 1
                    if at[0] != c'\n' and not is_plain_comment(at, following - at):
                        with gil:
                            self.not_a_record(chunk[at - start : following - start - 1])
                at = following

    def not_a_record(self, bytes text):
        if text.startswith((b"#", b"c:", b"i:")):
            self.text_lines.append((self.line, text))
            if len(self.text_lines) > limits.MAX_COMMUNICATORS:
                cause = f"more communicators than the limit of {limits.MAX_COMMUNICATORS:,}"
                raise InputError(cause, self.path, self.line)
            return
        found = text.split(b":", self.fields.count + 1)[self.fields.count]
        shown = found[:30].decode(errors="replace")
        cause = f"field {self.fields.count + 1} should be a 64-bit whole number, but is {shown!r}"
        raise InputError(cause, self.path, self.line)

    cdef int dispatch(self) except -1 nogil:
        cdef int64_t* field = self.fields.values.data()
        cdef size_t count = self.fields.count
        cdef int64_t kind = field[KIND]
        if kind == EVENT:
            if count < 8 or count % 2:
                self.refuse("an event record needs 6 fields and then pairs of type and value")
        elif kind == STATE:
            if count != 8:
                self.refuse("a state record needs 8 fields")
            self.to_ns(field + STATE_END)
        elif kind == MESSAGE:
            if count != 15:
                self.refuse("a communication record needs 15 fields")
            if field[MESSAGE_BYTES] < 0:
                self.refuse("the size of the message is negative")
            self.to_ns(field + PHYSICAL_SEND)
            self.to_ns(field + LOGICAL_RECEIVE)
            self.to_ns(field + PHYSICAL_RECEIVE)
        elif kind != OLD_COLLECTIVE:
            self.refuse("a record starts with 1 (state), 2 (event), 3 (communication) or 4")
        elif count < 11:
            self.refuse("a record of type 4 needs 11 fields")
        self.to_ns(field + TIME)

        cdef int32_t location = self.location_at(field + APPLICATION)
        cdef int32_t receiver = self.location_at(field + RECEIVER) if kind == MESSAGE else 0
        self.counts[kind] += 1
        if kind != MESSAGE:
            self.latest_time_seen = max(
                self.latest_time_seen, field[TIME], field[STATE_END] if kind == STATE else 0
            )
        if location < 0 or receiver < 0:
            self.messages_left_out += kind == MESSAGE
            return self.left_out(field, count)
        if kind == MESSAGE:
            return self.message(location, receiver, field)
        return self.record(location, field, count)

    cdef int32_t location_at(self, const int64_t* name) except -2 nogil:
        """From the numbers of application, task and thread; -1 in another application."""
        if name[0] != 1:
            if not 1 < name[0] <= self.applications:
                self.refuse("the record names an application that the header does not list")
            return -1
        if not 0 < name[1] <= <int64_t> self.threads.size():
            self.refuse("the record names a task that the header does not list")
        cdef int32_t rank = name[1] - 1
        if name[2] == 1:
            return rank
        if not 1 < name[2] <= self.threads[rank]:
            self.refuse("the record names a thread that the header does not list")
        return self.second_thread[rank] + name[2] - 2

    cdef int to_ns(self, int64_t* time) except -1 nogil:
        if not 0 <= time[0] <= self.time_limit:
            self.refuse("a time is negative, or beyond the limit of 2^62 ns")
        time[0] *= self.unit_ns
        return 0

    cdef int refuse(self, const char* cause) except -1 nogil:
        with gil:
            raise InputError(cause.decode(), self.path, self.line)

    cdef int record(self, int32_t location, int64_t* field, size_t count) except -1 nogil:
        return 0

    cdef int message(self, int32_t sender, int32_t receiver, int64_t* field) except -1 nogil:
        return 0

    cdef int left_out(self, int64_t* field, size_t count) except -1 nogil:
        return 0
