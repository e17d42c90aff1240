// multiply, on cooperative matrices. A w that is STORED is a model's weight, and is read as it is.
//
// Any other factor is first scaled into f16's range and rounded, with a power of two for each row of a and each column
// of b, so that small derivatives keep their digits. round_rows does that for the factors that are summed along their
// rows, as one matrix of x above w. round_columns does it for those that are summed down their columns, as one matrix
// of x beside w. For a result of very few rows, such as a bias's derivative, that would cost more than it saves.
//
//! op multiply
//! arithmetic f16
//! let ROWS = select(T * RUNS + select(0, N, TRANSPOSED), 0, OUTER)
//! let ROUNDINGS = groups(ROWS, select(1, 8, K <= 1024))
//! grid round_rows: min(ROUNDINGS, 32768), groups(ROUNDINGS, 32768)
//! grid round_columns: groups(EIGHTS, LANES)
//! grid main: groups(select(T * RUNS, M, OUTER), TILE_T), groups(N, TILE_N)
//! scratch coop_halves max(1, ROWS * groups(K, 8)) * 4
//! scratch coop_scales max(1, ROWS)
//! scratch column_halves max(1, select(K, T * RUNS, OUTER) * EIGHTS) * 4
//! scratch column_scales max(1, EIGHTS) * 8
//! require TILE_T % (TEAMS_T * MATRIX_TILE) == 0 && TILE_N % (TEAMS_N * MATRIX_TILE) == 0
//! require DEPTH % (SLICES * MATRIX_TILE) == 0 && TEAMS_T * TEAMS_N * SLICES * SUBGROUP_SIZE % (DEPTH / 8) == 0
//! require M >= 8 || !OUTER
//! require AHEAD >= 1 && TEAMS_T * TEAMS_N * SLICES * SUBGROUP_SIZE % (max(TILE_T, TILE_N) / 8) == 0

override M: u32;
override N: u32;
override RUNS: u32;
override FIRST: u32;
override ENTRIES: u32;
override TRANSPOSED: bool;
override OUTER: bool;
override STORED: bool;

override TILE_T: u32 = 2 * MATRIX_TILE;
override TILE_N: u32 = 2 * MATRIX_TILE;
override TEAMS_T: u32 = 2;
override TEAMS_N: u32 = 2;
override SLICES: u32 = 1;
override DEPTH: u32 = 2 * MATRIX_TILE;
override AHEAD: u32 = 1;

override COOP_LEFT_TURNED: bool = OUTER;
override COOP_RIGHT_TURNED: bool = !TRANSPOSED;

// For library/coop_rows.wgsl.
const K: u32 = ENTRIES;
const TERMS: u32 = 1u;
const NORM: bool = false;
const NORM_OFFSET: f32 = 0.0;
const EPSILON: f32 = 0.0;

// The runs of eight columns that round_columns takes of x, and in all. A workgroup owns LANES of them.
override X_EIGHTS: u32 = select(0, groups(M, 8), OUTER);
override EIGHTS: u32 = X_EIGHTS + select(groups(N, 8), 0, TRANSPOSED || STORED);
const LANES: u32 = 4u;
const LINES: u32 = COOP_ROUNDERS / LANES;
const AT_ONCE: u32 = 4u; // rows whose loads are in flight together

@group(0) @binding(0) var<storage, read_write> column_halves: array<vec4<u32>>;
@group(0) @binding(1) var<storage, read_write> column_scales: array<vec4<f32>>;

var<workgroup> column_sizes: array<array<mat2x4<f32>, LANES>, (COOP_ROUNDERS / SUBGROUP_SIZE)>;

fn runs() -> u32 {
    return batch.count * RUNS;
}

fn depth() -> u32 {
    return select(K, runs(), OUTER);
}

fn coop_input(row: u32, k: u32) -> mat2x4<f32> {
    if TRANSPOSED && row >= runs() {
        return w_at8(row - runs(), k);
    }
    return x_at8(row, FIRST + k);
}

fn coop_norm(k: u32) -> mat2x4<f32> {
    return mat2x4<f32>();
}

@compute @workgroup_size(COOP_ROUNDERS)
fn round_rows(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) id: u32) {
    coop_round(group.y * 32768u + group.x, id, runs() + select(0u, N, TRANSPOSED));
}

fn column_input(row: u32, eight: u32) -> mat2x4<f32> {
    if eight < X_EIGHTS {
        return x_at8(row, eight * 8u);
    }
    return w_at8(row, (eight - X_EIGHTS) * 8u);
}

fn larger8(a: mat2x4<f32>, b: mat2x4<f32>) -> mat2x4<f32> {
    return mat2x4(max(a[0], abs(b[0])), max(a[1], abs(b[1])));
}

