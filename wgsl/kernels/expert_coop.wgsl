// What expert_tiled computes, on cooperative matrices: library/coop_rows.wgsl rounds x, sort lists the choices that name
// each expert, and in main a workgroup owns some columns of one expert and runs library/coop.wgsl down that list.
//
//! op expert_linear
//! arithmetic f16 if TERMS == 1
//! let INPUTS = T * select(1, CHOSEN, SEPARATE)
//! let ROUNDINGS = groups(INPUTS, select(1, 8, K <= 1024))
//! grid round_rows: min(ROUNDINGS, 32768), groups(ROUNDINGS, 32768)
//! grid sort: EXPERTS
//! grid main: groups(N, TILE_N), EXPERTS
//! scratch coop_halves INPUTS * groups(K, 8) * 4 * min(TERMS, 2)
//! scratch coop_scales INPUTS
//! scratch lists EXPERTS * (T * CHOSEN + 1)
//! require TILE_T % (TEAMS_T * MATRIX_TILE) == 0 && TILE_N % (TEAMS_N * MATRIX_TILE) == 0
//! require DEPTH % (SLICES * MATRIX_TILE) == 0 && TEAMS_T * TEAMS_N * SLICES * SUBGROUP_SIZE % (DEPTH / 8) == 0
//! require AHEAD >= 1 && TERMS >= 1 && TERMS <= 3
//! tune TILE_T 16 32 64 128
//! tune TILE_N 32 64 128
//! tune TEAMS_T 1 2
//! tune TEAMS_N 1 2 4
//! tune SLICES 1 2 4
//! tune DEPTH 32 64 128
//! tune AHEAD 1 2 3

override K: u32;
override N: u32;
override EXPERTS: u32;
override CHOSEN: u32;
override SEPARATE: bool;
override FIRST: u32;
override ENTRIES: u32;

override TERMS: u32 = 1;
override TILE_T: u32 = 2 * MATRIX_TILE;
override TILE_N: u32 = 2 * MATRIX_TILE;
override TEAMS_T: u32 = 2;
override TEAMS_N: u32 = 2;
override SLICES: u32 = 1;
override DEPTH: u32 = 2 * MATRIX_TILE;
override AHEAD: u32 = 1;

const NORM: bool = false;
const NORM_OFFSET: f32 = 0.0;
const EPSILON: f32 = 0.0;

// Each expert's number of choices, and then each expert's choices.
@group(0) @binding(0) var<storage, read_write> lists: array<u32>;

var<workgroup> listed: atomic<u32>;

fn coop_input(row: u32, k: u32) -> mat2x4<f32> {
    return x_at8(row, k);
}

fn coop_norm(k: u32) -> mat2x4<f32> {
    return mat2x4<f32>();
}

@compute @workgroup_size(COOP_ROUNDERS)
fn round_rows(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) id: u32) {
    coop_round(group.y * 32768u + group.x, id, batch.count * select(1u, CHOSEN, SEPARATE));
}

fn entry(expert: u32, i: u32) -> u32 {
    return EXPERTS + expert * batch.count * CHOSEN + i;
}

@compute @workgroup_size(256)
fn sort(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) id: u32) {
    if id == 0u {
        atomicStore(&listed, 0u);
    }
    workgroupBarrier();
    for (var choice = id; choice < batch.count * CHOSEN; choice += 256u) {
        if expert_index(ids_at(choice / CHOSEN, choice % CHOSEN), EXPERTS) == group.x {
            lists[entry(group.x, atomicAdd(&listed, 1u))] = choice;
        }
    }
    workgroupBarrier();
    if id == 0u {
        lists[group.x] = atomicLoad(&listed);
    }
}

var<workgroup> choices: array<u32, TILE_T>; // of the tile under way

fn input_of(choice: u32) -> u32 {
    return select(choice / CHOSEN, choice, SEPARATE);
}

fn coop_left(expert: u32, i: u32, k: u32) -> vec4<u32> {
    return coop_rounded(input_of(choices[i % TILE_T]), k);
}

fn coop_right(expert: u32, n: u32, k: u32) -> Raw8 {
    return w_raw8(min(expert * N + n - FIRST, ENTRIES - 1u), coop_weight_column(k));
}

fn coop_decode(expert: u32, n: u32, k: u32, raw: Raw8) -> vec4<u32> {
    return coop_weight_term(k, w_decode8(raw), w_halves8(raw));
}

fn store(expert: u32, choice: u32, first: u32, four: vec4<f32>) {
    for (var i = 0u; i < 4u; i++) {
        if first + i < N && expert * N + first + i - FIRST < ENTRIES {
            y_set(choice, first + i, four[i]);
        }
    }
}

@compute @workgroup_size(COOP_THREADS)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) id: u32) {
    let expert = group.y;
    let held = (expert + 1u) * N > FIRST && expert * N < FIRST + ENTRIES;
    let count = select(0u, lists[expert], held);
    for (var tile = vec2(group.x, 0u); tile.y * TILE_T < count; tile.y++) {
        workgroupBarrier();
        for (var i = id; i < TILE_T; i += COOP_THREADS) {
            choices[i] = lists[entry(expert, min(tile.y * TILE_T + i, count - 1u))];
        }
        workgroupBarrier();
        coop_multiply(expert, tile, id, COOP_DEPTH);
        @unroll for (var i = 0u; i < COOP_OWN_ROWS; i++) {
            let choice = choices[coop_row(tile, id, i) % TILE_T];
            let scale = coop_scales[input_of(choice)];
            @unroll for (var j = 0u; j < COOP_RUNS; j++) {
                if coop_owns(id) && coop_row(tile, id, i) < count {
                    store(expert, choice, coop_column(tile, id, j), coop_results[i][j] * scale);
                }
            }
        }
    }
}
