// What conv2d computes, for one group, as a product of the pixels' windows with w on library/coop.wgsl.
//
// The first passes store w, and the lines of x that the piece reads, normed and activated, as halves. The windows are
// gathered from those. A window mixes pixels, so the lines share one scale: if their largest value turns out to be too
// large or too small for f16, rescale stores them again, times a power of two. Otherwise it does nothing.
//
// Where x is doubled, a window of 3 × 3 sees only 2 × 2 of its pixels. So the weights that meet the same one are added
// up, in four ways for the four pixels of y that a pixel of x becomes, which leaves 4/9 of the work.
//
//! op conv2d
//! arithmetic f16
//! grid round_weights: select(0, groups(PHASES * N * DEPTH_EIGHTS, ROUNDERS), BEFORE == 0)
//! grid round_inputs: ROUNDING_GROUPS
//! grid rescale: ROUNDING_GROUPS
//! grid main: groups(N, TILE_N), groups(T / PHASES, TILE_T), PHASES
//! scratch filters PHASES * N * DEPTH_EIGHTS * 4
//! scratch pixels ((LINES * STRIDE + SIZE) / UPSAMPLE + 2) * ((COLUMNS * STRIDE + SIZE) / UPSAMPLE + 1) * C / 2
//! scratch sizes ROUNDING_GROUPS + 1
//! require C % 8 == 0 && GROUPS == 1
//! require TILE_T % (TEAMS_T * MATRIX_TILE) == 0 && TILE_N % (TEAMS_N * MATRIX_TILE) == 0
//! require DEPTH % (SLICES * MATRIX_TILE) == 0 && TEAMS_T * TEAMS_N * SLICES * SUBGROUP_SIZE % (DEPTH / 8) == 0
//! require AHEAD >= 1

override C: u32;
override N: u32;
override SIZE: u32;
override STRIDE: u32;
override PAD: u32;
override GROUPS: u32;
override UPSAMPLE: u32;
override NORMED: bool;
override ACTIVATION: u32;

override TILE_T: u32 = 2 * MATRIX_TILE;
override TILE_N: u32 = 2 * MATRIX_TILE;
override TEAMS_T: u32 = 2;
override TEAMS_N: u32 = 2;
override SLICES: u32 = 1;
override DEPTH: u32 = 2 * MATRIX_TILE;
override AHEAD: u32 = 1;
override ROUNDING_GROUPS: u32 = 16;

const ROUNDERS: u32 = 8u * SUBGROUP_SIZE;
const EIGHTS: u32 = C / 8u;
const FOLDED: bool = UPSAMPLE == 2u && SIZE == 3u && PAD == 1u && STRIDE == 1u;
const PHASES: u32 = select(1u, 4u, FOLDED);
const DEPTH_EIGHTS: u32 = select(SIZE * SIZE, 4u, FOLDED) * EIGHTS;

@group(0) @binding(0) var<storage, read_write> filters: array<vec4<u32>>; // the first piece fills it for all
@group(0) @binding(1) var<storage, read_write> pixels: array<vec4<u32>>;
// Each rounding workgroup's largest value, and then the factor that undoes the scale.
@group(0) @binding(2) var<storage, read_write> sizes: array<f32>;

var<workgroup> team_sizes: array<f32, 8>;

// A quarter of the sum of the weights that meet one of a phase's 2 × 2 pixels, so that f16 holds it if it holds each.
fn folded_weights(phase: u32, n: u32, k: u32) -> mat2x4<f32> {
    var sum = mat2x4<f32>();
    for (var tap = 0u; tap < 9u; tap++) {
        let corner = vec2(phase % 2u, phase / 2u);
        let pixel = (corner + vec2(tap % 3u, tap / 3u) + 1u) / 2u - corner;
        if pixel.y * 2u + pixel.x == k / C {
            sum += w_at8(n, tap * C + k % C);
        }
    }
    return sum * 0.25;
}

@compute @workgroup_size(ROUNDERS)
fn round_weights(@builtin(global_invocation_id) id: vec3<u32>) {
    let row = id.x / DEPTH_EIGHTS;
    if FOLDED && row < PHASES * N {
        filters[id.x] = pack_halves(folded_weights(row / N, row % N, id.x % DEPTH_EIGHTS * 8u));
    } else if row < N {
        filters[id.x] = pack_halves(w_at8(row, id.x % DEPTH_EIGHTS * 8u));
    }
}

// The first line of x that the piece reads, and the one after its last.
fn lines_read() -> vec2<u32> {
    let last = ((canvas.top + canvas.lines - 1u) * STRIDE + SIZE - 1u - PAD) / UPSAMPLE;
    return vec2((max(canvas.top * STRIDE, PAD) - PAD) / UPSAMPLE, min(last + 1u, canvas.x_size.y));
}

