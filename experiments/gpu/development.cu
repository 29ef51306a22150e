// Ordinary kernels of many kinds. The time model was developed on these.

// Streams

KERNEL(saxpy) { EACH_ELEMENT; out[i] += 2.5f * x[i]; }
KERNEL(fill) { EACH_ELEMENT; out[i] = 1.0f; }
KERNEL(copy_vectors) { EACH_ELEMENT; ((float4*)out)[i] = ((const float4*)x)[i]; }
KERNEL(add_grid_stride) { GRID_STRIDE out[i] = x[i] + x[i + n]; }
KERNEL(structures) { EACH_ELEMENT; for (int k = 0; k < 3; k++) out[6 * i + k] = x[6 * i + k] + x[6 * i + k + 3]; }

// Atomics

KERNEL(histogram_256) { EACH_ELEMENT; atomicAdd((unsigned*)out + (r[i] & 255), 1); }
KERNEL(histogram_4k) { EACH_ELEMENT; atomicAdd((unsigned*)out + (r[i] & 4095), 1); }
KERNEL(histogram_1m) { EACH_ELEMENT; atomicAdd((unsigned*)out + (r[i] & 1048575), 1); }
KERNEL(sum_atomic) { EACH_ELEMENT; atomicAdd(out, x[i]); }
KERNEL(add_atomic) { EACH_ELEMENT; atomicAdd(out + i, x[i]); }

KERNEL(histogram_shared) {
    __shared__ unsigned bins[256];
    bins[threadIdx.x] = 0;
    __syncthreads();
    GRID_STRIDE atomicAdd(bins + (r[i] & 255), 1);
    __syncthreads();
    atomicAdd((unsigned*)out + threadIdx.x, bins[threadIdx.x]);
}

KERNEL(dot_warp_atomic) {
    EACH_ELEMENT;
    float sum = warp_sum(x[i] * x[i + n]);
    if (threadIdx.x % 32 == 0) atomicAdd(out, sum);
}

// Arithmetic

KERNEL(polynomial) {
    EACH_ELEMENT;
    float v = x[i], p = 1;
    UNROLLED for (int k = 0; k < 256; k++) p = fmaf(p, v, 0.5f);
    out[i] = p;
}

KERNEL(fast_functions) {
    EACH_ELEMENT;
    float v = x[i];
    for (int k = 0; k < 32; k++) v = __sinf(v) + __expf(-v);
    out[i] = v;
}

KERNEL(exact_functions) {
    EACH_ELEMENT;
    float v = x[i];
    for (int k = 0; k < 8; k++) v = sinf(v) + expf(-v) * logf(v + 2);
    out[i] = v;
}

KERNEL(double_functions) {
    EACH_ELEMENT;
    double v = d[i];
    for (int k = 0; k < 4; k++) v = exp(-v) + sqrt(v + 1) / (v + 2);
    ((double*)out)[i] = v;
}

KERNEL(runge_kutta) {
    EACH_ELEMENT;
    double angle = d[i], speed = 0;
    for (int k = 0; k < 8; k++) {
        double middle = speed - 0.005 * sin(angle);
        speed -= 0.01 * sin(angle + 0.005 * speed);
        angle += 0.01 * middle;
    }
    ((double*)out)[i] = angle;
}

KERNEL(black_scholes) {
    EACH_ELEMENT;
    float spot = 5 + 25 * x[i], strike = 1 + 99 * x[i + n], years = 0.25f + 9 * x[i + 2 * n];
    float spread = 0.3f * sqrtf(years), d1 = (logf(spot / strike) + 0.065f * years) / spread;
    float discounted = strike * expf(-0.02f * years);
    out[i] = spot * normcdff(d1) - discounted * normcdff(d1 - spread);
    out[i + n] = out[i] - spot + discounted;
}

KERNEL(hash_multiply) {
    EACH_ELEMENT;
    unsigned h = r[i];
    for (int k = 0; k < 64; k++) { h ^= h >> 16; h *= 0x85ebca6b; h ^= h >> 13; h += k; }
    ((unsigned*)out)[i] = h;
}

KERNEL(hash_shift) {
    EACH_ELEMENT;
    unsigned h = r[i];
    for (int k = 0; k < 64; k++) { h ^= h << 13; h ^= h >> 17; h ^= h << 5; }
    ((unsigned*)out)[i] = h;
}

KERNEL(half_polynomial) {
    EACH_ELEMENT;
    unsigned v = r[i] & 0x37ff37ff, p = v;
    UNROLLED for (int k = 0; k < 256; k++) asm("fma.rn.f16x2 %0, %0, %1, %1;" : "+r"(p) : "r"(v));
    ((unsigned*)out)[i] = p;
}

KERNEL(mandelbrot) {
    EACH_CELL;
    float cr = 3.0f * col / n - 2, ci = 3.0f * row / n - 1.5f, zr = 0, zi = 0;
    int k = 0;
    for (; k < 256 && zr * zr + zi * zi < 4; k++) {
        float next = zr * zr - zi * zi + cr;
        zi = 2 * zr * zi + ci;
        zr = next;
    }
    out[row * n + col] = k;
}

KERNEL(nbody) {
    __shared__ float4 tile[256];
    const float4* bodies = (const float4*)x;
    int i = blockIdx.x * 256 + threadIdx.x;
    float4 me = bodies[i], pull = {};
    for (int first = 0; first < n; first += 256) {
        tile[threadIdx.x] = bodies[first + threadIdx.x];
        __syncthreads();
        for (int j = 0; j < 256; j++) {
            float dx = tile[j].x - me.x, dy = tile[j].y - me.y, dz = tile[j].z - me.z;
            float inverse = rsqrtf(dx * dx + dy * dy + dz * dz + 1e-4f);
            float strength = tile[j].w * inverse * inverse * inverse;
            pull.x += dx * strength; pull.y += dy * strength; pull.z += dz * strength;
        }
        __syncthreads();
    }
    ((float4*)out)[i] = pull;
}

