// A product, left × rightᵀ, on cooperative matrices: f16 factors and f32 sums.
//
// A workgroup owns TILE_T × TILE_N of the result, and shares it among TEAMS_T × TEAMS_N subgroups. With SLICES there are
// that many times as many, each of which sums a share of the depth: that keeps a GPU full when there are few tiles.
// The factors pass through workgroup memory DEPTH columns at a time. A slab takes less time to multiply than memory takes
// to answer, so the next AHEAD are already on their way, into registers.
//
// The kernel declares those constants and three functions, in which `which` tells apart its products:
//   coop_left(which, row, k) -> vec4<u32>    eight halves from column k of a row, even a row past the end
//   coop_right(which, row, k) -> Raw8        the same, not yet decoded
//   coop_decode(which, row, k, raw) -> vec4<u32>
// Its header has the require lines of matmul_coop.

// A kernel may declare that a factor is stored transposed. Its function then gives one column of eight rows, and its slab
// is transposed too.
const COOP_LEFT_TURNED: bool = false;
const COOP_RIGHT_TURNED: bool = false;

const COOP_TEAMS: u32 = TEAMS_T * TEAMS_N;
const COOP_THREADS: u32 = COOP_TEAMS * SLICES * SUBGROUP_SIZE;
const COOP_DOWN: u32 = TILE_T / TEAMS_T / MATRIX_TILE; // a subgroup's matrices
const COOP_RUNS: u32 = TILE_N / TEAMS_N / MATRIX_TILE;
const COOP_LINE: u32 = MATRIX_TILE / 4u; // runs of four in a matrix's row
const COOP_FOURS: u32 = MATRIX_TILE * COOP_LINE / SUBGROUP_SIZE; // those that an invocation has of a matrix
const COOP_OWN_ROWS: u32 = COOP_DOWN * COOP_FOURS;
const COOP_PIECES: u32 = DEPTH / 8u;
const COOP_LEFT_LOADS: u32 = (TILE_T * COOP_PIECES + COOP_THREADS - 1u) / COOP_THREADS;
const COOP_RIGHT_LOADS: u32 = (TILE_N * COOP_PIECES + COOP_THREADS - 1u) / COOP_THREADS;
// The values in a line of each slab, and the runs of four from one to the next, whose padding keeps them on different banks.
const COOP_LEFT_WIDTH: u32 = select(DEPTH, TILE_T, COOP_LEFT_TURNED);
const COOP_RIGHT_WIDTH: u32 = select(DEPTH, TILE_N, COOP_RIGHT_TURNED);
const COOP_LEFT_PITCH: u32 = (COOP_LEFT_WIDTH + 8u) / 4u;
const COOP_RIGHT_PITCH: u32 = (COOP_RIGHT_WIDTH + 8u) / 4u;

var<workgroup> coop_left_slab: array<vec4<f16>, (TILE_T * DEPTH / COOP_LEFT_WIDTH * COOP_LEFT_PITCH)>;
var<workgroup> coop_right_slab: array<vec4<f16>, (TILE_N * DEPTH / COOP_RIGHT_WIDTH * COOP_RIGHT_PITCH)>;
// A matrix's elements can be reached only through memory.
var<workgroup> coop_shares: array<vec4<f32>, (COOP_THREADS * COOP_FOURS)>;

var<private> coop_left_next: array<array<vec4<u32>, COOP_LEFT_LOADS>, AHEAD>;
var<private> coop_right_next: array<array<Raw8, COOP_RIGHT_LOADS>, AHEAD>;
var<private> coop_results: array<array<vec4<f32>, COOP_RUNS>, COOP_OWN_ROWS>;

// The first row and column of an invocation's subgroup in the tile, and its slice.
fn coop_place(id: u32) -> vec3<u32> {
    let team = id / SUBGROUP_SIZE;
    return vec3(team / TEAMS_N % TEAMS_T * (TILE_T / TEAMS_T), team % TEAMS_N * MATRIX_TILE, team / COOP_TEAMS % SLICES);
}

