// Micro-benchmarks, compiled at run time by NVRTC. Each saturates one unit of the GPU.
// A result is stored under a condition that never holds, so that the work cannot be dropped.

#define KERNEL extern "C" __global__ void
#define UNROLLED _Pragma("unroll")
#define ROLLED _Pragma("unroll 1")

constexpr int CHAINS = 8;  // independent of each other, to cover the pipeline's latency
constexpr int STEPS = 64;  // per chain and round, to dilute the loop's own instructions

__device__ size_t thread_index() { return (size_t)blockIdx.x * blockDim.x + threadIdx.x; }

template <class T, class Step>
__device__ void run_chains(T* out, int rounds, Step step) {
    T chain[CHAINS];
    UNROLLED for (int c = 0; c < CHAINS; c++) chain[c] = T(threadIdx.x + c);
    ROLLED for (int round = 0; round < rounds; round++)
        UNROLLED for (int s = 0; s < STEPS; s++)
            UNROLLED for (int c = 0; c < CHAINS; c++) step(chain[c], chain[c ^ 1]);
    T sum = 0;
    UNROLLED for (int c = 0; c < CHAINS; c++) sum += chain[c];
    if (sum == T(rounds) && rounds < 0) *out = sum;
}

KERNEL fp32_fma(float* out, int rounds) {
    run_chains(out, rounds, [](float& x, float) { x = fmaf(x, x, 0.25f); });
}

KERNEL fp64_fma(double* out, int rounds) {
    run_chains(out, rounds, [](double& x, double) { x = fma(x, x, 0.25); });
}

KERNEL integer_mad(unsigned* out, int rounds) {
    run_chains(out, rounds, [=](unsigned& x, unsigned) { x = x * x + rounds; });
}

KERNEL integer_add(unsigned* out, int rounds) {
    run_chains(out, rounds, [](unsigned& x, unsigned other) { x += other; });
}

KERNEL special_function(float* out, int rounds) {
    run_chains(out, rounds, [](float& x, float) { asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x)); });
}

#if __CUDA_ARCH__ >= 530
KERNEL fp16_fma(unsigned* out, int rounds) {
    run_chains(out, rounds, [](unsigned& x, unsigned) {
        asm("fma.rn.f16x2 %0, %0, %0, %0;" : "+r"(x));
    });
}
#endif

// Half loads and half stores, of 32 bits, free of bank conflicts. Blocks have 256 threads.
KERNEL shared_memory(unsigned* out, int rounds) {
    __shared__ unsigned tile[CHAINS * 256];
    volatile unsigned* mine = tile + threadIdx.x;
    unsigned held[CHAINS] = {};
    ROLLED for (int round = 0; round < rounds; round++)
        UNROLLED for (int s = 0; s < STEPS / 2; s++) {
            UNROLLED for (int c = 0; c < CHAINS; c++) mine[c * 256] = held[c];
            UNROLLED for (int c = 0; c < CHAINS; c++) held[c] = mine[c * 256];
        }
    if (rounds < 0) *out = held[0];
}

// Tensor cores. Each kernel runs CHAINS instructions a round in every warp.

constexpr unsigned SOME_HALVES = 0x2e66b266;  // 0.1 and -0.2: zeros would draw less power

#if __CUDA_ARCH__ >= 750
KERNEL tensor_fp16(float* out, int rounds) {
    float d[CHAINS][4] = {};
    unsigned a = SOME_HALVES + threadIdx.x;
    ROLLED for (int round = 0; round < rounds; round++)
        UNROLLED for (int c = 0; c < CHAINS; c++)
            asm volatile(
#if __CUDA_ARCH__ >= 800
                "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32"
                "{%0,%1,%2,%3}, {%4,%4,%4,%4}, {%4,%4}, {%0,%1,%2,%3};"
#else
                "mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32"
                "{%0,%1,%2,%3}, {%4,%4}, {%4}, {%0,%1,%2,%3};"
                "mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32"
                "{%0,%1,%2,%3}, {%4,%4}, {%4}, {%0,%1,%2,%3};"
#endif
                : "+f"(d[c][0]), "+f"(d[c][1]), "+f"(d[c][2]), "+f"(d[c][3]) : "r"(a));
    UNROLLED for (int c = 0; c < CHAINS; c++) if (rounds < 0) out[c] = d[c][0];
}
#endif

