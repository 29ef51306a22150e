// The arithmetic of one operation, over all the machines of a batch at once.
#pragma once

// One copy per vector width, chosen when the module loads.
#if defined(__x86_64__) && defined(__GLIBC__) && !defined(__SANITIZE_ADDRESS__)
#define ANY_WIDTH __attribute__((target_clones("avx512f", "avx2", "default")))
#else
#define ANY_WIDTH
#endif
#define EACH_LANE for (long lane = 0; lane < lanes; ++lane)

typedef double *__restrict Row;
typedef const double *__restrict ConstRow;

// A cost class is two rows: fixed, then rate.
#define COST(of, amount) (of[lane] + (amount) * of[lanes + lane])
#define LATER(a, b) ((a) > (b) ? (a) : (b))

ANY_WIDTH static void occupy(long lanes, Row clock, ConstRow cost, double amount) {
    EACH_LANE clock[lane] += COST(cost, amount);
}

ANY_WIDTH static void catch_up(long lanes, Row clock, ConstRow time) {
    EACH_LANE clock[lane] = LATER(time[lane], clock[lane]);
}

ANY_WIDTH static void occupy_and_catch_up(long lanes, Row clock, ConstRow cost, double amount,
                                          ConstRow time) {
    EACH_LANE {
        double ready = clock[lane] + COST(cost, amount);
        clock[lane] = LATER(time[lane], ready);
    }
}

// A transfer that is not gated: the most common operation, in one pass.
ANY_WIDTH static void occupy_and_send(long lanes, Row clock, ConstRow cost, double amount,
                                      Row arrived, ConstRow wire, double bytes, ConstRow flight) {
    EACH_LANE {
        clock[lane] += COST(cost, amount);
        arrived[lane] = clock[lane] + COST(wire, bytes) + flight[lane];
    }
}

ANY_WIDTH static void shake_hands(long lanes, Row start, ConstRow posted, ConstRow leg) {
    EACH_LANE {
        double asked = start[lane] + leg[lane];
        start[lane] = LATER(posted[lane], asked) + leg[lane];
    }
}

// `sent` holds the start on entry.
ANY_WIDTH static void transfer(long lanes, Row sent, Row arrived, ConstRow wire, double bytes,
                               ConstRow flight) {
    EACH_LANE {
        sent[lane] += COST(wire, bytes);
        arrived[lane] = sent[lane] + flight[lane];
    }
}

// The last to arrive sets the price; on a tie, the highest rank.
ANY_WIDTH static void take_lead(long lanes, Row latest, Row lead, Row price, ConstRow clock,
                                double rank, ConstRow own_price) {
    EACH_LANE {
        bool leads = (clock[lane] > latest[lane]) |
                     ((clock[lane] == latest[lane]) & (rank > lead[lane]));
        latest[lane] = leads ? clock[lane] : latest[lane];
        lead[lane] = leads ? rank : lead[lane];
        price[lane] = leads ? own_price[lane] : price[lane];
    }
}

ANY_WIDTH static void add(long lanes, Row time, ConstRow more) {
    EACH_LANE time[lane] += more[lane];
}
