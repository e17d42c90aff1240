// What expert_linear computes, for many tokens: each expert's weights are read once for all the tokens that chose it.
//
// sort lists the choices that name each expert. In multiply a workgroup owns some columns of one expert, and runs a
// register-tiled product down that list.
//
//! op expert_linear
//! grid sort: EXPERTS
//! grid multiply: groups(N, SIDE_N * PER_N), EXPERTS
//! scratch lists EXPERTS * (T * CHOSEN + 1)
//! require PER_T % 4 == 0 && PER_N % 4 == 0 && (SIDE_T % 2 == 0 || SIDE_T == 1)
//! require PER_T % SLICES == 0 && DEPTH % (8 * SLICES) == 0
//! tune SIDE_T 4 8 16 32
//! tune SIDE_N 4 8 16 32
//! tune PER_T 4 8
//! tune PER_N 4 8
//! tune SLICES 1 2 4
//! tune DEPTH 16 32 64

override K: u32;
override N: u32;
override EXPERTS: u32;
override CHOSEN: u32;
override SEPARATE: bool;
override FIRST: u32;
override ENTRIES: u32;

override SIDE_T: u32 = 8;
override SIDE_N: u32 = 16;
override PER_T: u32 = 4;
override PER_N: u32 = 4;
override SLICES: u32 = 1;
override DEPTH: u32 = 32;
override STAGED: bool = true;

// Each expert's number of choices, and then each expert's choices.
@group(0) @binding(0) var<storage, read_write> lists: array<u32>;

var<workgroup> listed: atomic<u32>;
var<workgroup> choices: u32; // a loop with barriers needs a bound that is known to be the same for all

fn place(expert: u32, i: u32) -> u32 {
    return EXPERTS + expert * batch.count * CHOSEN + i;
}

@compute @workgroup_size(64)
fn sort(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) id: u32) {
    for (var choice = id; choice < batch.count * CHOSEN; choice += 64u) {
        if expert_index(ids_at(choice / CHOSEN, choice % CHOSEN), EXPERTS) == group.x {
            lists[place(group.x, atomicAdd(&listed, 1u))] = choice;
        }
    }
    workgroupBarrier();
    if id == 0u {
        lists[group.x] = atomicLoad(&listed);
    }
}

fn tile_left(expert: u32, i: u32, k: u32) -> mat2x4<f32> {
    let choice = lists[place(expert, min(i, lists[expert] - 1u))];
    return x_at8(select(choice / CHOSEN, choice, SEPARATE), k);
}

fn tile_right(expert: u32, n: u32, k: u32) -> Raw8 {
    return w_raw8(min(expert * N + n - FIRST, ENTRIES - 1u), k);
}

fn tile_decode(expert: u32, n: u32, raw: Raw8) -> mat2x4<f32> {
    return w_decode8(raw);
}

@compute @workgroup_size(TILE_THREADS)
fn multiply(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) id: u32) {
    let expert = group.y;
    let held = (expert + 1u) * N > FIRST && expert * N < FIRST + ENTRIES;
    if id == 0u {
        choices = select(0u, lists[expert], held);
    }
    let count = workgroupUniformLoad(&choices);
    for (var tile = vec2(group.x, 0u); tile.y * TILE_ROWS < count; tile.y++) {
        tile_multiply(expert, tile, id, K);
        for (var i = 0u; i < TILE_OWN_ROWS; i++) {
            for (var j = 0u; j < PER_N; j++) {
                let n = tile_column(tile, id, j / 4u) + j % 4u;
                if tile_row(tile, id, i) < count && n < N && expert * N + n - FIRST < ENTRIES {
                    y_set(lists[place(expert, tile_row(tile, id, i))], n, tile_result(i, j / 4u)[j % 4u]);
                }
            }
        }
    }
}
