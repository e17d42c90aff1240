// What conv2d computes, for one group and a window of 3 × 3, with a quarter of the multiplications:
// Winograd's F(4×4, 3×3), as in Lavin and Gray 2016. Its rounding errors are some ten times those of the direct sum.
//
// Each square of 4 × 4 outputs reads 6 × 6 inputs. Those and the weights are transformed to 36 values each, which meet in 36
// register-tiled products, and a last transform gives the outputs. In a transform an invocation owns four channels of a square.
//
//! op conv2d
//! let SQUARES = groups(COLUMNS, 4) * groups(LINES, 4)
//! grid transform_weights: select(0, groups(N * C / 4, THREADS), BEFORE == 0)
//! grid transform_inputs: groups(SQUARES * C / 4, THREADS)
//! grid multiply: groups(N, SIDE_N * PER_N), groups(SQUARES, SIDE_T * PER_T), 36
//! grid transform_outputs: groups(SQUARES * N / 4, THREADS)
//! scratch filters 36 * N * C
//! scratch squares 36 * SQUARES * C
//! scratch products 36 * SQUARES * N
//! require SIZE == 3 && PAD == 1 && C % 8 == 0 && N % 4 == 0
//! require PER_T % 4 == 0 && PER_N % 4 == 0 && (SIDE_T % 2 == 0 || SIDE_T == 1)
//! require PER_T % SLICES == 0 && DEPTH % (8 * SLICES) == 0

override C: u32;
override N: u32;
override SIZE: u32;
override PAD: u32;
override UPSAMPLE: u32;
override NORMED: bool;
override ACTIVATION: u32;

override THREADS: u32 = 128;
override SIDE_T: u32 = 16;
override SIDE_N: u32 = 8;
override PER_T: u32 = 8;
override PER_N: u32 = select(4, 8, N > 32);
override SLICES: u32 = 1;
override DEPTH: u32 = 16;
override STAGED: bool = true;

const C4: u32 = C / 4u;
const N4: u32 = N / 4u;

@group(0) @binding(0) var<storage, read_write> filters: array<vec4<f32>>;  // [36, N, C]; the first piece fills it for all
@group(0) @binding(1) var<storage, read_write> squares: array<vec4<f32>>;  // [36, squares, C]
@group(0) @binding(2) var<storage, read_write> products: array<vec4<f32>>; // [36, squares, N]

alias Four = vec4<f32>;
alias Six = array<Four, 6>;

fn square_count() -> u32 {
    return (canvas.size.x + 3u) / 4u * ((canvas.lines + 3u) / 4u);
}

fn square_corner(square: u32) -> vec2<u32> {
    let across = (canvas.size.x + 3u) / 4u;
    return vec2(square % across * 4u, canvas.top + square / across * 4u);
}

// The paper's G g.
fn spread(a: Four, b: Four, c: Four) -> Six {
    let even = a * (1.0 / 24.0) + c * (1.0 / 6.0);
    return Six(a * 0.25, (a + c + b) * (-1.0 / 6.0), (a + c - b) * (-1.0 / 6.0), even + b * (1.0 / 12.0), even - b * (1.0 / 12.0), c);
}

// Bᵀ d.
fn blend(d: Six) -> Six {
    let a = d[4] - 4.0 * d[2];
    let b = d[3] - 4.0 * d[1];
    let c = d[4] - d[2];
    let e = 2.0 * (d[3] - d[1]);
    return Six(4.0 * d[0] - 5.0 * d[2] + d[4], a + b, a - b, c + e, c - e, 4.0 * d[1] - 5.0 * d[3] + d[5]);
}

// Aᵀ m.
fn gather(m: Six) -> array<Four, 4> {
    let near = m[1] + m[2];
    let far = m[3] + m[4];
    let near_odd = m[1] - m[2];
    let far_odd = m[3] - m[4];
    return array(m[0] + near + far, near_odd + 2.0 * far_odd, near + 4.0 * far, near_odd + 8.0 * far_odd + m[5]);
}

@compute @workgroup_size(THREADS)
fn transform_weights(@builtin(global_invocation_id) id: vec3<u32>) {
    if id.x >= N * C4 {
        return;
    }
    var lines: array<Six, 3>;
    for (var i = 0u; i < 3u; i++) {
        let k = 3u * i * C + id.x % C4 * 4u;
        lines[i] = spread(w_at4(id.x / C4, k), w_at4(id.x / C4, k + C), w_at4(id.x / C4, k + 2u * C));
    }
    for (var j = 0u; j < 6u; j++) {
        var column = spread(lines[0][j], lines[1][j], lines[2][j]);
        for (var i = 0u; i < 6u; i++) {
            filters[(i * 6u + j) * N * C4 + id.x] = column[i];
        }
    }
}

fn input(place: vec2<u32>, c: u32) -> Four {
    let tap = window_tap(place);
    return window_value(tap, x_at4(tap.row, c), moments_at4(0u, c), moments_at4(1u, c));
}

