// Any layout in one launch. The innermost loop counts the units of one run, so neighbouring threads
// move neighbouring units, and the hardware joins their accesses into one.

extern "C" __global__ void __launch_bounds__(THREADS) copy_runs(const Walk walk) {
    const long long per_block = THREADS * UNITS_A_THREAD;
    for (long long first = blockIdx.x * per_block; first < walk.total; first += gridDim.x * per_block) {
        Unit units[UNITS_A_THREAD];
        long long targets[UNITS_A_THREAD];
        // All reads are issued before the first write, so that they wait for memory together.
#pragma unroll
        for (int k = 0; k < UNITS_A_THREAD; ++k) {
            long long number = first + k * THREADS + threadIdx.x;
            if (number < walk.total) {
                Offsets offsets = offsets_of(walk, 0, walk.loop_count, (Index)number);
                units[k] = *(const Unit*)(walk.src + offsets.src);
                targets[k] = offsets.dst;
            }
        }
#pragma unroll
        for (int k = 0; k < UNITS_A_THREAD; ++k) {
            if (first + k * THREADS + threadIdx.x < walk.total) {
                *(Unit*)(walk.dst + targets[k]) = units[k];
            }
        }
    }
}
