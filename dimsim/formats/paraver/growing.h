// A column of numbers that grows to gigabytes without being copied or leaving holes in the heap.
#pragma once

#include <cstdlib>
#include <cstring>
#include <new>
#include <utility>

#ifdef __linux__
#include <sys/mman.h>
#endif
#ifdef __GLIBC__
#include <malloc.h>
#endif

template <typename T>
class Growing {
public:
    Growing() = default;
    Growing(Growing&& other) noexcept
        : values(std::exchange(other.values, nullptr)),
          count(std::exchange(other.count, 0)),
          room(std::exchange(other.room, 0)) {}
    ~Growing() { release(); }

    size_t size() const { return count; }
    T& operator[](size_t row) {
#ifdef __SANITIZE_ADDRESS__  // it knows nothing of the bounds within mapped memory
        if (row >= count) std::abort();
#endif
        return values[row];
    }

    void push_back(T value) {
        if (__builtin_expect(count == room, 0)) grow();
        values[count++] = value;
    }

    void fill_to(size_t rows, T value) {
        while (count < rows) push_back(value);
    }

    void release() {
        if (values) give_back(values, room * sizeof(T));
        values = nullptr;
        count = room = 0;
    }

private:
    static constexpr size_t FIRST_BYTES = 1 << 16;
    T* values = nullptr;
    size_t count = 0, room = 0;

    __attribute__((noinline)) void grow() {
        const size_t bytes = room * sizeof(T), wanted = room ? 2 * bytes : FIRST_BYTES;
        void* moved = enlarged(values, bytes, wanted);
        if (!moved) throw std::bad_alloc();
        values = static_cast<T*>(moved);
        room = wanted / sizeof(T);
    }

#ifdef __linux__
    // Page faults would otherwise take as long as the parsing.
    static constexpr size_t HUGE_PAGES_FROM = 8 << 20;

    static void* enlarged(void* old, size_t bytes, size_t wanted) {
        void* moved = old ? mremap(old, bytes, wanted, MREMAP_MAYMOVE)
                          : mmap(nullptr, wanted, PROT_READ | PROT_WRITE,
                                 MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (moved == MAP_FAILED) return nullptr;
        if (wanted >= HUGE_PAGES_FROM) madvise(moved, wanted, MADV_HUGEPAGE);
        return moved;
    }
    static void give_back(void* start, size_t bytes) { munmap(start, bytes); }
#else
    static void* enlarged(void* old, size_t, size_t wanted) { return std::realloc(old, wanted); }
    static void give_back(void* start, size_t) { std::free(start); }
#endif
};

// glibc keeps freed arrays of up to 32 MB for itself.
inline void trim_heap() {
#ifdef __GLIBC__
    malloc_trim(0);
#endif
}
