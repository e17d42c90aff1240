// A register-tiled product, left × rightᵀ, for kernels that work their operands out on the way.
//
// A workgroup owns a tile of the result. Each of its SLICES teams of SIDE_T × SIDE_N invocations sums a share of the
// columns, which keeps a GPU full when there are few tiles. An invocation owns PER_T rows by PER_N columns, in runs of four.
// If STAGED, the operands pass through workgroup memory DEPTH columns at a time, and the next slab is fetched while this
// one is multiplied. A software driver does better without.
//
// The kernel declares those constants and three functions, in which `which` tells apart its products:
//   tile_left(which, row, k) -> mat2x4   eight values from column k of a row, even a row past the end
//   tile_right(which, row, k) -> Raw8    the same, not yet decoded
//   tile_decode(which, row, raw) -> mat2x4
// Its header has the two require lines of matmul_tiled.

// A kernel that is STAGED may declare that a factor is stored transposed. Its function then gives one column of eight rows.
const TILE_LEFT_TURNED: bool = false;
const TILE_RIGHT_TURNED: bool = false;

const TILE_TEAM: u32 = SIDE_T * SIDE_N;
const TILE_THREADS: u32 = TILE_TEAM * SLICES;
const TILE_ROWS: u32 = SIDE_T * PER_T;
const TILE_COLUMNS: u32 = SIDE_N * PER_N;
const TILE_OWN_ROWS: u32 = PER_T / SLICES; // that an invocation has once the slices are added up
const TILE_RUNS: u32 = PER_N / 4u;
const TILE_PIECES: u32 = DEPTH / 8u;
const TILE_LEFT_LOADS: u32 = (TILE_ROWS * TILE_PIECES + TILE_THREADS - 1u) / TILE_THREADS;
const TILE_RIGHT_LOADS: u32 = (TILE_COLUMNS * TILE_PIECES + TILE_THREADS - 1u) / TILE_THREADS;

// [k % 8][run][k / 8][owner][row % 4]. Every index that is not a constant is clamped at run time, so those that unrolled
// loops make constant have dimensions of their own.
var<workgroup> tile_left_slab: array<array<array<array<array<f32, 4>, SIDE_T>, TILE_PIECES>, (PER_T / 4u)>, 8>;
var<workgroup> tile_right_slab: array<array<array<array<array<f32, 4>, SIDE_N>, TILE_PIECES>, TILE_RUNS>, 8>;
// [to][from][member]; a single value if there is only one slice.
var<workgroup> tile_shares: array<array<array<vec4<f32>, (1u + (SLICES + 30u) / 32u * (TILE_TEAM - 1u))>, SLICES>, SLICES>;

var<private> tile_left_next: array<mat2x4<f32>, TILE_LEFT_LOADS>;
var<private> tile_right_next: array<Raw8, TILE_RIGHT_LOADS>;
var<private> tile_sums: array<array<f32, 4>, (PER_T * TILE_RUNS)>;

// An invocation's place in its team. Neighbours share either their rows or their columns, so the hardware serves two at once.
fn tile_place(id: u32) -> vec2<u32> {
    let pair = min(SIDE_T, 2u);
    return vec2(id % TILE_TEAM / (pair * SIDE_N) * pair + id % pair, id / pair % SIDE_N);
}

// The row of an invocation's result i, below TILE_OWN_ROWS. group is the tile's column and row.
fn tile_row(group: vec2<u32>, id: u32, i: u32) -> u32 {
    let row = id / TILE_TEAM % SLICES * TILE_OWN_ROWS + i;
    return group.y * TILE_ROWS + (row / 4u * SIDE_T + tile_place(id).x) * 4u + row % 4u;
}

// The first column of its run j, below TILE_RUNS.
fn tile_column(group: vec2<u32>, id: u32, j: u32) -> u32 {
    return group.x * TILE_COLUMNS + (j * SIDE_N + tile_place(id).y) * 4u;
}

fn tile_sum(index: u32) -> vec4<f32> {
    return vec4(tile_sums[index][0], tile_sums[index][1], tile_sums[index][2], tile_sums[index][3]);
}

