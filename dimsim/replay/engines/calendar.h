// The event queue. Events at one time fire by phase, then by their order (see moments.py).
#pragma once
#include <cstdint>
#include <cstring>
#include <vector>

struct Event {
    double time;
    uint64_t rank;  // the phase, above the order
    int32_t subject;
    int phase() const { return int(rank >> 60); }

    // Times are never negative, so their bits sort as they do, and one comparison needs no branch.
    unsigned __int128 key() const {
        uint64_t bits;
        std::memcpy(&bits, &time, sizeof bits);
        return (unsigned __int128)bits << 64 | rank;
    }
};

// A binary heap. Unlike the standard one it sifts without branches, which no CPU could predict.
class Calendar {
    std::vector<Event> heap;

    void rise(size_t hole, const Event &event) {
        for (; hole && event.key() < heap[(hole - 1) / 2].key(); hole = (hole - 1) / 2)
            heap[hole] = heap[(hole - 1) / 2];
        heap[hole] = event;
    }

  public:
    bool empty() const { return heap.empty(); }
    Event top() const { return heap[0]; }

    void add(double time, int phase, int64_t order, int32_t subject) {
        Event event{time, uint64_t(phase) << 60 | uint64_t(order), subject};
        heap.push_back(event);
        rise(heap.size() - 1, event);
    }

    void pop() {
        size_t hole = 0, size = heap.size() - 1;
        for (size_t child; (child = 2 * hole + 1) < size; hole = child) {
            child += heap[child + 1].key() < heap[child].key();
            heap[hole] = heap[child];
        }
        if (hole < size) rise(hole, Event(heap[size]));
        heap.pop_back();
    }
};