#if __CUDA_ARCH__ >= 800
KERNEL tensor_fp64(double* out, int rounds) {
    double d[CHAINS][4] = {};
    double a = 0.1 + threadIdx.x;
    ROLLED for (int round = 0; round < rounds; round++)
        UNROLLED for (int c = 0; c < CHAINS; c++)
            asm volatile(
#if __CUDA_ARCH__ >= 900
                "mma.sync.aligned.m16n8k4.row.col.f64.f64.f64.f64"
                "{%0,%1,%2,%3}, {%4,%4}, {%4}, {%0,%1,%2,%3};"
#else
                "mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0,%1}, {%4}, {%4}, {%0,%1};"
                "mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%2,%3}, {%4}, {%4}, {%2,%3};"
#endif
                : "+d"(d[c][0]), "+d"(d[c][1]), "+d"(d[c][2]), "+d"(d[c][3]) : "d"(a));
    UNROLLED for (int c = 0; c < CHAINS; c++) if (rounds < 0) out[c] = d[c][0] + d[c][2];
}
#endif

// Hopper reaches its peak only when four warps multiply together from shared memory.
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
#define FOUR(d, i) "+r"(d[i]), "+r"(d[i + 1]), "+r"(d[i + 2]), "+r"(d[i + 3])
#define SIXTEEN(d, i) FOUR(d, i), FOUR(d, i + 4), FOUR(d, i + 8), FOUR(d, i + 12)

KERNEL tensor_fp16_warpgroup(unsigned* out, int rounds) {
    __shared__ __align__(1024) unsigned tile[1024];  // 128 x 16 halves
    for (int i = threadIdx.x; i < 1024; i += blockDim.x) tile[i] = SOME_HALVES + i;
    asm volatile("fence.proxy.async;" ::: "memory");
    __syncthreads();
    // In units of 16 bytes: the address, then the strides between 8 x 8 cores along k and n.
    unsigned long long b = (__cvta_generic_to_shared(tile) & 0x3ffff) >> 4 | 8 << 16 | 16ull << 32;
    unsigned d[32] = {}, a = SOME_HALVES + threadIdx.x;
    ROLLED for (int round = 0; round < rounds; round++) {
        asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
        UNROLLED for (int c = 0; c < CHAINS; c++)
            asm volatile(
                "wgmma.mma_async.sync.aligned.m64n128k16.f16.f16.f16"
                "{%0,%1,%2,%3,%4,%5,%6,%7,%8,%9,%10,%11,%12,%13,%14,%15,%16,%17,%18,%19,%20,%21,"
                "%22,%23,%24,%25,%26,%27,%28,%29,%30,%31}, {%32,%32,%32,%32}, %33, 1, 1, 1, 0;"
                : SIXTEEN(d, 0), SIXTEEN(d, 16) : "r"(a), "l"(b));
        asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
        asm volatile("wgmma.wait_group.sync.aligned 0;" ::: "memory");
    }
    UNROLLED for (int i = 0; i < 32; i++) if (rounds < 0) out[i] = d[i];
}
#endif

// Memory. The grid covers the array, a thread to every 16 bytes.

KERNEL memory_read(const uint4* data, unsigned* out) {
    uint4 v = data[thread_index()];
    if ((v.x ^ v.y ^ v.z ^ v.w) == 0x9e3779b9) *out = 1;
}

KERNEL memory_write(uint4* data) { data[thread_index()] = make_uint4(0, 0, 0, 0); }

KERNEL memory_copy(const uint4* from, uint4* to) { to[thread_index()] = from[thread_index()]; }

// Reads past L1, each thread `reads` times, `stride` elements apart in a ring of mask + 1.
KERNEL ring_read(const uint4* data, unsigned* out, unsigned mask, unsigned stride, int reads) {
    unsigned at = thread_index(), seen = 0;
    _Pragma("unroll 8") for (int i = 0; i < reads; i++, at += stride) {
        uint4 v;
        asm volatile("ld.global.cg.v4.u32 {%0,%1,%2,%3}, [%4];"
                     : "=r"(v.x), "=r"(v.y), "=r"(v.z), "=r"(v.w) : "l"(data + (at & mask)));
        seen += v.x ^ v.y ^ v.z ^ v.w;
    }
    if (seen == 0x9e3779b9) *out = 1;
}

// The array holds zeros, but each address must wait for the load before it.
KERNEL dependent_reads(const unsigned* data, unsigned* out, unsigned stride, int steps, int laps) {
    unsigned seen = 0;
    for (int lap = 0; lap < laps; lap++)
        ROLLED for (int step = 0; step < steps; step++) seen = __ldcg(data + step * stride + seen);
    if (seen) *out = seen;
}

// Each thread of a warp adds to a 32-byte sector of its own, scattered among mask + 1.
KERNEL atomics_scattered(unsigned* data, unsigned mask) {
    atomicAdd(data + 8 * (unsigned(thread_index()) * 2654435761u >> 8 & mask), 0);
}

// One thread of each warp, since the compiler would merge a whole warp's additions.
KERNEL atomics_one_address(unsigned* data) {
    if (threadIdx.x % 32 == 0) atomicAdd(data, 0);
}

KERNEL empty() {}