fn input_line(start: vec2<u32>, c: u32) -> Six {
    let step = vec2(1u, 0u);
    return blend(Six(input(start, c), input(start + step, c), input(start + 2u * step, c),
        input(start + 3u * step, c), input(start + 4u * step, c), input(start + 5u * step, c)));
}

fn store_inputs(at: u32, plane: u32, column: Six) {
    let blended = blend(column);
    squares[at] = blended[0];
    squares[at + 6u * plane] = blended[1];
    squares[at + 12u * plane] = blended[2];
    squares[at + 18u * plane] = blended[3];
    squares[at + 24u * plane] = blended[4];
    squares[at + 30u * plane] = blended[5];
}

// Written out, so that no driver keeps the 36 values in memory for the sake of a loop.
@compute @workgroup_size(THREADS)
fn transform_inputs(@builtin(global_invocation_id) id: vec3<u32>) {
    let plane = square_count() * C4;
    if id.x >= plane {
        return;
    }
    let start = square_corner(id.x / C4) - 1u;
    let channel = id.x % C4 * 4u;
    let a = input_line(start, channel);
    let b = input_line(start + vec2(0u, 1u), channel);
    let c = input_line(start + vec2(0u, 2u), channel);
    let d = input_line(start + vec2(0u, 3u), channel);
    let e = input_line(start + vec2(0u, 4u), channel);
    let f = input_line(start + vec2(0u, 5u), channel);
    store_inputs(id.x, plane, Six(a[0], b[0], c[0], d[0], e[0], f[0]));
    store_inputs(id.x + plane, plane, Six(a[1], b[1], c[1], d[1], e[1], f[1]));
    store_inputs(id.x + 2u * plane, plane, Six(a[2], b[2], c[2], d[2], e[2], f[2]));
    store_inputs(id.x + 3u * plane, plane, Six(a[3], b[3], c[3], d[3], e[3], f[3]));
    store_inputs(id.x + 4u * plane, plane, Six(a[4], b[4], c[4], d[4], e[4], f[4]));
    store_inputs(id.x + 5u * plane, plane, Six(a[5], b[5], c[5], d[5], e[5], f[5]));
}

fn tile_left(which: u32, square: u32, k: u32) -> mat2x4<f32> {
    let at = (which * square_count() + min(square, square_count() - 1u)) * C4 + k / 4u;
    return mat2x4(squares[at], squares[at + 1u]);
}

fn tile_right(which: u32, n: u32, k: u32) -> Raw8 {
    let at = (which * N + min(n, N - 1u)) * C4 + k / 4u;
    return as_raw(mat2x4(filters[at], filters[at + 1u]));
}

fn tile_decode(which: u32, n: u32, raw: Raw8) -> mat2x4<f32> {
    return from_raw(raw);
}

@compute @workgroup_size(TILE_THREADS)
fn multiply(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) id: u32) {
    tile_multiply(group.z, group.xy, id, C);
    for (var i = 0u; i < TILE_OWN_ROWS; i++) {
        for (var j = 0u; j < TILE_RUNS; j++) {
            let square = tile_row(group.xy, id, i);
            let n = tile_column(group.xy, id, j);
            if square < square_count() && n < N {
                products[(group.z * square_count() + square) * N4 + n / 4u] = tile_result(i, j);
            }
        }
    }
}

fn product_column(at: u32, plane: u32) -> array<Four, 4> {
    return gather(Six(products[at], products[at + 6u * plane], products[at + 12u * plane],
        products[at + 18u * plane], products[at + 24u * plane], products[at + 30u * plane]));
}

// All four residuals are read before anything is written, so that the loads overlap.
fn store_outputs(start: vec2<u32>, n: u32, sums: Six) {
    if start.y >= canvas.size.y {
        return;
    }
    let row = canvas_target(start);
    var line = gather(sums);
    for (var j = 0u; j < 4u; j++) {
        line[j] += bias_at4(0u, n) + residual_at4(row + min(j, canvas.size.x - 1u - start.x), n);
    }
    for (var j = 0u; j < 4u; j++) {
        if start.x + j < canvas.size.x {
            y_set4(row + j, n, line[j]);
        }
    }
}

@compute @workgroup_size(THREADS)
fn transform_outputs(@builtin(global_invocation_id) id: vec3<u32>) {
    let plane = square_count() * N4;
    if id.x >= plane {
        return;
    }
    let a = product_column(id.x, plane);
    let b = product_column(id.x + plane, plane);
    let c = product_column(id.x + 2u * plane, plane);
    let d = product_column(id.x + 3u * plane, plane);
    let e = product_column(id.x + 4u * plane, plane);
    let f = product_column(id.x + 5u * plane, plane);
    let start = square_corner(id.x / N4);
    let n = id.x % N4 * 4u;
    store_outputs(start, n, Six(a[0], b[0], c[0], d[0], e[0], f[0]));
    store_outputs(start + vec2(0u, 1u), n, Six(a[1], b[1], c[1], d[1], e[1], f[1]));
    store_outputs(start + vec2(0u, 2u), n, Six(a[2], b[2], c[2], d[2], e[2], f[2]));
    store_outputs(start + vec2(0u, 3u), n, Six(a[3], b[3], c[3], d[3], e[3], f[3]));
}
