// A transposition. A block reads one tile down its columns, where the source is adjacent, and writes
// it along its rows, where the destination is. Shared memory holds it in between.
//
// A thread moves one pack in each turn. That is one unit, or 4 bytes of smaller ones if the layout
// allows. `locate`, in tile.cu, says which.

typedef const char* Source;

__device__ inline void move(const Walk& walk, char* dst, const Source& src, Index block) {
    __shared__ Unit tile[UNITS + UNITS / PERIOD * GAP];

    // Which tile is this block's? Those at the matrix's edges are cut short.
    Index plane[1] = {block};
    const Index left = walk.strips.take_from(plane[0]) * COLUMNS;
    const Index top = walk.bands.take_from(plane[0]) * ROWS;
    const unsigned height = walk.rows - top < ROWS ? walk.rows - top : ROWS;
    const unsigned width = walk.columns - left < COLUMNS ? walk.columns - left : COLUMNS;
    Position corner[1] = {};
    advance(walk, 0, walk.first_row, plane, corner);

    // The same cells, as columns of the source and as rows of the destination.
    const Index down = walk.loops[walk.first_column - 1].src_step;
    const Index along = walk.loops[walk.loop_count - 1].dst_step;
    const Window in_src = {
        corner[0].src + top * down, down, walk.first_column, walk.loop_count, left, width, height};
    const Window in_dst = {
        corner[0].dst + left * along, along, walk.first_row, walk.first_column, top, height, width};
    Spot spots[IN_FLIGHT];

#pragma unroll 1
    for (unsigned done = 0; done < UNITS; done += IN_FLIGHT * THREADS * Reads::PACK) {
        locate<Reads>(walk, in_src, src, done, spots);

        // A thread stops only when it needs a value. So it asks for all before it uses the first.
        Reads::Pack packs[IN_FLIGHT] = {};
#pragma unroll
        for (int k = 0; k < IN_FLIGHT; ++k) {
            if (spots[k].is_inside) packs[k] = *(const Reads::Pack*)spots[k].address;
        }
#pragma unroll
        for (int k = 0; k < IN_FLIGHT; ++k) {
            const Unit* units = (const Unit*)&packs[k];
#pragma unroll
            for (int j = 0; j < Reads::PACK; ++j) {
                if (spots[k].is_in_tile) tile[spots[k].place + j * NEXT_ROW] = units[j];
            }
        }
    }

    __syncthreads();  // From here on, a thread takes cells that others have brought.

#pragma unroll 1
    for (unsigned done = 0; done < UNITS; done += IN_FLIGHT * THREADS * Writes::PACK) {
        locate<Writes>(walk, in_dst, dst, done, spots);
#pragma unroll
        for (int k = 0; k < IN_FLIGHT; ++k) {
            Writes::Pack pack;
            Unit* units = (Unit*)&pack;
#pragma unroll
            for (int j = 0; j < Writes::PACK; ++j) {
                if (spots[k].is_in_tile) units[j] = tile[spots[k].place + j * NEXT_COLUMN];
            }
            if (spots[k].is_inside) *(Writes::Pack*)spots[k].address = pack;
        }
    }
}