// The product at that row and run.
fn tile_result(i: u32, j: u32) -> vec4<f32> {
    return tile_sum((PER_T - TILE_OWN_ROWS + i) * TILE_RUNS + j);
}

// The row and column at which a load begins, in a slab of so many rows. Neighbours read neighbouring memory.
fn tile_origin(load: u32, count: u32, turned: bool) -> vec2<u32> {
    if turned {
        return vec2(load * 8u % count, load * 8u / count);
    }
    return vec2(load / TILE_PIECES, load % TILE_PIECES * 8u);
}

fn tile_fetch(which: u32, group: vec2<u32>, id: u32, start: u32, depth: u32) {
    for (var i = 0u; i < TILE_LEFT_LOADS; i++) {
        let load = i * TILE_THREADS + id;
        let at = tile_origin(load, TILE_ROWS, TILE_LEFT_TURNED);
        tile_left_next[i] = mat2x4<f32>();
        if (TILE_ROWS * TILE_PIECES % TILE_THREADS == 0u || load < TILE_ROWS * TILE_PIECES) && (depth % DEPTH == 0u || start + at.y < depth) {
            tile_left_next[i] = tile_left(which, group.y * TILE_ROWS + at.x, start + at.y);
        }
    }
    for (var i = 0u; i < TILE_RIGHT_LOADS; i++) {
        let load = i * TILE_THREADS + id;
        let at = tile_origin(load, TILE_COLUMNS, TILE_RIGHT_TURNED);
        tile_right_next[i] = Raw8();
        if (TILE_COLUMNS * TILE_PIECES % TILE_THREADS == 0u || load < TILE_COLUMNS * TILE_PIECES) && (depth % DEPTH == 0u || start + at.y < depth) {
            tile_right_next[i] = tile_right(which, group.x * TILE_COLUMNS + at.x, start + at.y);
        }
    }
}

// Each piece's owners are rotated by this much, which keeps writers on different banks.
fn tile_turn(piece: u32) -> u32 {
    return piece * ((7u + TILE_PIECES) / TILE_PIECES);
}

fn tile_publish(which: u32, group: vec2<u32>, id: u32) {
    for (var i = 0u; i < TILE_LEFT_LOADS; i++) {
        let load = i * TILE_THREADS + id;
        let at = tile_origin(load, TILE_ROWS, TILE_LEFT_TURNED);
        let piece = at.y / 8u;
        if TILE_ROWS * TILE_PIECES % TILE_THREADS == 0u || load < TILE_ROWS * TILE_PIECES {
            for (var j = 0u; j < 8u; j++) {
                let run = at.x / 4u + select(0u, j / 4u, TILE_LEFT_TURNED);
                let place = select(vec2(j, at.x % 4u), vec2(at.y % 8u, j % 4u), TILE_LEFT_TURNED);
                tile_left_slab[place.x][run / SIDE_T][piece][(run + tile_turn(piece)) % SIDE_T][place.y] = tile_left_next[i][j / 4u][j % 4u];
            }
        }
    }
    for (var i = 0u; i < TILE_RIGHT_LOADS; i++) {
        let load = i * TILE_THREADS + id;
        let at = tile_origin(load, TILE_COLUMNS, TILE_RIGHT_TURNED);
        let piece = at.y / 8u;
        if TILE_COLUMNS * TILE_PIECES % TILE_THREADS == 0u || load < TILE_COLUMNS * TILE_PIECES {
            var eight = tile_decode(which, group.x * TILE_COLUMNS + at.x, tile_right_next[i]);
            for (var j = 0u; j < 8u; j++) {
                let run = at.x / 4u + select(0u, j / 4u, TILE_RIGHT_TURNED);
                let place = select(vec2(j, at.x % 4u), vec2(at.y % 8u, j % 4u), TILE_RIGHT_TURNED);
                tile_right_slab[place.x][run / SIDE_N][piece][(run + tile_turn(piece)) % SIDE_N][place.y] = eight[j / 4u][j % 4u];
            }
        }
    }
}