// Stores an invocation's share of those lines, and returns its largest value.
fn store_inputs(id: u32, scale: f32) -> f32 {
    let lines = lines_read();
    let first = canvas_source(vec2(0u, lines.x));
    var largest = 0.0;
    for (var i = id; i < (lines.y - lines.x) * canvas.x_size.x * EIGHTS; i += ROUNDING_GROUPS * ROUNDERS) {
        let tap = WindowTap(first + i / EIGHTS, true);
        let raw = x_at8(tap.row, i % EIGHTS * 8u);
        let factors = moments_at8(0u, i % EIGHTS * 8u);
        let shifts = moments_at8(1u, i % EIGHTS * 8u);
        let eight = mat2x4(window_value(tap, raw[0], factors[0], shifts[0]), window_value(tap, raw[1], factors[1], shifts[1]));
        largest = max(largest, largest8(eight));
        pixels[i] = pack_halves(eight * scale);
    }
    return largest;
}

fn workgroup_largest(id: u32, own: f32) -> f32 {
    let team_size = subgroupMax(own);
    if id % SUBGROUP_SIZE == 0u {
        team_sizes[id / SUBGROUP_SIZE] = team_size;
    }
    workgroupBarrier();
    var largest = 0.0;
    for (var i = 0u; i < 8u; i++) {
        largest = max(largest, team_sizes[i]);
    }
    return largest;
}

@compute @workgroup_size(ROUNDERS)
fn round_inputs(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) id: u32) {
    let largest = workgroup_largest(id, store_inputs(group.x * ROUNDERS + id, 1.0));
    if id == 0u {
        sizes[group.x] = largest;
    }
}

@compute @workgroup_size(ROUNDERS)
fn rescale(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) id: u32) {
    var own = 0.0;
    for (var i = id; i < ROUNDING_GROUPS; i += ROUNDERS) {
        own = max(own, sizes[i]);
    }
    let largest = workgroup_largest(id, own);
    var scales = vec2(1.0);
    if largest > 65504.0 || largest < 0.125 {
        scales = half_scales(largest);
        _ = store_inputs(group.x * ROUNDERS + id, scales.x);
    }
    if group.x == 0u && id == 0u {
        sizes[ROUNDING_GROUPS] = scales.y;
    }
}

// The pixel of y that is a phase's row t, or its last one.
fn pixel_of(phase: u32, t: u32) -> vec2<u32> {
    let row = min(t, batch.count / PHASES - 1u);
    if FOLDED {
        return 2u * vec2(row % canvas.x_size.x, row / canvas.x_size.x) + vec2(phase % 2u, canvas.top + phase / 2u);
    }
    return canvas_pixel(row);
}

fn row_of(phase: u32, t: u32) -> u32 {
    if FOLDED {
        return canvas_target(pixel_of(phase, t));
    }
    return canvas_target(vec2(0u, canvas.top)) + min(t, batch.count - 1u);
}

fn coop_left(phase: u32, t: u32, k: u32) -> vec4<u32> {
    let tap = select(vec2(k / C % SIZE, k / C / SIZE), 2u * vec2(k / C % 2u, k / C / 2u), FOLDED);
    let place = pixel_of(phase, t) * STRIDE + tap - PAD;
    if window_tap(place).inside {
        return pixels[((place.y / UPSAMPLE - lines_read().x) * canvas.x_size.x + place.x / UPSAMPLE) * EIGHTS + k % C / 8u];
    }
    return vec4(0u);
}

fn coop_right(phase: u32, n: u32, k: u32) -> Raw8 {
    return Raw8(filters[(phase * N + min(n, N - 1u)) * DEPTH_EIGHTS + k / 8u], vec4(0u));
}

fn coop_decode(phase: u32, n: u32, k: u32, raw: Raw8) -> vec4<u32> {
    return raw.low;
}

@compute @workgroup_size(COOP_THREADS)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) id: u32) {
    coop_multiply(group.z, group.xy, id, 8u * DEPTH_EIGHTS);
    if !coop_owns(id) {
        return;
    }
    let scale = sizes[ROUNDING_GROUPS] * f32(PHASES);
    // All the addends are read before anything is written, so that the loads overlap.
    @unroll for (var i = 0u; i < COOP_OWN_ROWS; i++) {
        let row = row_of(group.z, coop_row(group.xy, id, i));
        @unroll for (var j = 0u; j < COOP_RUNS; j++) {
            let n = min(coop_column(group.xy, id, j), (N - 1u) / 4u * 4u);
            coop_results[i][j] = coop_results[i][j] * scale + (bias_at4(0u, n) + residual_at4(row, n));
        }
    }
    @unroll for (var i = 0u; i < COOP_OWN_ROWS; i++) {
        let t = coop_row(group.xy, id, i);
        @unroll for (var j = 0u; j < COOP_RUNS; j++) {
            let n = coop_column(group.xy, id, j);
            if t < batch.count / PHASES && n < N {
                y_set4(row_of(group.z, t), n, coop_results[i][j]);
            }
        }
    }
}