KERNEL(local_array) {
    EACH_ELEMENT;
    float table[64], v = x[i];
    for (int k = 0; k < 64; k++) table[k] = v * k;
    unsigned at = r[i];
    for (int k = 0; k < 32; k++) { v += table[at & 63]; at = at * 1664525 + 1013904223; }
    out[i] = v;
}

// Irregular memory

KERNEL(gather) { EACH_ELEMENT; out[i] = x[r[i] % n]; }
KERNEL(scatter) { EACH_ELEMENT; out[r[i] % n] = x[i]; }

KERNEL(spmv_row_per_thread) {
    EACH_ELEMENT;
    float sum = 0;
    for (int k = 16 * i; k < 16 * i + 16 + (n < 0); k++) sum += x[k] * d[(i + r[k] % 2048) % n];
    out[i] = sum;
}

KERNEL(spmv_row_per_warp) {
    EACH_ELEMENT;
    float sum = warp_sum(x[i] * d[r[i] % (n / 32)]);
    if (i % 32 == 0) out[i / 32] = sum;
}

KERNEL(random_walk) {
    EACH_ELEMENT;
    unsigned at = i;
    for (int k = 0; k < 32; k++) at = r[at] >> 6;
    out[i] = at;
}

// Neighbours

KERNEL(convolution) {
    EACH_CELL;
    float sum = 0;
    for (int dy = 0; dy < 7; dy++)
        for (int dx = 0; dx < 7; dx++) sum += x[(row + dy) * n + col + dx] * (0.01f * dx + dy);
    out[row * n + col] = sum;
}

KERNEL(jacobi) {
    EACH_CELL;
    int i = (row + 1) * n + col;
    ((double*)out)[i] = 0.25 * (d[i - 1] + d[i + 1] + d[i - n] + d[i + n]);
}

KERNEL(stencil_3d) {
    EACH_CELL;
    for (int z = 1; z <= 64; z++) {
        int i = (z * n + row) * n + col;
        out[i] = x[i - 1] + x[i + 1] + x[i - n] + x[i + n] + x[i - n * n] + x[i + n * n] - 6 * x[i];
    }
}

KERNEL(transpose_direct) { EACH_CELL; out[col * n + row] = x[row * n + col]; }

KERNEL(transpose_padded) {
    __shared__ float tile[32][33];
    int left = blockIdx.x * 32, top = blockIdx.y * 32, lane = threadIdx.x;
    for (int k = 0; k < 32; k += 8)
        tile[threadIdx.y + k][lane] = x[(top + threadIdx.y + k) * n + left + lane];
    __syncthreads();
    for (int k = 0; k < 32; k += 8)
        out[(left + threadIdx.y + k) * n + top + lane] = tile[lane][threadIdx.y + k];
}

// Blocks that work together

KERNEL(scan) {
    __shared__ float sums[256];
    int t = threadIdx.x, i = blockIdx.x * 256 + t;
    sums[t] = x[i];
    for (int reach = 1; reach < 256; reach *= 2) {
        __syncthreads();
        float before = t >= reach ? sums[t - reach] : 0;
        __syncthreads();
        sums[t] += before;
    }
    out[i] = sums[t];
}

KERNEL(bitonic_sort) {
    __shared__ float keys[256];
    int t = threadIdx.x, i = blockIdx.x * 256 + t;
    keys[t] = x[i];
    for (int run = 2; run <= 256; run *= 2)
        for (int gap = run / 2; gap; gap /= 2) {
            __syncthreads();
            int other = t ^ gap;
            if (other > t && (keys[t] > keys[other]) == !(t & run)) {
                float held = keys[t]; keys[t] = keys[other]; keys[other] = held;
            }
        }
    __syncthreads();
    out[i] = keys[t];
}

KERNEL(matrix_vector) {
    EACH_ELEMENT;
    float sum = 0;
    for (int k = 0; k < n; k++) sum += x[k * n + i] * x[k];
    out[i] = sum;
}

KERNEL(matmul_registers) {
    __shared__ float a[16][64], b[16][64];
    int tx = threadIdx.x % 16, ty = threadIdx.x / 16, top = blockIdx.y * 64, left = blockIdx.x * 64;
    float c[4][4] = {};
    for (int first = 0; first < n; first += 16) {
        for (int k = 0; k < 4; k++) {
            a[ty][tx + 16 * k] = x[(first + ty) * n + top + tx + 16 * k];
            b[ty][tx + 16 * k] = x[(n + first + ty) * n + left + tx + 16 * k];
        }
        __syncthreads();
        UNROLLED for (int k = 0; k < 16; k++)
            UNROLLED for (int m = 0; m < 16; m++)
                c[m / 4][m % 4] += a[k][4 * ty + m / 4] * b[k][4 * tx + m % 4];
        __syncthreads();
    }
    UNROLLED for (int m = 0; m < 16; m++)
        out[(top + 4 * ty + m / 4) * n + left + 4 * tx + m % 4] = c[m / 4][m % 4];
}

KERNEL(tensor_chain) {
    EACH_ELEMENT;
    unsigned a = r[i] & 0x37ff37ff;
    float c[4] = {};
    for (int k = 0; k < 128; k++)
        asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32"
                     "{%0,%1,%2,%3}, {%4,%4,%4,%4}, {%4,%4}, {%0,%1,%2,%3};"
                     : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3]) : "r"(a));
    out[i] = c[0] + c[1] + c[2] + c[3];
}
