// The event queue. Events at one time fire by phase, then by their place in the plan.
#pragma once
#include <cstdint>
#include <queue>

struct Event {
    double time;
    uint64_t rank;  // the phase, above the order
    int32_t subject;
    int phase() const { return int(rank >> 60); }
    bool operator<(const Event &other) const {
        return time > other.time || (time == other.time && rank > other.rank);
    }
};

struct Calendar : std::priority_queue<Event> {
    void add(double time, int phase, int64_t order, int32_t subject) {
        push(Event{time, uint64_t(phase) << 60 | uint64_t(order), subject});
    }
};
