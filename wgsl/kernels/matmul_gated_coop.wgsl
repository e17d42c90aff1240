// y = activation(norm(x) w_gateᵀ + bias_gate) × (norm(x) w_upᵀ + bias_up), for many tokens, as matmul_coop computes a product.
//
// The first half of a tile's columns are rows of w_gate and the second half the same rows of w_up, so that an invocation
// ends with both factors of its outputs.
//
//! op gated_linear
//! arithmetic f16 if TERMS == 1
//! let ROUNDINGS = groups(T, select(1, 8, K <= 1024))
//! grid round_rows: min(ROUNDINGS, 32768), groups(ROUNDINGS, 32768)
//! grid main: groups(T, TILE_T), groups(N, HALF)
//! scratch coop_halves T * groups(K, 8) * 4 * min(TERMS, 2)
//! scratch coop_scales T
//! require TILE_T % (TEAMS_T * MATRIX_TILE) == 0 && HALF % (TEAMS_N * MATRIX_TILE) == 0
//! require DEPTH % (SLICES * MATRIX_TILE) == 0 && TEAMS_T * TEAMS_N * SLICES * SUBGROUP_SIZE % (DEPTH / 8) == 0
//! require AHEAD >= 1 && TERMS >= 1 && TERMS <= 3
//! tune TILE_T 16 32 64 128 256
//! tune TILE_N 32 64 128 256
//! tune TEAMS_T 1 2 4
//! tune TEAMS_N 1 2 4
//! tune SLICES 1 2 4
//! tune DEPTH 32 64 128
//! tune AHEAD 1 2 3

override K: u32;
override N: u32;
override ACTIVATION: u32;
override NORM: bool;
override NORM_OFFSET: f32;
override EPSILON: f32;

override TERMS: u32 = 1;
override TILE_T: u32 = 2 * MATRIX_TILE;
override TILE_N: u32 = 2 * MATRIX_TILE;
override TEAMS_T: u32 = 2;
override TEAMS_N: u32 = 1;
override SLICES: u32 = 1;
override DEPTH: u32 = 2 * MATRIX_TILE;
override AHEAD: u32 = 1;

const HALF: u32 = TILE_N / 2u;

fn coop_input(t: u32, k: u32) -> mat2x4<f32> {
    return x_at8(t, k);
}

fn coop_norm(k: u32) -> mat2x4<f32> {
    return norm_at8(0u, k);
}

@compute @workgroup_size(COOP_ROUNDERS)
fn round_rows(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) id: u32) {
    coop_round(group.y * 32768u + group.x, id, batch.count);
}

fn output_of(column: u32) -> u32 {
    return column / TILE_N * HALF + column % HALF;
}

fn coop_left(which: u32, t: u32, k: u32) -> vec4<u32> {
    return coop_rounded(min(t, batch.count - 1u), k);
}

fn coop_right(which: u32, column: u32, k: u32) -> Raw8 {
    if column % TILE_N < HALF {
        return w_gate_raw8(min(output_of(column), N - 1u), coop_weight_column(k));
    }
    return w_up_raw8(min(output_of(column), N - 1u), coop_weight_column(k));
}

fn coop_decode(which: u32, column: u32, k: u32, raw: Raw8) -> vec4<u32> {
    if column % TILE_N < HALF {
        return coop_weight_term(k, w_gate_decode8(raw), w_gate_halves8(raw));
    }
    return coop_weight_term(k, w_up_decode8(raw), w_up_halves8(raw));
}

@compute @workgroup_size(COOP_THREADS)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) id: u32) {
    coop_multiply(0u, group.yx, id, COOP_DEPTH);
    if !coop_owns(id) {
        return;
    }
    var scales: array<f32, COOP_OWN_ROWS>;
    @unroll for (var i = 0u; i < COOP_OWN_ROWS; i++) {
        scales[i] = coop_scales[min(coop_row(group.yx, id, i), batch.count - 1u)];
    }
    @unroll for (var i = 0u; i < COOP_OWN_ROWS; i++) {
        let t = coop_row(group.yx, id, i);
        @unroll for (var j = 0u; j < COOP_RUNS / 2u; j++) {
            let n = output_of(coop_column(group.yx, id, j));
            if t < batch.count && n < N {
                let gate = activation4(ACTIVATION, coop_results[i][j] * scales[i] + bias_gate_at4(0u, n));
                y_set4(t, n, gate * (coop_results[i][j + COOP_RUNS / 2u] * scales[i] + bias_up_at4(0u, n)));
            }
        }
    }
}