// Whether an invocation ends with results.
fn coop_owns(id: u32) -> bool {
    return coop_place(id).z == 0u;
}

// The row of an invocation's results i, below COOP_OWN_ROWS. tile is the workgroup's column and row.
fn coop_row(tile: vec2<u32>, id: u32, i: u32) -> u32 {
    return tile.y * TILE_T + coop_place(id).x + (i * SUBGROUP_SIZE + id % SUBGROUP_SIZE) / COOP_LINE;
}

// The first column of its run of four j, below COOP_RUNS.
fn coop_column(tile: vec2<u32>, id: u32, j: u32) -> u32 {
    return tile.x * TILE_N + j * TEAMS_N * MATRIX_TILE + coop_place(id).y + id % COOP_LINE * 4u;
}

// One of an invocation's loads of eight values.
struct CoopLoad {
    row: u32,    // in the tile
    k: u32,      // in the slab
    line: u32,   // of the slab's memory
    four: u32,   // in that line
    needed: bool,
}

// Load i, for a slab of so many rows.
fn coop_load(id: u32, i: u32, count: u32, turned: bool) -> CoopLoad {
    let pieces = select(DEPTH, count, turned) / 8u;
    let line = i * (COOP_THREADS / pieces) + id % COOP_THREADS / pieces;
    let piece = id % pieces;
    let origin = select(vec2(line, piece * 8u), vec2(piece * 8u, line), turned);
    let needed = count * COOP_PIECES % COOP_THREADS == 0u || line < select(count, DEPTH, turned);
    return CoopLoad(origin.x, origin.y, line, piece * 2u, needed);
}

fn coop_fetch(which: u32, tile: vec2<u32>, id: u32, stage: u32, start: u32, depth: u32) {
    @unroll for (var i = 0u; i < COOP_LEFT_LOADS; i++) {
        let load = coop_load(id, i, TILE_T, COOP_LEFT_TURNED);
        coop_left_next[stage][i] = vec4(0u);
        if (depth % DEPTH == 0u || start + load.k < depth) && load.needed {
            coop_left_next[stage][i] = coop_left(which, tile.y * TILE_T + load.row, start + load.k);
        }
    }
    @unroll for (var i = 0u; i < COOP_RIGHT_LOADS; i++) {
        let load = coop_load(id, i, TILE_N, COOP_RIGHT_TURNED);
        coop_right_next[stage][i] = Raw8();
        if (depth % DEPTH == 0u || start + load.k < depth) && load.needed {
            coop_right_next[stage][i] = coop_right(which, tile.x * TILE_N + load.row, start + load.k);
        }
    }
}

fn coop_publish(which: u32, tile: vec2<u32>, id: u32, stage: u32, start: u32) {
    @unroll for (var i = 0u; i < COOP_LEFT_LOADS; i++) {
        let load = coop_load(id, i, TILE_T, COOP_LEFT_TURNED);
        if load.needed {
            let at = load.line * COOP_LEFT_PITCH + load.four;
            coop_left_slab[at] = four_halves(coop_left_next[stage][i].xy);
            coop_left_slab[at + 1u] = four_halves(coop_left_next[stage][i].zw);
        }
    }
    @unroll for (var i = 0u; i < COOP_RIGHT_LOADS; i++) {
        let load = coop_load(id, i, TILE_N, COOP_RIGHT_TURNED);
        if load.needed {
            let words = coop_decode(which, tile.x * TILE_N + load.row, start + load.k, coop_right_next[stage][i]);
            let at = load.line * COOP_RIGHT_PITCH + load.four;
            coop_right_slab[at] = four_halves(words.xy);
            coop_right_slab[at + 1u] = four_halves(words.zw);
        }
    }
}

// A slab's matrix at a row, and at a column that counts in fours.
fn coop_left_matrix(row: u32, column: u32) -> coop_mat<f16, A> {
    if COOP_LEFT_TURNED {
        return coopLoad<coop_mat<f16, A>>(&coop_left_slab[column * 4u * COOP_LEFT_PITCH + row / 4u], COOP_LEFT_PITCH);
    }
    return coopLoadT<coop_mat<f16, A>>(&coop_left_slab[row * COOP_LEFT_PITCH + column], COOP_LEFT_PITCH);
}

