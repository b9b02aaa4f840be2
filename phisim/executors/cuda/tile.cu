// Which cells of a tile each thread moves, and where they are in the tensors and in shared memory.
//
// The tile is ROWS x COLUMNS cells, and a cell is one run of RUN units. A line is a column of it to
// the source, and a row to the destination. Python defines the capitals, and `Reads` and `Writes`
// (see plans/tile_layout.py), so the compiler can replace every division by them.

constexpr unsigned UNITS = ROWS * COLUMNS * RUN, WARP = 32, SECTOR = 32;

// Shared memory holds one side's lines, so a warp of the other side strides through it. After PERIOD
// units, that stride would come round to the same bank again. A gap moves it on to the next.
constexpr unsigned NEXT_ROW = BY_COLUMNS ? 1 : COLUMNS, NEXT_COLUMN = BY_COLUMNS ? ROWS : 1;
__device__ inline unsigned start_of(unsigned line) {
    const unsigned n = line * (BY_COLUMNS ? ROWS : COLUMNS) * RUN;
    return n + n / PERIOD * GAP;
}

template <class Side>
__device__ inline unsigned in_tile(unsigned line, unsigned unit) {
    if (Side::IS_SOURCE == BY_COLUMNS) return start_of(line) + unit;
    return start_of(unit / RUN) + line * RUN + unit % RUN;
}

// The part of the matrix that a block takes, as one side sees it. An edge may cut it short.
struct Window {
    Index corner;  // Its offset in bytes, to which each line adds its own.
    Index step;  // From one cell of a line to the next.
    Index first_loop, end_loop;  // Those that count lines.
    Index first_line;
    unsigned lines, cells;
};

// What one thread moves in one turn.
struct Spot {
    char* address;
    unsigned place;  // In shared memory.
    bool is_in_tile, is_inside;  // The second is whether it is in the window too.
};

// This thread's next IN_FLIGHT turns, once the block has moved `done` units.
template <class Side>
__device__ inline void locate(
    const Walk& walk, Window window, const char* tensor, unsigned done, Spot (&spots)[IN_FLIGHT]
) {
    constexpr unsigned LINE = (Side::IS_SOURCE ? ROWS : COLUMNS) * RUN, STRETCH = Side::STRETCH;
    constexpr unsigned TURN = WARP * Side::PACK, TURNS = Side::TURNS, GROUPS = IN_FLIGHT / TURNS;
    const unsigned warp = threadIdx.x / WARP, lane = threadIdx.x % WARP;
    const unsigned first = done + warp * IN_FLIGHT * TURN + lane * Side::PACK;

    // A stretch is units that are adjacent in the tensor. A group of turns is all in one stretch, so
    // only that stretch's start takes any working out.
    unsigned heads[GROUPS];
    Index lines[GROUPS];
    Position at[GROUPS] = {};
#pragma unroll
    for (int group = 0; group < GROUPS; ++group) {
        heads[group] = (first + group * TURNS * TURN) / STRETCH * STRETCH;
        lines[group] = window.first_line + heads[group] / LINE;
    }
    advance(walk, window.first_loop, window.end_loop, lines, at);

    const unsigned length = STRETCH > LINE ? window.lines * LINE : window.cells * RUN;
#pragma unroll
    for (int group = 0; group < GROUPS; ++group) {
        const unsigned n = first + group * TURNS * TURN;
        const unsigned line = heads[group] / LINE, head = STRETCH < LINE ? heads[group] % LINE : 0;
        const Index to_line = Side::IS_SOURCE ? at[group].src : at[group].dst;
        char* start = (char*)tensor + (Offset)(window.corner + to_line + head / RUN * window.step);

        // If the stretch starts inside a sector, so would every turn. Instead the turns skip to the
        // next sector, and the last one wraps around to take what was skipped.
        const unsigned skip = Side::SKIPS ? -(unsigned long long)start % SECTOR / sizeof(Unit) : 0;
#pragma unroll
        for (int turn = 0; turn < TURNS; ++turn) {
            unsigned unit = n % STRETCH + skip + turn * TURN;
            if (turn == TURNS - 1 && unit >= STRETCH) unit -= STRETCH;
            Spot& spot = spots[group * TURNS + turn];
            spot.address = start + unit * sizeof(Unit);
            spot.place = in_tile<Side>(line, head + unit);
            spot.is_in_tile = UNITS % (IN_FLIGHT * THREADS * Side::PACK) == 0 || n < UNITS;
            spot.is_inside = line < window.lines && head + unit < length;
        }
    }
}
