// y = activation(x w_gateᵀ + bias_gate) × (x w_upᵀ + bias_up), for many tokens, on library/tiles.wgsl.
//
// The first half of a tile's columns are rows of w_gate and the second half the same rows of w_up, so that an invocation
// ends with both factors of its outputs.
//
//! op gated_linear
//! grid groups(T, SIDE_T * PER_T), groups(N, HALF)
//! require PER_T % 4 == 0 && PER_N % 4 == 0 && (SIDE_T % 2 == 0 || SIDE_T == 1)
//! require PER_T % SLICES == 0 && DEPTH % (8 * SLICES) == 0
//! require PER_N % 8 == 0
//! tune SIDE_T 4 8 16 32
//! tune SIDE_N 4 8 16 32
//! tune PER_T 4 8
//! tune SLICES 1 2 4
//! tune DEPTH 16 32 64

override K: u32;
override N: u32;
override ACTIVATION: u32;

override SIDE_T: u32 = 8;
override SIDE_N: u32 = 8;
override PER_T: u32 = 8;
override PER_N: u32 = 8;
override SLICES: u32 = 2;
override DEPTH: u32 = 16;
override STAGED: bool = true;

const HALF: u32 = SIDE_N * PER_N / 2u;

fn output_of(column: u32) -> u32 {
    return column / TILE_COLUMNS * HALF + column % HALF;
}

fn tile_left(which: u32, t: u32, k: u32) -> mat2x4<f32> {
    return x_at8(min(t, batch.count - 1u), k);
}

fn tile_right(which: u32, column: u32, k: u32) -> Raw8 {
    if column % TILE_COLUMNS < HALF {
        return w_gate_raw8(min(output_of(column), N - 1u), k);
    }
    return w_up_raw8(min(output_of(column), N - 1u), k);
}

fn tile_decode(which: u32, column: u32, raw: Raw8) -> mat2x4<f32> {
    if column % TILE_COLUMNS < HALF {
        return w_gate_decode8(raw);
    }
    return w_up_decode8(raw);
}

@compute @workgroup_size(TILE_THREADS)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) id: u32) {
    tile_multiply(0u, group.yx, id, K);
    for (var i = 0u; i < TILE_OWN_ROWS; i++) {
        for (var j = 0u; j < TILE_RUNS / 2u; j++) {
            let t = tile_row(group.yx, id, i);
            let n = output_of(tile_column(group.yx, id, j));
            if t < batch.count && n < N {
                let gate = activation4(ACTIVATION, tile_result(i, j) + bias_gate_at4(0u, n));
                y_set4(t, n, gate * (tile_result(i, j + TILE_RUNS / 2u) + bias_up_at4(0u, n)));
            }
        }
    }
}
