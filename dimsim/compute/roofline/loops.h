// Loops that saturate one core, compiled once for each instruction set, to be chosen at run time.
#pragma once

#include <cstddef>
#include <vector>

#if defined(__x86_64__)
#include <immintrin.h>
#define IN_REGISTER(value) asm volatile("" : "+x"(value))
#elif defined(__aarch64__)
#include <arm_neon.h>
#define IN_REGISTER(value) asm volatile("" : "+w"(value))
#else
#define IN_REGISTER(value) asm volatile("" : "+g"(value))
#endif

namespace roofline {

// Enough to cover the latency of every pipe, and few enough for sixteen registers.
constexpr int CHAINS = 12;
constexpr int VECTORS_PER_STEP = 8;

using Arithmetic = double (*)(long rounds);                    // returns its operations
using Sweep = double (*)(void* data, size_t bytes, long laps);  // returns the bytes moved

struct InstructionSet {
    const char* name;
    Arithmetic fused64, fused32, plain64, plain32;  // the fused ones may be null
    Sweep read, update;
};

#define UNROLLED _Pragma("GCC unroll 16")

// IN_REGISTER keeps the compiler from dropping, merging or vectorising the work.
#define ARITHMETIC(target, name, Vector, Number, operations, step)          \
    target static double name(long rounds) {                                \
        Vector one = Vector{} + Number(1), zero = Vector{}, chain[CHAINS];  \
        IN_REGISTER(one);                                                   \
        IN_REGISTER(zero);                                                  \
        UNROLLED for (int c = 0; c < CHAINS; c++) chain[c] = one;           \
        for (long round = 0; round < rounds; round++)                       \
            UNROLLED for (int c = 0; c < CHAINS; c++) {                     \
                Vector x = chain[c];                                        \
                x = step;                                                   \
                IN_REGISTER(x);                                             \
                chain[c] = x;                                               \
            }                                                               \
        return double(rounds) * CHAINS * operations * (sizeof(Vector) / sizeof(Number)); \
    }

#define PLAIN(target, name, Vector, Number) \
    ARITHMETIC(target, name, Vector, Number, 1, c % 2 ? x * one : x + zero)

#define FUSED(target, name, Vector, Number, fma) \
    ARITHMETIC(target, name, Vector, Number, 2, fma(x, one, zero))

#define SWEEP(target, name, Vector, accesses, store)                        \
    target static double name(void* data, size_t bytes, long laps) {        \
        size_t count = bytes / sizeof(Vector) / VECTORS_PER_STEP * VECTORS_PER_STEP; \
        volatile Vector* first = static_cast<Vector*>(data);                \
        for (long lap = 0; lap < laps; lap++)                               \
            for (volatile Vector* at = first; at < first + count; at += VECTORS_PER_STEP) \
                UNROLLED for (int v = 0; v < VECTORS_PER_STEP; v++) {       \
                    Vector x = at[v];                                       \
                    IN_REGISTER(x);                                         \
                    store;                                                  \
                }                                                           \
        return double(laps) * count * sizeof(Vector) * accesses;            \
    }

#define LOOPS(target, set, bytes)                                           \
    typedef double set##_doubles __attribute__((vector_size(bytes)));       \
    typedef float set##_floats __attribute__((vector_size(bytes)));         \
    PLAIN(target, set##_plain64, set##_doubles, double)                     \
    PLAIN(target, set##_plain32, set##_floats, float)                       \
    SWEEP(target, set##_read, set##_doubles, 1, )                           \
    SWEEP(target, set##_update, set##_doubles, 2, at[v] = x)

#define FUSED_LOOPS(target, set, fma64, fma32)                              \
    FUSED(target, set##_fused64, set##_doubles, double, fma64)              \
    FUSED(target, set##_fused32, set##_floats, float, fma32)

#define WITH_FMA(name, set) \
    {name, set##_fused64, set##_fused32, set##_plain64, set##_plain32, set##_read, set##_update}
#define WITHOUT_FMA(name, set) \
    {name, nullptr, nullptr, set##_plain64, set##_plain32, set##_read, set##_update}

PLAIN(, scalar_plain64, double, double)
LOOPS(, narrow, 16)

#if defined(__x86_64__)
LOOPS(__attribute__((target("avx"))), avx, 32)
FUSED_LOOPS(__attribute__((target("avx,fma"))), avx, _mm256_fmadd_pd, _mm256_fmadd_ps)
LOOPS(__attribute__((target("avx512f"))), avx512, 64)
FUSED_LOOPS(__attribute__((target("avx512f"))), avx512, _mm512_fmadd_pd, _mm512_fmadd_ps)
#elif defined(__aarch64__)
FUSED_LOOPS(, narrow, vfmaq_f64, vfmaq_f32)
#endif

// Those that this processor runs, the widest first.
inline std::vector<InstructionSet> instruction_sets() {
    std::vector<InstructionSet> sets;
#if defined(__x86_64__)
    if (__builtin_cpu_supports("avx512f")) sets.push_back(WITH_FMA("AVX-512", avx512));
    if (__builtin_cpu_supports("fma")) sets.push_back(WITH_FMA("AVX", avx));
    else if (__builtin_cpu_supports("avx")) sets.push_back(WITHOUT_FMA("AVX", avx));
    sets.push_back(WITHOUT_FMA("SSE2", narrow));
#elif defined(__aarch64__)
    sets.push_back(WITH_FMA("NEON", narrow));
#else
    sets.push_back(WITHOUT_FMA("128-bit", narrow));
#endif
    return sets;
}

}  // namespace roofline
