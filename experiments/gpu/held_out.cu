// Kernels that had no part in the model's design or constants. Keep it so: to mend the model for
// one of them, move it to development.cu and write a new one here.

KERNEL(softmax_rows) {
    __shared__ float partial[8];
    int i = blockIdx.x * 256 + threadIdx.x;
    float e = expf(x[i]), sum = warp_sum(e);
    if (threadIdx.x % 32 == 0) partial[threadIdx.x / 32] = sum;
    __syncthreads();
    sum = 0;
    for (int k = 0; k < 8; k++) sum += partial[k];
    out[i] = e / sum;
}

KERNEL(gelu) {
    EACH_ELEMENT;
    float v = 4 * x[i] - 2;
    out[i] = 0.5f * v * (1 + tanhf(0.79788f * (v + 0.044715f * v * v * v)));
}

KERNEL(scan_shuffles) {
    EACH_ELEMENT;
    float v = x[i];
    for (int reach = 1; reach < 32; reach *= 2) {
        float before = __shfl_up_sync(~0u, v, reach);
        if (threadIdx.x % 32 >= reach) v += before;
    }
    out[i] = v;
}

KERNEL(monte_carlo) {
    EACH_ELEMENT;
    unsigned long long state = r[i];
    int inside = 0;
    for (int k = 0; k < 64; k++) {
        state = state * 6364136223846793005ull + 1442695040888963407ull;
        float a = unsigned(state >> 32) * 0x1p-32f, b = unsigned(state >> 8) * 0x1p-32f;
        inside += a * a + b * b < 1;
    }
    out[i] = inside;
}

KERNEL(add_rotate_xor) {
    EACH_ELEMENT;
    unsigned a = r[i], b = i, c = n, e = ~a;
    for (int k = 0; k < 40; k++) {
        a += b; e = __funnelshift_l(e ^ a, e ^ a, 16);
        c += e; b = __funnelshift_l(b ^ c, b ^ c, 12);
    }
    ((unsigned*)out)[i] = a ^ b ^ c ^ e;
}

KERNEL(lennard_jones) {
    EACH_ELEMENT;
    const float4* atoms = (const float4*)x;
    float4 me = atoms[i];
    float energy = 0;
    for (int k = 0; k < 16; k++) {
        float4 other = atoms[(i + 1 + r[k * n + i] % 512) % n];
        float dx = me.x - other.x, dy = me.y - other.y, dz = me.z - other.z;
        float inverse = 1 / (dx * dx + dy * dy + dz * dz + 0.1f);
        float sixth = inverse * inverse * inverse;
        energy += sixth * (sixth - 1);
    }
    out[i] = energy;
}

KERNEL(nearest_centre) {
    EACH_ELEMENT;
    float4 point = ((const float4*)x)[i];
    float nearest = 1e9f;
    for (int k = 0; k < 64; k++) {
        float4 centre = ((const float4*)x)[k];
        float dx = point.x - centre.x, dy = point.y - centre.y, dz = point.z - centre.z;
        nearest = fminf(nearest, dx * dx + dy * dy + dz * dz);
    }
    out[i] = nearest;
}

KERNEL(deposit_charge) {
    EACH_ELEMENT;
    unsigned cell = r[i] % 65536;
    atomicAdd(out + cell, x[i]);
    atomicAdd(out + cell + 1, 1 - x[i]);
}

KERNEL(compact) {
    EACH_ELEMENT;
    if (x[i] > 0.5f) out[1 + atomicAdd((unsigned*)out, 1) % n] = x[i];
}

KERNEL(spmv_ellpack) {
    EACH_ELEMENT;
    float sum = 0;
    for (int k = 0; k < 8; k++) sum += x[k * n + i] * x[r[k * n + i] % n];
    out[i] = sum;
}

KERNEL(fir_filter) {
    __shared__ float window[256 + 32];
    int t = threadIdx.x, i = blockIdx.x * 256 + t;
    window[t] = x[i];
    if (t < 32) window[256 + t] = x[i + 256];
    __syncthreads();
    float sum = 0;
    UNROLLED for (int k = 0; k < 32; k++) sum += window[t + k] * (1.0f / (k + 1));
    out[i] = sum;
}

KERNEL(lattice_boltzmann) {
    EACH_ELEMENT;
    double f[7], density = 0;
    UNROLLED for (int k = 0; k < 7; k++) density += f[k] = d[k * n + i + k];
    double speed = (f[1] - f[2]) / density;
    UNROLLED for (int k = 0; k < 7; k++)
        ((double*)out)[k * n + i] = f[k] + 1.2 * (density * (1 + k * speed) / 7 - f[k]);
}

KERNEL(insertion_sort) {
    EACH_ELEMENT;
    float keys[16];
    for (int k = 0; k < 16; k++) {
        float key = x[k * n + i];
        int at = k;
        for (; at && keys[at - 1] > key; at--) keys[at] = keys[at - 1];
        keys[at] = key;
    }
    out[i] = keys[8];
}
