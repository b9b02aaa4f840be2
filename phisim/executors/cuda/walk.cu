// What both copy kernels share. Python defines UNIT_BYTES, how much a thread moves at once, and
// Index, which is 32 bits wide if every count fits: 64-bit division is slow on a GPU.

struct alignas(UNIT_BYTES) Unit {
    unsigned char bytes[UNIT_BYTES];
};

// A walk's loops, from the outermost to the innermost. Steps are in bytes.
struct Walk {
    char* dst;
    const char* src;
    long long trips[10], src_step[10], dst_step[10];
    int loop_count;
    // For tiles: loops from first_row count the matrix's rows, and from first_column its columns.
    int first_row, first_column;
    long long total, rows, columns;
};

struct Offsets {
    long long src, dst;
};

// Read `number` as an odometer with a wheel for each of the loops from `first` to `end`.
__device__ inline Offsets offsets_of(const Walk& walk, int first, int end, Index number) {
    Offsets offsets = {0, 0};
    for (int loop = end - 1; loop >= first; --loop) {
        Index wheel = number;
        if (loop > first) {
            number /= (Index)walk.trips[loop];
            wheel -= number * (Index)walk.trips[loop];
        }
        offsets.src += (long long)wheel * walk.src_step[loop];
        offsets.dst += (long long)wheel * walk.dst_step[loop];
    }
    return offsets;
}
