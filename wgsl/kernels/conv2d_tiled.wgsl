// What conv2d computes, for one group, as a register-tiled product of the pixels' windows with w.
//
// The windows are never stored: they are gathered as library/tiles.wgsl asks for them.
//
//! op conv2d
//! grid groups(N, SIDE_N * PER_N), groups(T, SIDE_T * PER_T)
//! require C % 4 == 0
//! require PER_T % 4 == 0 && PER_N % 4 == 0 && (SIDE_T % 2 == 0 || SIDE_T == 1)
//! require PER_T % SLICES == 0 && DEPTH % (8 * SLICES) == 0

override C: u32;
override N: u32;
override SIZE: u32;
override STRIDE: u32;
override PAD: u32;
override UPSAMPLE: u32;
override NORMED: bool;
override ACTIVATION: u32;

override SIDE_T: u32 = 16;
override SIDE_N: u32 = 8;
override PER_T: u32 = 8;
override PER_N: u32 = select(4, 8, N > 32);
override SLICES: u32 = 1;
override DEPTH: u32 = 16;
override STAGED: bool = true;

fn window_four(t: u32, k: u32) -> vec4<f32> {
    let tap = window_tap(canvas_pixel(min(t, batch.count - 1u)) * STRIDE + vec2(k / C % SIZE, k / C / SIZE) - PAD);
    return window_value(tap, x_at4(tap.row, k % C), moments_at4(0u, k % C), moments_at4(1u, k % C));
}

fn tile_left(which: u32, t: u32, k: u32) -> mat2x4<f32> {
    if C % 8u != 0u && k + 4u >= SIZE * SIZE * C {
        return mat2x4(window_four(t, k), vec4(0.0));
    }
    return mat2x4(window_four(t, k), window_four(t, k + 4u));
}

fn tile_right(which: u32, n: u32, k: u32) -> Raw8 {
    return w_raw8(min(n, N - 1u), k);
}

fn tile_decode(which: u32, n: u32, raw: Raw8) -> mat2x4<f32> {
    return w_decode8(raw);
}

@compute @workgroup_size(TILE_THREADS)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) id: u32) {
    tile_multiply(0u, group.xy, id, SIZE * SIZE * C);
    for (var i = 0u; i < TILE_OWN_ROWS; i++) {
        for (var j = 0u; j < TILE_RUNS; j++) {
            let t = tile_row(group.xy, id, i);
            let n = tile_column(group.xy, id, j);
            if t < batch.count && n < N {
                let row = canvas_target(vec2(0u, canvas.top)) + t;
                y_set4(row, n, tile_result(i, j) + (bias_at4(0u, n) + residual_at4(row, n)));
            }
        }
    }
}
