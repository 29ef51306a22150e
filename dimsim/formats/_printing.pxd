from libc.stdint cimport int64_t


cdef extern from "<charconv>" nogil:
    """
    static char* print_number(char* at, int64_t value) {
        return std::to_chars(at, at + 20, value).ptr;
    }
    """
    char* print_number(char* at, int64_t value)
