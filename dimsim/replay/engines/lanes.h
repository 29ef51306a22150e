// The arithmetic of a replay without contention, for a block of machines at once.
//
// The order of operations is the same on every machine, so it is found once and written down as
// steps. Each block then plays those steps with its running clock in vector registers.
#pragma once
#include <cstdint>
#include <cstring>

enum StepKind : uint8_t {
    SWITCH_TO,  // another process, whose clock is at `row`
    OCCUPY,     // nothing but the cost
    CATCH_UP,   // to the time at `row`
    NOTE,       // the clock, at `row`
    SEND_NOW,   // a transfer that is not gated, whose arrival goes to `row`
    START,      // a gated transfer, once both ends have noted their times
    JOIN_FIRST,
    JOIN_ALIKE,  // a member whose price is the same as the others'
    JOIN_RIVAL,
    JOIN_END,
    RECORD,  // the first lane's clock, as the end of operation `row`
};

// Which of a cost class's coefficients are other than 0 on some machine. Adding 0 changes no bit.
enum Terms : uint8_t { FIXED = 1, RATE = 2, BOTH = 3 };

// A step first occupies the CPU at its `cost`, then acts on the rows of a block's state.
struct Step {
    double amount;
    double bytes;  // in a join, the member's rank
    int32_t cost, row, tariff;  // a join's tariff is its cost class
    uint8_t kind, terms;
    bool pure_wire;  // the transfer takes bytes x rate, and nothing else
};

struct Block {
    double *state;               // rows of times: the clocks, then three for each slot
    const double *coefficients;  // two rows a cost class: fixed, then rate
    double *operation_ends;
    int32_t running;  // the process whose turn it is at the first step
};

#define EACH_VECTOR _Pragma("GCC unroll 16") for (int v = 0; v < VECTORS; ++v)
#define COST(of, amount) (of[v] + (amount) * of[VECTORS + v])
#define LATER(a, b) ((a) > (b) ? (a) : (b))

template <int LANES> struct Register {
    typedef double Vector __attribute__((vector_size(8 * LANES), may_alias));
};
template <> struct Register<1> {
    typedef double Vector;
};

// A row is VECTORS vectors of LANES machines each.
template <int LANES, int VECTORS>
static inline __attribute__((always_inline)) void play(const Step *step, const Step *end,
                                                       const Block block) {
    typedef typename Register<LANES>::Vector Vector;
    enum { WIRE = 0, FLIGHT = 2 * VECTORS, HANDSHAKE = 4 * VECTORS };  // plan.Tariff
    Vector *const state = (Vector *)block.state;
    const Vector *const costs = (const Vector *)block.coefficients;
    Vector *home = state + (int64_t)block.running * VECTORS;
    Vector clock[VECTORS];
    EACH_VECTOR clock[v] = home[v];

    for (; step != end; ++step) {
        if (step->terms) {
            const Vector *cost = costs + (int64_t)step->cost * 2 * VECTORS;
            const double amount = step->amount;
            if (step->terms == FIXED)
                EACH_VECTOR clock[v] += cost[v];
            else if (step->terms == RATE)
                EACH_VECTOR clock[v] += amount * cost[VECTORS + v];
            else
                EACH_VECTOR clock[v] += COST(cost, amount);
        }
        Vector *const row = state + (int64_t)step->row * VECTORS;
        Vector *const posted = row, *const sent = row + VECTORS, *const arrived = sent + VECTORS;
        // A join has no use for its first two rows, so they hold its lead and its price.
        Vector *const lead = posted, *const price = sent;
        const Vector *const tariff = costs + (int64_t)step->tariff * 2 * VECTORS;
        const double bytes = step->bytes, rank = bytes;
        switch (step->kind) {
        case SWITCH_TO:
            EACH_VECTOR home[v] = clock[v];
            home = row;
            EACH_VECTOR clock[v] = home[v];
            break;
        case CATCH_UP:
            EACH_VECTOR clock[v] = LATER(row[v], clock[v]);
            break;
        case NOTE:
            EACH_VECTOR row[v] = clock[v];
            break;
        case SEND_NOW:
            if (step->pure_wire)
                EACH_VECTOR row[v] = clock[v] + bytes * tariff[WIRE + VECTORS + v];
            else
                EACH_VECTOR row[v] = clock[v] + COST((tariff + WIRE), bytes) + tariff[FLIGHT + v];
            break;
        case START:
            EACH_VECTOR {
                const Vector leg = tariff[HANDSHAKE + v], asked = sent[v] + leg;
                const Vector left = LATER(posted[v], asked) + leg + COST((tariff + WIRE), bytes);
                sent[v] = left;
                arrived[v] = left + tariff[FLIGHT + v];
            }
            break;
        case JOIN_FIRST:
            EACH_VECTOR {
                arrived[v] = clock[v];
                price[v] = tariff[v];
                lead[v] = Vector{} + rank;
            }
            break;
        case JOIN_ALIKE:
            EACH_VECTOR arrived[v] = LATER(clock[v], arrived[v]);
            break;
        case JOIN_RIVAL:  // the last to arrive sets the price; on a tie, the highest rank
            EACH_VECTOR {
                // One comparison a choice: GCC turns combined vector masks into scalar code.
                const Vector latest = arrived[v], none = Vector{} - 1;
                const Vector challenger = clock[v] >= latest ? Vector{} + rank : none;
                const Vector holder = latest >= clock[v] ? lead[v] : none;
                price[v] = challenger > holder ? tariff[v] : price[v];
                lead[v] = LATER(challenger, holder);
                arrived[v] = LATER(clock[v], latest);
            }
            break;
        case JOIN_END:
            EACH_VECTOR arrived[v] += price[v];
            break;
        case RECORD: {
            const Vector first = clock[0];
            std::memcpy(block.operation_ends + step->row, &first, sizeof(double));
            break;
        }
        }
    }
    EACH_VECTOR home[v] = clock[v];
}

// A block is one machine, NARROW machines, or as many as WIDE_VECTORS registers hold.
enum { NARROW = 8, WIDE_VECTORS = 8 };

#define PLAYER(name, LANES)                                                               \
    static void name(int width, const Step *steps, const Step *end, const Block &block) { \
        if (width == NARROW)                                                              \
            play<LANES, NARROW / LANES>(steps, end, block);                               \
        else                                                                              \
            play<LANES, WIDE_VECTORS>(steps, end, block);                                 \
    }

PLAYER(play_anywhere, 2)
#ifdef __x86_64__
__attribute__((target("avx2"))) PLAYER(play_avx2, 4)
__attribute__((target("avx512f"))) PLAYER(play_avx512, 8)
#endif

// How many lanes this processor's widest vectors hold.
static int widest_vector() {
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx512f")) return 8;
    if (__builtin_cpu_supports("avx2")) return 4;
#endif
    return 2;
}

// Rows must start on a cache line.
static void play_block(int vector, int width, const Step *steps, const Step *end,
                       const Block &block) {
    if (width == 1) return play<1, 1>(steps, end, block);
#ifdef __x86_64__
    if (vector == 8) return play_avx512(width, steps, end, block);
    if (vector == 4) return play_avx2(width, steps, end, block);
#endif
    play_anywhere(width, steps, end, block);
}
