// q, k and v = x wᵀ + bias for their three matrices in one launch, for many tokens, on library/tiles.wgsl.
//
// The matrices stay apart, each in its own format. The tiles are numbered through q, then k, then v.
//
//! op qkv_linear
//! grid groups(T, SIDE_T * PER_T), FIRST_V + groups(N_V, COLUMNS)
//! require PER_T % 4 == 0 && PER_N % 4 == 0 && (SIDE_T % 2 == 0 || SIDE_T == 1)
//! require PER_T % SLICES == 0 && DEPTH % (8 * SLICES) == 0
//! tune SIDE_T 4 8 16 32
//! tune SIDE_N 4 8 16 32
//! tune PER_T 4 8
//! tune PER_N 4 8
//! tune SLICES 1 2 4
//! tune DEPTH 16 32 64

override K: u32;
override N_Q: u32;
override N_K: u32;
override N_V: u32;

override SIDE_T: u32 = 8;
override SIDE_N: u32 = 8;
override PER_T: u32 = 8;
override PER_N: u32 = 8;
override SLICES: u32 = 2;
override DEPTH: u32 = 16;
override STAGED: bool = true;

const COLUMNS: u32 = SIDE_N * PER_N;
const FIRST_K: u32 = (N_Q + COLUMNS - 1u) / COLUMNS;
const FIRST_V: u32 = FIRST_K + (N_K + COLUMNS - 1u) / COLUMNS;

fn tile_left(matrix: u32, t: u32, k: u32) -> mat2x4<f32> {
    return x_at8(min(t, batch.count - 1u), k);
}

fn tile_right(matrix: u32, n: u32, k: u32) -> Raw8 {
    if matrix == 0u {
        return w_q_raw8(min(n, N_Q - 1u), k);
    } else if matrix == 1u {
        return w_k_raw8(min(n, N_K - 1u), k);
    }
    return w_v_raw8(min(n, N_V - 1u), k);
}

fn tile_decode(matrix: u32, n: u32, raw: Raw8) -> mat2x4<f32> {
    if matrix == 0u {
        return w_q_decode8(raw);
    } else if matrix == 1u {
        return w_k_decode8(raw);
    }
    return w_v_decode8(raw);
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
    tile_multiply(matrix, tile, id, K);
    for (var i = 0u; i < TILE_OWN_ROWS; i++) {
        for (var j = 0u; j < TILE_RUNS; j++) {
            if tile_row(tile, id, i) < batch.count {
                store(matrix, tile_row(tile, id, i), tile_column(tile, id, j), tile_result(i, j));
            }
        }
    }
}

// Each matrix has a call of its own, so that no choice of matrix is left inside the loops.
@compute @workgroup_size(TILE_THREADS)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) id: u32) {
    if group.y < FIRST_K {
        project(0u, group.yx, id);
    } else if group.y < FIRST_V {
        project(1u, vec2(group.y - FIRST_K, group.x), id);
    } else {
        project(2u, vec2(group.y - FIRST_V, group.x), id);
    }
}
