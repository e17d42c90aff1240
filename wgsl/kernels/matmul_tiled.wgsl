// y = x wᵀ + bias + residual, for many tokens: the register-tiled product of library/tiles.wgsl.
//
// Neighbouring workgroups take the same rows of w, which then come from the GPU's cache.
//
//! op linear
//! grid groups(T, SIDE_T * PER_T), groups(N, SIDE_N * PER_N)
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

override SIDE_T: u32 = 8;
override SIDE_N: u32 = 8;
override PER_T: u32 = 8;
override PER_N: u32 = 8;
override SLICES: u32 = 2;
override DEPTH: u32 = 16;
override STAGED: bool = true;

fn tile_left(which: u32, t: u32, k: u32) -> mat2x4<f32> {
    return x_at8(min(t, batch.count - 1u), k);
}

fn tile_right(which: u32, n: u32, k: u32) -> Raw8 {
    return w_raw8(min(n, N - 1u), k);
}

fn tile_decode(which: u32, n: u32, raw: Raw8) -> mat2x4<f32> {
    return w_decode8(raw);
}

@compute @workgroup_size(TILE_THREADS)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) id: u32) {
    tile_multiply(0u, group.yx, id, K);
    // All the addends are read before anything is written, so that the loads overlap.
    var results: array<array<vec4<f32>, TILE_RUNS>, TILE_OWN_ROWS>;
    for (var i = 0u; i < TILE_OWN_ROWS; i++) {
        for (var j = 0u; j < TILE_RUNS; j++) {
            let n = min(tile_column(group.yx, id, j), (N - 1u) / 4u * 4u);
            results[i][j] = tile_result(i, j) + (bias_at4(0u, n) + residual_at4(min(tile_row(group.yx, id, i), batch.count - 1u), n));
        }
    }
    for (var i = 0u; i < TILE_OWN_ROWS; i++) {
        for (var j = 0u; j < TILE_RUNS; j++) {
            let t = tile_row(group.yx, id, i);
            let n = tile_column(group.yx, id, j);
            if t < batch.count && n < N {
                y_set4(t, n, results[i][j]);
            }
        }
    }
}
