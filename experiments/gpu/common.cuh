// What the test kernels share. All take the same arguments:
// x and d hold random numbers in [0, 1), r holds random bits, and n is the problem's size.

#define KERNEL(name) extern "C" __global__ void name( \
    const float* x, const double* d, const unsigned* r, float* out, int n)
#define EACH_ELEMENT int i = blockIdx.x * blockDim.x + threadIdx.x; if (i >= n) return
#define EACH_CELL int col = blockIdx.x * blockDim.x + threadIdx.x, \
    row = blockIdx.y * blockDim.y + threadIdx.y; if (col >= n || row >= n) return
#define GRID_STRIDE for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; \
    i += gridDim.x * blockDim.x)
#define UNROLLED _Pragma("unroll")

__device__ float warp_sum(float v) {
    for (int lanes = 16; lanes; lanes /= 2) v += __shfl_xor_sync(~0u, v, lanes);
    return v;
}

extern "C" __global__ void randomise(float* x, double* d, unsigned* r) {
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    unsigned long long h = (i + 1) * 0x9e3779b97f4a7c15;
    for (int k = 0; k < 3; k++) h = (h ^ h >> 31) * 0xbf58476d1ce4e5b9;
    r[i] = h >> 32;
    d[i] = x[i] = (h >> 8 & 0xffffff) / 16777216.0f;
}
