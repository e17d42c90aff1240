// q, k and v = norm(x) wᵀ + bias for their three matrices in one launch, for many tokens, as matmul_coop computes a product.
//
// The matrices stay apart, each in its own format. The tiles are numbered through q, then k, then v.
//
//! op qkv_linear
//! arithmetic f16 if TERMS == 1
//! let ROUNDINGS = groups(T, select(1, 8, K <= 1024))
//! grid round_rows: min(ROUNDINGS, 32768), groups(ROUNDINGS, 32768)
//! grid main: groups(T, TILE_T), FIRST_V + groups(N_V, TILE_N)
//! scratch coop_halves T * groups(K, 8) * 4 * min(TERMS, 2)
//! scratch coop_scales T
//! require TILE_T % (TEAMS_T * MATRIX_TILE) == 0 && TILE_N % (TEAMS_N * MATRIX_TILE) == 0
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
override N_Q: u32;
override N_K: u32;
override N_V: u32;
override NORM: bool;
override NORM_OFFSET: f32;
override EPSILON: f32;

override TERMS: u32 = 1;
override TILE_T: u32 = 2 * MATRIX_TILE;
override TILE_N: u32 = 2 * MATRIX_TILE;
override TEAMS_T: u32 = 2;
override TEAMS_N: u32 = 2;
override SLICES: u32 = 1;
override DEPTH: u32 = 2 * MATRIX_TILE;
override AHEAD: u32 = 1;

const FIRST_K: u32 = (N_Q + TILE_N - 1u) / TILE_N;
const FIRST_V: u32 = FIRST_K + (N_K + TILE_N - 1u) / TILE_N;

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

fn coop_left(matrix: u32, t: u32, k: u32) -> vec4<u32> {
    return coop_rounded(min(t, batch.count - 1u), k);
}

fn coop_right(matrix: u32, n: u32, k: u32) -> Raw8 {
    if matrix == 0u {
        return w_q_raw8(min(n, N_Q - 1u), coop_weight_column(k));
    } else if matrix == 1u {
        return w_k_raw8(min(n, N_K - 1u), coop_weight_column(k));
    }
    return w_v_raw8(min(n, N_V - 1u), coop_weight_column(k));
}

fn coop_decode(matrix: u32, n: u32, k: u32, raw: Raw8) -> vec4<u32> {
    if matrix == 0u {
        return coop_weight_term(k, w_q_decode8(raw), w_q_halves8(raw));
    } else if matrix == 1u {
        return coop_weight_term(k, w_k_decode8(raw), w_k_halves8(raw));
    }
    return coop_weight_term(k, w_v_decode8(raw), w_v_halves8(raw));
}

fn store(matrix: u32, t: u32, n: u32, four: vec4<f32>) {
    if matrix == 0u && n < N_Q {
        q_set4(t, n, four + bias_q_at4(0u, n));
    } else if matrix == 1u && n < N_K {
        k_set4(t, n, four + bias_k_at4(0u, n));
    } else if matrix == 2u && n < N_V {
        v_set4(t, n, four + bias_v_at4(0u, n));
    }
}

fn project(matrix: u32, tile: vec2<u32>, id: u32) {
    coop_multiply(matrix, tile, id, COOP_DEPTH);
    var scales: array<f32, COOP_OWN_ROWS>;
    @unroll for (var i = 0u; i < COOP_OWN_ROWS; i++) {
        scales[i] = coop_scales[min(coop_row(tile, id, i), batch.count - 1u)];
    }
    @unroll for (var i = 0u; i < COOP_OWN_ROWS; i++) {
        @unroll for (var j = 0u; j < COOP_RUNS; j++) {
            if coop_owns(id) && coop_row(tile, id, i) < batch.count {
                store(matrix, coop_row(tile, id, i), coop_column(tile, id, j), coop_results[i][j] * scales[i]);
            }
        }
    }
}

// Each matrix has a call of its own, so that no choice of matrix is left inside the loops.
@compute @workgroup_size(COOP_THREADS)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) id: u32) {
    if group.y < FIRST_K {
        project(0u, group.yx, id);
    } else if group.y < FIRST_V {
        project(1u, vec2(group.y - FIRST_K, group.x), id);
    } else {
        project(2u, vec2(group.y - FIRST_V, group.x), id);
    }
}
