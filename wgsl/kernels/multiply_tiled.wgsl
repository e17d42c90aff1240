// multiply, as the register-tiled product of library/tiles.wgsl.
//
//! op multiply
//! grid groups(select(T * RUNS, M, OUTER), SIDE_T * PER_T), groups(N, SIDE_N * PER_N)
//! require PER_T % 8 == 0 && PER_N % 8 == 0 && SIDE_T % 2 == 0
//! require PER_T % SLICES == 0 && DEPTH % (8 * SLICES) == 0

override M: u32;
override N: u32;
override RUNS: u32;
override FIRST: u32;
override ENTRIES: u32;
override TRANSPOSED: bool;
override OUTER: bool;

override SIDE_T: u32 = 8;
override SIDE_N: u32 = 8;
override PER_T: u32 = 8;
override PER_N: u32 = 8;
override SLICES: u32 = 2;
override DEPTH: u32 = 16;

override STAGED: bool = true;
override TILE_LEFT_TURNED: bool = OUTER;
override TILE_RIGHT_TURNED: bool = !TRANSPOSED;

fn tile_left(which: u32, row: u32, k: u32) -> mat2x4<f32> {
    if OUTER {
        return x_at8(k, min(row, (M - 1u) / 8u * 8u));
    }
    return x_at8(min(row, batch.count * RUNS - 1u), FIRST + k);
}

fn tile_right(which: u32, n: u32, k: u32) -> Raw8 {
    if TRANSPOSED {
        return w_raw8(min(n, N - 1u), k);
    }
    return w_raw8(k, min(n, (N - 1u) / 8u * 8u));
}

fn tile_decode(which: u32, n: u32, raw: Raw8) -> mat2x4<f32> {
    return w_decode8(raw);
}

@compute @workgroup_size(TILE_THREADS)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) id: u32) {
    tile_multiply(0u, group.yx, id, select(ENTRIES, batch.count * RUNS, OUTER));
    for (var i = 0u; i < TILE_OWN_ROWS; i++) {
        for (var j = 0u; j < TILE_RUNS; j++) {
            let row = tile_row(group.yx, id, i);
            let n = tile_column(group.yx, id, j);
            if row < select(batch.count * RUNS, M, OUTER) && n < N {
                var result = tile_result(i, j);
                if FIRST > 0u {
                    result += y_at4(row, n);
                }
                y_set4(row, n, result);
            }
        }
    }
}
