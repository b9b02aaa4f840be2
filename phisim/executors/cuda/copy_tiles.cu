// A transposition in one launch. A block reads a tile down its rows, where the source is adjacent,
// and writes it along its columns, where the destination is. Shared memory holds it in between.

extern "C" __global__ void __launch_bounds__(THREADS) copy_tiles(const Walk walk) {
    // The extra column puts the cells of one column in different banks, to be reached at once.
    __shared__ Unit tile[SIDE][SIDE + 1];
    __shared__ Offsets of_row[SIDE], of_column[SIDE];
    const Index bands = (walk.rows + SIDE - 1) / SIDE, strips = (walk.columns + SIDE - 1) / SIDE;
    const int fast = threadIdx.x % SIDE, slow = threadIdx.x / SIDE;

    for (long long number = blockIdx.x; number < walk.total; number += gridDim.x) {
        const Index band = (Index)number / strips;
        const long long top = (long long)(band % bands) * SIDE;
        const long long left = (long long)((Index)number % strips) * SIDE;
        const int height = walk.rows - top < SIDE ? walk.rows - top : SIDE;
        const int width = walk.columns - left < SIDE ? walk.columns - left : SIDE;
        const Offsets plane = offsets_of(walk, 0, walk.first_row, band / bands);

        // Dividing is slow, so each row's and each column's offsets are worked out just once.
        if (slow == 0 && fast < height) {
            of_row[fast] = offsets_of(walk, walk.first_row, walk.first_column, top + fast);
        }
        if (slow == 1 && fast < width) {
            of_column[fast] = offsets_of(walk, walk.first_column, walk.loop_count, left + fast);
        }
        __syncthreads();

#pragma unroll
        for (int k = 0; k < SIDE; k += THREADS / SIDE) {
            if (fast < height && k + slow < width) {
                long long offset = plane.src + of_row[fast].src + of_column[k + slow].src;
                tile[fast][k + slow] = *(const Unit*)(walk.src + offset);
            }
        }
        __syncthreads();

#pragma unroll
        for (int k = 0; k < SIDE; k += THREADS / SIDE) {
            if (k + slow < height && fast < width) {
                long long offset = plane.dst + of_row[k + slow].dst + of_column[fast].dst;
                *(Unit*)(walk.dst + offset) = tile[k + slow][fast];
            }
        }
        __syncthreads();  // The next tile must not overwrite this one's offsets too early.
    }
}
