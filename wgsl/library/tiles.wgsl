// A register-tiled product, left × rightᵀ, for kernels that work their operands out on the way.
//
// A workgroup of SIDE_T × SIDE_N invocations owns a tile of the result, and each of them PER_T rows of PER_N / 4 runs of four
// columns. If STAGED, the operands pass through workgroup memory DEPTH columns at a time, and the next slab is fetched while
// this one is multiplied. A software driver does better without.
//
// The kernel declares those constants, and the functions tile_left and tile_right(which, row, k), which give the four values
// from column k of a row, even a row past the end. which tells apart a kernel's products.

const TILE_THREADS: u32 = SIDE_T * SIDE_N;
const TILE_ROWS: u32 = SIDE_T * PER_T;
const TILE_COLUMNS: u32 = SIDE_N * PER_N;
const TILE_FOURS: u32 = DEPTH / 4u;
const TILE_LEFT_LOADS: u32 = (TILE_ROWS * TILE_FOURS + TILE_THREADS - 1u) / TILE_THREADS;
const TILE_RIGHT_LOADS: u32 = (TILE_COLUMNS * TILE_FOURS + TILE_THREADS - 1u) / TILE_THREADS;

// [column / 4][row]. The extra two keep writers on different banks.
var<workgroup> tile_left_slab: array<array<vec4<f32>, (TILE_ROWS + 2u)>, TILE_FOURS>;
var<workgroup> tile_right_slab: array<array<vec4<f32>, (TILE_COLUMNS + 2u)>, TILE_FOURS>;

var<private> tile_left_next: array<vec4<f32>, TILE_LEFT_LOADS>;
var<private> tile_right_next: array<vec4<f32>, TILE_RIGHT_LOADS>;
var<private> tile_sums: array<array<f32, PER_N>, PER_T>;

// The row of an invocation's sums [i]. group is the tile's column and row.
fn tile_row(group: vec2<u32>, id: u32, i: u32) -> u32 {
    return group.y * TILE_ROWS + i * SIDE_T + id / SIDE_N;
}

// The column of its sums [j].
fn tile_column(group: vec2<u32>, id: u32, j: u32) -> u32 {
    return group.x * TILE_COLUMNS + (j / 4u * SIDE_N + id % SIDE_N) * 4u + j % 4u;
}

// Its sums [i][j] and the three after.
fn tile_four(i: u32, j: u32) -> vec4<f32> {
    return vec4(tile_sums[i][j], tile_sums[i][j + 1u], tile_sums[i][j + 2u], tile_sums[i][j + 3u]);
}

fn tile_fetch(which: u32, group: vec2<u32>, id: u32, start: u32, depth: u32) {
    let k = start + id % TILE_FOURS * 4u;
    let safe = min(k, (depth - 1u) / 4u * 4u);
    let spare = depth % DEPTH != 0u && k >= depth;
    for (var i = 0u; i < TILE_LEFT_LOADS; i++) {
        let row = (i * TILE_THREADS + id) / TILE_FOURS;
        tile_left_next[i] = select(tile_left(which, group.y * TILE_ROWS + row, safe), vec4(0.0), spare);
    }
    for (var i = 0u; i < TILE_RIGHT_LOADS; i++) {
        let row = (i * TILE_THREADS + id) / TILE_FOURS;
        tile_right_next[i] = select(tile_right(which, tile_column(group, row, row / SIDE_N), safe), vec4(0.0), spare);
    }
}

fn tile_publish(id: u32) {
    for (var i = 0u; i < TILE_LEFT_LOADS; i++) {
        let row = (i * TILE_THREADS + id) / TILE_FOURS;
        if TILE_ROWS * TILE_FOURS % TILE_THREADS == 0u || row < TILE_ROWS {
            tile_left_slab[id % TILE_FOURS][row] = tile_left_next[i];
        }
    }
    for (var i = 0u; i < TILE_RIGHT_LOADS; i++) {
        let row = (i * TILE_THREADS + id) / TILE_FOURS;
        if TILE_COLUMNS * TILE_FOURS % TILE_THREADS == 0u || row < TILE_COLUMNS {
            tile_right_slab[id % TILE_FOURS][row] = tile_right_next[i];
        }
    }
}

// Adds the product over depth columns to tile_sums.
fn tile_multiply(which: u32, group: vec2<u32>, id: u32, depth: u32) {
    var right: array<vec4<f32>, PER_N>;
    if !STAGED {
        for (var k = 0u; k < depth; k += 4u) {
            for (var j = 0u; j < PER_N; j++) {
                right[j] = tile_right(which, tile_column(group, id, j), k);
            }
            for (var i = 0u; i < PER_T; i++) {
                let left = tile_left(which, tile_row(group, id, i), k);
                for (var j = 0u; j < PER_N; j++) {
                    tile_sums[i][j] = add_dot(tile_sums[i][j], left, right[j]);
                }
            }
        }
        return;
    }
    tile_fetch(which, group, id, 0u, depth);
    for (var start = 0u; start < depth; start += DEPTH) {
        tile_publish(id);
        workgroupBarrier();
        tile_fetch(which, group, id, start + DEPTH, depth);
        for (var k = 0u; k < TILE_FOURS; k++) {
            for (var j = 0u; j < PER_N; j++) {
                right[j] = tile_right_slab[k][j * SIDE_N + id % SIDE_N];
            }
            for (var i = 0u; i < PER_T; i++) {
                let left = tile_left_slab[k][i * SIDE_T + id / SIDE_N % SIDE_T];
                for (var j = 0u; j < PER_N; j++) {
                    tile_sums[i][j] = add_dot(tile_sums[i][j], left, right[j]);
                }
            }
        }
        workgroupBarrier();
    }
}