fn tile_multiply_piece(id: u32, piece: u32) {
    let owner = (tile_place(id) + tile_turn(piece)) % vec2(SIDE_T, SIDE_N);
    var right: array<array<f32, 4>, TILE_RUNS>;
    for (var k = 0u; k < 8u; k++) {
        for (var j = 0u; j < TILE_RUNS; j++) {
            right[j] = tile_right_slab[k][j][piece][owner.y];
        }
        for (var i = 0u; i < PER_T; i++) {
            let left = tile_left_slab[k][i / 4u][piece][owner.x][i % 4u];
            for (var step = 0u; step < PER_N; step++) {
                let j = select(step, PER_N - 1u - step, i % 2u == 1u); // to and fro, so that every product shares a factor with the last
                tile_sums[i * TILE_RUNS + j / 4u][j % 4u] = fma(left, right[j / 4u][j % 4u], tile_sums[i * TILE_RUNS + j / 4u][j % 4u]);
            }
        }
    }
}

// Each turn adds up one run for every slice, and moves the sums along by one, with the total at their end.
// Indexing them by the turn would put them in memory, since drivers do not unroll a loop with a barrier.
fn tile_add_slices(id: u32) {
    let slice = id / TILE_TEAM % SLICES;
    for (var turn = 0u; turn < TILE_OWN_ROWS * TILE_RUNS; turn++) {
        for (var s = 0u; s < SLICES; s++) {
            tile_shares[s][slice][id % TILE_TEAM] = tile_sum(s * TILE_OWN_ROWS * TILE_RUNS);
        }
        workgroupBarrier();
        var total = tile_shares[slice][0][id % TILE_TEAM];
        for (var s = 1u; s < SLICES; s++) {
            total += tile_shares[slice][s][id % TILE_TEAM];
        }
        for (var i = 1u; i < PER_T * TILE_RUNS; i++) {
            tile_sums[i - 1u] = tile_sums[i];
        }
        tile_sums[PER_T * TILE_RUNS - 1u] = array(total.x, total.y, total.z, total.w);
        workgroupBarrier();
    }
}

fn tile_multiply_unstaged(which: u32, group: vec2<u32>, id: u32, depth: u32) {
    var right: array<mat2x4<f32>, PER_N>;
    for (var k = 0u; k < depth; k += 8u) {
        for (var j = 0u; j < PER_N; j++) {
            let row = tile_column(group, id, j / 4u) + j % 4u;
            right[j] = tile_decode(which, row, tile_right(which, row, k));
        }
        for (var i = 0u; i < TILE_OWN_ROWS; i++) {
            let left = tile_left(which, tile_row(group, id, i), k);
            for (var j = 0u; j < PER_N; j++) {
                let at = (PER_T - TILE_OWN_ROWS + i) * TILE_RUNS + j / 4u;
                tile_sums[at][j % 4u] = add_dot(add_dot(tile_sums[at][j % 4u], left[0], right[j][0]), left[1], right[j][1]);
            }
        }
    }
}

// Works out a tile of the product over depth columns, for tile_result.
fn tile_multiply(which: u32, group: vec2<u32>, id: u32, depth: u32) {
    tile_sums = array<array<f32, 4>, (PER_T * TILE_RUNS)>();
    if !STAGED {
        tile_multiply_unstaged(which, group, id, depth);
        return;
    }
    tile_fetch(which, group, id, 0u, depth);
    for (var start = 0u; start < depth; start += DEPTH) {
        tile_publish(which, group, id);
        workgroupBarrier();
        // The branch also keeps the driver from moving the loads down to where they are needed.
        if start + DEPTH < depth {
            tile_fetch(which, group, id, start + DEPTH, depth);
        }
        for (var piece = 0u; piece < TILE_PIECES; piece += SLICES) {
            tile_multiply_piece(id, piece + id / TILE_TEAM % SLICES);
        }
        workgroupBarrier();
    }
    if SLICES > 1u {
        tile_add_slices(id);
    }
}
