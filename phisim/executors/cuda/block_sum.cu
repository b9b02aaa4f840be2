// The sum of one value from every thread of a block, for thread 0. The order is always the same.

__device__ inline Real warp_sum(Real value) {
    for (int distance = 16; distance > 0; distance /= 2) {
        value += __shfl_down_sync(0xFFFFFFFF, value, distance);
    }
    return value;
}

__device__ inline Real block_sum(Real value) {
    __shared__ Real of_warp[THREADS / 32];
    value = warp_sum(value);
    if (threadIdx.x % 32 == 0) {
        of_warp[threadIdx.x / 32] = value;
    }
    __syncthreads();
    if (threadIdx.x < 32) {
        value = warp_sum(threadIdx.x < THREADS / 32 ? of_warp[threadIdx.x] : 0);
    }
    __syncthreads();  // The next sum must not overwrite what warp 0 is still reading.
    return value;
}
