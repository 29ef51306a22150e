/* Regions, events, pause and resume for a C or C++ program that `dimsim trace` records.
 * There is nothing to link (but -ldl before glibc 2.34); without the recorder they do nothing. */
#ifndef DIMSIM_TRACE_H
#define DIMSIM_TRACE_H

#include <dlfcn.h>
#include <stdint.h>

/* Without the recorder, regions are NVTX ranges for Nsight's tools, if CUDA's headers are there. */
#if __has_include(<nvtx3/nvToolsExt.h>)
#include <nvtx3/nvToolsExt.h>
#define DIMSIM_ELSE_NVTX(call) if (!found.address) call
#else
#define DIMSIM_ELSE_NVTX(call) (void)0
#endif

/* Looks the recorder's function up once, and calls it if it is there. */
#define DIMSIM_FORWARD(name, parameters, arguments)                                  \
    static void *address;                                                            \
    static int known;                                                                \
    union { void *address; void(*call) parameters; } found;                          \
    if (!__atomic_load_n(&known, __ATOMIC_ACQUIRE)) {                                \
        __atomic_store_n(&address, dlsym(dlopen(0, RTLD_LAZY), name), __ATOMIC_RELAXED); \
        __atomic_store_n(&known, 1, __ATOMIC_RELEASE);                               \
    }                                                                                \
    found.address = __atomic_load_n(&address, __ATOMIC_RELAXED);                     \
    if (found.address) found.call arguments

static inline void dimsim_region_begin(const char *name) {
    DIMSIM_FORWARD("dimsim_trace_region_begin", (const char *), (name));
    DIMSIM_ELSE_NVTX(nvtxRangePushA(name));
}

/* Ends the calling thread's innermost region. */
static inline void dimsim_region_end(void) {
    DIMSIM_FORWARD("dimsim_trace_region_end", (void), ());
    DIMSIM_ELSE_NVTX(nvtxRangePop());
}

static inline void dimsim_event(const char *name, int64_t value) {
    DIMSIM_FORWARD("dimsim_trace_event", (const char *, int64_t), (name, value));
}

static inline void dimsim_pause(void) { DIMSIM_FORWARD("dimsim_trace_pause", (void), ()); }
static inline void dimsim_resume(void) { DIMSIM_FORWARD("dimsim_trace_resume", (void), ()); }

#undef DIMSIM_ELSE_NVTX
#undef DIMSIM_FORWARD
#endif
