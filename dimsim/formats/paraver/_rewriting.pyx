"""What cutting and filtering a .prv as a stream share: printing the records that stay."""

from dimsim.formats._printing cimport print_number
from dimsim.formats.paraver._records cimport *

from dimsim.formats.paraver import codes

cdef vector[int64_t] REGION_TYPES = codes.REGION_TYPES

cdef enum:
    LONGEST_FIELD = 21


cdef bint is_region(int64_t kind) noexcept nogil:
    cdef size_t at
    for at in range(REGION_TYPES.size()):
        if REGION_TYPES[at] == kind:
            return True
    return False


cdef class Rewriter(RecordParser):
    """Prints records. `names` has cpu, application, task and thread by location; task 0 goes."""

    def __init__(self, header, path, names):
        super().__init__(header, path)
        self.names = names

    def take_text(self):
        text = self.text.data()[: self.used] if self.used else b""
        self.used = 0
        return text

    def finish(self):
        pass

    cdef int put(self, const int64_t* field, size_t count, char ending=c':') except -1 nogil:
        cdef size_t at
        if self.used + LONGEST_FIELD * count > self.text.size():
            self.text.resize(2 * (self.used + LONGEST_FIELD * count))
        cdef char* out = self.text.data() + self.used
        for at in range(count):
            out = print_number(out, field[at])
            out[0] = ending if at + 1 == count else c':'
            out += 1
        self.used = out - self.text.data()
        return 0

    cdef int put_record(
        self, int64_t kind, int32_t location, int64_t time, const int64_t* rest, size_t count
    ) except -1 nogil:
        self.put(&kind, 1)
        self.put(&self.names[location, 0], 4)
        self.put(&time, 1)
        return self.put(rest, count, c'\n')

    cdef int put_pairs(
        self, int32_t location, int64_t time, vector[int64_t]& pairs
    ) except -1 nogil:
        if pairs.size():
            self.put_record(EVENT, location, time, pairs.data(), pairs.size())
            pairs.clear()
        return 0

    cdef int put_message(self, int32_t sender, int32_t receiver, int64_t* field) except -1 nogil:
        self.put_pairs(sender, field[PHYSICAL_SEND], self.details)
        self.put(field, 1)
        self.put(&self.names[sender, 0], 4)
        self.put(field + TIME, 2)
        self.put(&self.names[receiver, 0], 4)
        return self.put(field + LOGICAL_RECEIVE, 4, c'\n')

    cdef bint holds_details(self, int64_t* field, size_t count) except -1 nogil:
        """Keeps a message's details until its own record tells whether it stays."""
        if field[KIND] != EVENT or meaning(&self.codes, field[FIRST_PAIR], 0) != MESSAGE_DETAIL:
            return False
        self.details.assign(field + FIRST_PAIR, field + count)
        return True
