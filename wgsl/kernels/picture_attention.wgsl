// y = softmax(SCALE × q kᵀ) v, for one head as wide as the pixels' N channels.
//
// A launch has T queries and a block of KEYS keys, and the blocks follow each other with a running softmax, so only one
// block's scores ever exist. Both products are those of library/tiles.wgsl. Between them a workgroup owns a query's scores.
//
//! op picture_attention
//! grid score: groups(KEYS, SIDE_N * PER_N), groups(T, SIDE_T * PER_T)
//! grid weigh: T
//! grid mix_values: groups(N, SIDE_N * PER_N), groups(T, SIDE_T * PER_T)
//! scratch scores T * groups(KEYS, 4) * 4
//! scratch mixed T * groups(N, 4) * 4
//! scratch running T * 4
//! require PER_T % 4 == 0 && PER_N % 4 == 0 && (SIDE_T % 2 == 0 || SIDE_T == 1)
//! require PER_T % SLICES == 0 && DEPTH % (8 * SLICES) == 0

override N: u32;
override SCALE: f32;

override LANES: u32 = 32;
override SIDE_T: u32 = 16;
override SIDE_N: u32 = 8;
override PER_T: u32 = 8;
override PER_N: u32 = select(4, 8, N > 32);
override SLICES: u32 = 1;
override DEPTH: u32 = 16;
override STAGED: bool = true;

const N4: u32 = (N + 3u) / 4u;
const SCORING: u32 = 0u;
const MIXING: u32 = 1u;

@group(0) @binding(0) var<storage, read_write> scores: array<vec4<f32>>;  // [T, keys], and then their weights
@group(0) @binding(1) var<storage, read_write> mixed: array<vec4<f32>>;   // [T, N], the weighted sum of the values so far
@group(0) @binding(2) var<storage, read_write> running: array<vec4<f32>>; // a query's top score, its total weight, and by how much earlier blocks fade

var<workgroup> shares: array<f32, (2u * LANES)>;

fn key_fours() -> u32 {
    return (batch.keys + 3u) / 4u;
}

fn tile_left(which: u32, t: u32, column: u32) -> mat2x4<f32> {
    if which == SCORING {
        return q_at8(min(t, batch.count - 1u), column);
    }
    let at = min(t, batch.count - 1u) * key_fours() + column / 4u;
    let more = column + 4u < batch.keys;
    return mat2x4(scores[at], select(vec4(0.0), scores[at + u32(more)], more));
}

// One channel of four values.
fn value_column(n: u32, first: u32) -> vec4<f32> {
    let key = min(first + vec4(0u, 1u, 2u, 3u), vec4(batch.keys - 1u));
    return vec4(v_at(key.x, n), v_at(key.y, n), v_at(key.z, n), v_at(key.w, n));
}

fn tile_right(which: u32, row: u32, column: u32) -> Raw8 {
    if which == SCORING {
        return as_raw(k_at8(min(row, batch.keys - 1u), column));
    }
    return as_raw(mat2x4(value_column(min(row, N - 1u), column), value_column(min(row, N - 1u), column + 4u)));
}

fn tile_decode(which: u32, row: u32, raw: Raw8) -> mat2x4<f32> {
    return from_raw(raw);
}

@compute @workgroup_size(TILE_THREADS)
fn score(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) id: u32) {
    tile_multiply(SCORING, group.xy, id, N);
    for (var i = 0u; i < TILE_OWN_ROWS; i++) {
        for (var j = 0u; j < TILE_RUNS; j++) {
            let t = tile_row(group.xy, id, i);
            let key = tile_column(group.xy, id, j);
            if t < batch.count && key < batch.keys {
                scores[t * key_fours() + key / 4u] = select(vec4(LOWEST), tile_result(i, j) * SCALE, key + vec4(0u, 1u, 2u, 3u) < vec4(batch.keys));
            }
        }
    }
}

@compute @workgroup_size(LANES)
fn weigh(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) id: u32) {
    let first = group.x * key_fours();
    var before = vec2(0.5 * LOWEST, 0.0);
    if canvas.before > 0u && id == 0u {
        before = running[group.x].xy;
    }
    var tops = vec4(before.x);
    for (var i = id; i < key_fours(); i += LANES) {
        tops = max(tops, scores[first + i]);
    }
    shares[id] = max(max(tops.x, tops.y), max(tops.z, tops.w));
    workgroupBarrier();
    var top = shares[0];
    for (var i = 1u; i < LANES; i++) {
        top = max(top, shares[i]);
    }
    var totals = vec4(0.0);
    for (var i = id; i < key_fours(); i += LANES) {
        let weights = exp(scores[first + i] - top);
        scores[first + i] = weights;
        totals += weights;
    }
    shares[LANES + id] = dot(totals, vec4(1.0));
    workgroupBarrier();
    if id == 0u {
        let fade = exp(before.x - top);
        var total = before.y * fade;
        for (var i = 0u; i < LANES; i++) {
            total += shares[LANES + i];
        }
        running[group.x] = vec4(top, total, fade, 0.0);
    }
}

fn keep(t: u32, n: u32, block: vec4<f32>) {
    var sum = block;
    if canvas.before > 0u {
        sum += mixed[t * N4 + n / 4u] * running[t].z;
    }
    if canvas.closing == 1u {
        y_set4(t, n, sum / running[t].y);
    } else {
        mixed[t * N4 + n / 4u] = sum;
    }
}

@compute @workgroup_size(TILE_THREADS)
fn mix_values(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) id: u32) {
    tile_multiply(MIXING, group.xy, id, batch.keys);
    for (var i = 0u; i < TILE_OWN_ROWS; i++) {
        for (var j = 0u; j < TILE_RUNS; j++) {
            let t = tile_row(group.xy, id, i);
            let n = tile_column(group.xy, id, j);
            if t < batch.count && n < N {
                keep(t, n, tile_result(i, j));
            }
        }
    }
}