fn coop_right_matrix(row: u32, column: u32) -> coop_mat<f16, B> {
    if COOP_RIGHT_TURNED {
        return coopLoadT<coop_mat<f16, B>>(&coop_right_slab[column * 4u * COOP_RIGHT_PITCH + row / 4u], COOP_RIGHT_PITCH);
    }
    return coopLoad<coop_mat<f16, B>>(&coop_right_slab[row * COOP_RIGHT_PITCH + column], COOP_RIGHT_PITCH);
}

fn coop_multiply_slab(id: u32, sums: ptr<function, array<array<coop_mat<f32, C>, COOP_RUNS>, COOP_DOWN>>) {
    let place = coop_place(id);
    @unroll for (var step = 0u; step < DEPTH / SLICES / MATRIX_TILE; step++) {
        let column = place.z * (DEPTH / SLICES / 4u) + step * COOP_LINE;
        var right: array<coop_mat<f16, B>, COOP_RUNS>;
        @unroll for (var j = 0u; j < COOP_RUNS; j++) {
            right[j] = coop_right_matrix(place.y + j * TEAMS_N * MATRIX_TILE, column);
        }
        @unroll for (var i = 0u; i < COOP_DOWN; i++) {
            let left = coop_left_matrix(place.x + i * MATRIX_TILE, column);
            @unroll for (var j = 0u; j < COOP_RUNS; j++) {
                (*sums)[i][j] = coopMultiplyAdd(left, right[j], (*sums)[i][j]);
            }
        }
    }
}

// Works out a tile of the product over depth columns, into coop_results.
fn coop_multiply(which: u32, tile: vec2<u32>, id: u32, depth: u32) {
    var sums: array<array<coop_mat<f32, C>, COOP_RUNS>, COOP_DOWN>;
    @unroll for (var stage = 0u; stage < AHEAD; stage++) {
        if stage * DEPTH < depth {
            coop_fetch(which, tile, id, stage, stage * DEPTH, depth);
        }
    }
    for (var first = 0u; first < depth; first += AHEAD * DEPTH) {
        @unroll for (var stage = 0u; stage < AHEAD; stage++) {
            let start = first + stage * DEPTH;
            if stage == 0u || depth % (AHEAD * DEPTH) == 0u || start < depth {
                workgroupBarrier();
                coop_publish(which, tile, id, stage, start);
                workgroupBarrier();
                // The branch also keeps the driver from moving the loads down to where they are needed.
                if start + AHEAD * DEPTH < depth {
                    coop_fetch(which, tile, id, stage, start + AHEAD * DEPTH, depth);
                }
                coop_multiply_slab(id, &sums);
            }
        }
    }
    @unroll for (var i = 0u; i < COOP_DOWN; i++) {
        @unroll for (var j = 0u; j < COOP_RUNS; j++) {
            coopStoreT(sums[i][j], &coop_shares[id / SUBGROUP_SIZE * SUBGROUP_SIZE * COOP_FOURS], COOP_LINE);
            coop_collect(id, i, j);
        }
    }
}

fn coop_meet() {
    if SLICES == 1u {
        subgroupBarrier();
    } else {
        workgroupBarrier();
    }
}

// Takes an invocation's part of the matrix (i, j) out of coop_shares, and adds up its slices.
fn coop_collect(id: u32, i: u32, j: u32) {
    coop_meet();
    @unroll for (var four = 0u; four < COOP_FOURS; four++) {
        let at = (id / SUBGROUP_SIZE % COOP_TEAMS * COOP_FOURS + four) * SUBGROUP_SIZE + id % SUBGROUP_SIZE;
        var sum = coop_shares[at];
        @unroll for (var slice = 0u; slice < SLICES - 1u; slice++) {
            sum += coop_shares[at + (slice + 1u) * COOP_TEAMS * SUBGROUP_SIZE * COOP_FOURS];
        }
        coop_results[i * COOP_FOURS + four][j] = sum;
    }
    coop_meet();
}
