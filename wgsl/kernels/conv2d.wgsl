// y = the convolution of x with w, + bias + residual, for any window, stride, groups and number of channels.
// On its way in x is normed by moments if NORMED, activated, and enlarged UPSAMPLE times. w is [N, SIZE × SIZE × C / GROUPS].
//
// An invocation owns four channels of PER_T pixels. It uses no workgroup memory and no barrier.
//
//! op conv2d
//! grid groups(N, 4 * LANES), groups(T, TEAMS * PER_T)

override C: u32;
override N: u32;
override SIZE: u32;
override STRIDE: u32;
override PAD: u32;
override GROUPS: u32;
override UPSAMPLE: u32;
override NORMED: bool;
override ACTIVATION: u32;

override LANES: u32 = min(32, pow2(groups(N, 4)));
override TEAMS: u32 = max(1, 64 / LANES);
override PER_T: u32 = 4;

const INPUTS: u32 = C / GROUPS;
const OUTPUTS: u32 = N / GROUPS;

var<private> taps: array<WindowTap, PER_T>;
var<private> sums: array<vec4<f32>, PER_T>;

fn input4(tap: WindowTap, c: u32) -> vec4<f32> {
    return window_value(tap, x_at4(tap.row, c), moments_at4(0u, c), moments_at4(1u, c));
}

fn inputs(tap: WindowTap, c: vec4<u32>) -> vec4<f32> {
    return window_value(tap, vec4(x_at(tap.row, c.x), x_at(tap.row, c.y), x_at(tap.row, c.z), x_at(tap.row, c.w)),
        vec4(moments_at(0u, c.x), moments_at(0u, c.y), moments_at(0u, c.z), moments_at(0u, c.w)),
        vec4(moments_at(1u, c.x), moments_at(1u, c.y), moments_at(1u, c.z), moments_at(1u, c.w)));
}

// Adds one place of the window to the outputs n, whose weights for it start at column k.
fn add_tap(n: vec4<u32>, k: u32) {
    let first = n / OUTPUTS * INPUTS;
    if INPUTS % 4u == 0u && (GROUPS == 1u || OUTPUTS % 4u == 0u) { // all four read the same channels
        for (var c = 0u; c < INPUTS; c += 4u) {
            let weights = mat4x4(w_at4(n.x, k + c), w_at4(n.y, k + c), w_at4(n.z, k + c), w_at4(n.w, k + c));
            for (var i = 0u; i < PER_T; i++) {
                sums[i] += input4(taps[i], first.x + c) * weights;
            }
        }
        return;
    }
    for (var c = 0u; c < INPUTS; c++) {
        let weights = vec4(w_at(n.x, k + c), w_at(n.y, k + c), w_at(n.z, k + c), w_at(n.w, k + c));
        for (var i = 0u; i < PER_T; i++) {
            if INPUTS == 1u && OUTPUTS == 1u {
                sums[i] += input4(taps[i], n.x) * weights;
            } else {
                sums[i] += inputs(taps[i], select(first, vec4(0u), GROUPS == 1u) + c) * weights;
            }
        }
    }
}

@compute @workgroup_size(LANES, TEAMS)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    let n = id.x * 4u;
    let first = id.y * PER_T;
    if n >= N || first >= batch.count {
        return;
    }
    var pixels: array<vec2<u32>, PER_T>;
    for (var i = 0u; i < PER_T; i++) {
        pixels[i] = canvas_pixel(min(first + i, batch.count - 1u));
    }
    for (var place = 0u; place < SIZE * SIZE; place++) {
        for (var i = 0u; i < PER_T; i++) {
            taps[i] = window_tap(pixels[i] * STRIDE + vec2(place % SIZE, place / SIZE) - PAD);
        }
        add_tap(min(n + vec4(0u, 1u, 2u, 3u), vec4(N - 1u)), place * INPUTS);
    }
    for (var i = 0u; i < PER_T; i++) {
        if first + i < batch.count {
            let row = canvas_target(pixels[i]);
            y_set4(row, n, sums[i] + (bias_at4(0u, n) + residual_at4(row, n)));
        }
    }
}
