// What one core can do at best: additions a second in registers, and bytes a second read from
// buffers of the given sizes. Prints one number a line.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#if defined(__AVX512F__)
#define VECTOR_BYTES 64
#elif defined(__AVX__)
#define VECTOR_BYTES 32
#else
#define VECTOR_BYTES 16
#endif
typedef double Vector __attribute__((vector_size(VECTOR_BYTES)));

#define CHAINS 8  // independent sums, to hide an addition's latency
#define EACH_CHAIN _Pragma("GCC unroll 8") for (int chain = 0; chain < CHAINS; ++chain)
#define TRIES 5

static volatile double sink;

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return time.tv_sec + 1e-9 * time.tv_nsec;
}

// Vectors added a second: from the buffer, or without one from a register.
static double rate(const Vector *buffer, long vectors) {
    const long passes = 40000000 / vectors + 1;
    const Vector step = (Vector){0} + sink;
    double best = 0;
    for (int try = 0; try < TRIES; ++try) {
        Vector sums[CHAINS];
        EACH_CHAIN sums[chain] = step + chain;
        const double start = now();
        for (long pass = 0; pass < passes; ++pass)
            if (buffer)
                for (long at = 0; at < vectors; at += CHAINS) EACH_CHAIN sums[chain] += buffer[at + chain];
            else
                for (long at = 0; at < vectors; at += CHAINS) EACH_CHAIN sums[chain] += step;
        const double found = passes * vectors / (now() - start);
        EACH_CHAIN sink = sums[chain][0] + sums[chain][VECTOR_BYTES / 8 - 1];
        best = found > best ? found : best;
    }
    return best;
}

int main(int count, char **arguments) {
    sink = 1;
    printf("%g\n", rate(NULL, 1 << 20) * VECTOR_BYTES / 8);
    for (int index = 1; index < count; ++index) {
        const long bytes = atol(arguments[index]) / 4096 * 4096 + 4096;
        Vector *buffer = aligned_alloc(4096, bytes);
        memset(buffer, 0x3f, bytes);
        printf("%g\n", rate(buffer, bytes / VECTOR_BYTES) * VECTOR_BYTES);
        free(buffer);
    }
}