// half_scales of four values: the powers, and their inverses.
fn four_scales(largest: vec4<f32>) -> mat2x4<f32> {
    return transpose(mat4x2(half_scales(largest.x), half_scales(largest.y), half_scales(largest.z), half_scales(largest.w)));
}

@compute @workgroup_size(COOP_ROUNDERS)
fn round_columns(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) id: u32) {
    let eight = min(group.x * LANES + id % LANES, max(EIGHTS, 1u) - 1u);
    let last = depth() - 1u;
    var largest = mat2x4<f32>();
    for (var row = id / LANES; row <= last; row += AT_ONCE * LINES) {
        @unroll for (var i = 0u; i < AT_ONCE; i++) {
            largest = larger8(largest, column_input(min(row + i * LINES, last), eight));
        }
    }
    for (var gap = LANES; gap < SUBGROUP_SIZE; gap *= 2u) {
        largest = larger8(largest, mat2x4(subgroupShuffleXor(largest[0], gap), subgroupShuffleXor(largest[1], gap)));
    }
    if id % SUBGROUP_SIZE < LANES {
        column_sizes[id / SUBGROUP_SIZE][id % LANES] = largest;
    }
    workgroupBarrier();
    for (var team = 0u; team < COOP_ROUNDERS / SUBGROUP_SIZE; team++) {
        largest = larger8(largest, column_sizes[team][id % LANES]);
    }
    let low = four_scales(largest[0]);
    let high = four_scales(largest[1]);
    if id < LANES {
        column_scales[2u * eight] = low[1];
        column_scales[2u * eight + 1u] = high[1];
    }
    for (var row = id / LANES; row <= last; row += AT_ONCE * LINES) {
        var values: array<mat2x4<f32>, AT_ONCE>;
        @unroll for (var i = 0u; i < AT_ONCE; i++) {
            values[i] = column_input(min(row + i * LINES, last), eight);
        }
        @unroll for (var i = 0u; i < AT_ONCE; i++) {
            column_halves[min(row + i * LINES, last) * EIGHTS + eight] = pack_halves(mat2x4(values[i][0] * low[0], values[i][1] * high[0]));
        }
    }
}

fn coop_left(which: u32, row: u32, k: u32) -> vec4<u32> {
    if OUTER {
        return column_halves[k * EIGHTS + min(row, M - 1u) / 8u];
    }
    return coop_rounded(min(row, runs() - 1u), k);
}

fn coop_right(which: u32, n: u32, k: u32) -> Raw8 {
    if STORED {
        return w_raw8(k, min(n, (N - 1u) / 8u * 8u));
    } else if TRANSPOSED {
        return Raw8(coop_rounded(runs() + min(n, N - 1u), k), vec4(0u));
    }
    return Raw8(column_halves[k * EIGHTS + X_EIGHTS + min(n, N - 1u) / 8u], vec4(0u));
}

fn coop_decode(which: u32, n: u32, k: u32, raw: Raw8) -> vec4<u32> {
    if STORED {
        return w_halves8(raw);
    }
    return raw.low;
}

fn row_scale(row: u32) -> f32 {
    if OUTER {
        return column_scales[row / 4u][row % 4u];
    }
    return coop_scales[row];
}

fn four_column_scales(n: u32) -> vec4<f32> {
    if STORED {
        return vec4(1.0);
    } else if TRANSPOSED {
        let at = runs() + min(n + vec4(0u, 1u, 2u, 3u), vec4(N - 1u));
        return vec4(coop_scales[at.x], coop_scales[at.y], coop_scales[at.z], coop_scales[at.w]);
    }
    return column_scales[2u * X_EIGHTS + n / 4u];
}

@compute @workgroup_size(COOP_THREADS)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) id: u32) {
    let height = select(runs(), M, OUTER);
    coop_multiply(0u, group.yx, id, depth());
    if !coop_owns(id) {
        return;
    }
    // All the scales are read before anything is written, so that the loads overlap.
    @unroll for (var i = 0u; i < COOP_OWN_ROWS; i++) {
        let row = min(coop_row(group.yx, id, i), height - 1u);
        @unroll for (var j = 0u; j < COOP_RUNS; j++) {
            let n = min(coop_column(group.yx, id, j), (N - 1u) / 4u * 4u);
            coop_results[i][j] = coop_results[i][j] * row_scale(row) * four_column_scales(n);
            if FIRST > 0u {
                coop_results[i][j] += y_at4(row, n);
            }
        }
    }
    @unroll for (var i = 0u; i < COOP_OWN_ROWS; i++) {
        let row = coop_row(group.yx, id, i);
        @unroll for (var j = 0u; j < COOP_RUNS; j++) {
            let n = coop_column(group.yx, id, j);
            if row < height && n < N {
                y_set4(row, n, coop_results[i][j]);
            }
        }
    }
}
