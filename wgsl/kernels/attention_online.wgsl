// Attention for few tokens, parallel over heads, keys and columns, with a running softmax.
//
// A workgroup owns one head of one token and, when the cache is deep, one share of its keys; merge then joins the
// shares. Within it a team owns four keys at a time, and each invocation of the team eight columns of the head.
//
// With FRESH, for one token, q, k and v are the raw projections: the kernel applies the RMS norms (if NORM) and RoPE
// (to PAIRS pairs) itself and appends to the caches, which saves up to six launches a layer.
//
//! op attention
//! let SHARES = min(groups(select(SPAN, min(SPAN, WINDOW), WINDOW > 0), SHARE_KEYS), max(1, MAX_SHARES / T))
//! grid main: H, T, SHARES
//! grid merge: H, T, min(SHARES - 1, 1)
//! scratch shares max(T, MAX_SHARES) * H * (D + 3)
//! require THREADS <= 1024 && 40 * THREADS + 9 * D <= WORKGROUP_BYTES
//! tune TEAMS 2 4 8 16 32 64
//! tune SHARE_KEYS 64 128 256 512
//! tune MAX_SHARES 8 16 32 64

override H: u32;
override KV_HEADS: u32;
override D: u32;
override SCALE: f32;
override SOFTCAP: f32;
override WINDOW: u32;
override RING: u32;
override FRESH: bool;
override NORM: bool;
override NORM_OFFSET: f32;
override EPSILON: f32;
override PAIRS: u32;
override ROPE_SCALE: f32;

override TEAMS: u32 = max(1, 256 / ((D + 7) / 8));
override SHARE_KEYS: u32 = 256;
override MAX_SHARES: u32 = 32;

const SLICES: u32 = (D + 7u) / 8u;
const THREADS: u32 = TEAMS * SLICES;

// For each share: D weighed sums, the largest score, the sum of weights, and the number of shares.
@group(0) @binding(0) var<storage, read_write> shares: array<f32>;

var<workgroup> rotated: array<vec2<f32>, (8u * SLICES)>; // (q, k), not yet scaled by their norms
var<workgroup> squares: array<vec2<f32>, SLICES>;
var<workgroup> exchange: array<array<vec4<f32>, THREADS>, 2>;
var<workgroup> softmaxes: array<vec2<f32>, TEAMS>; // (largest score, sum of weights)

var<private> next_keys: array<Raw8, 4>;
var<private> next_values: array<Raw8, 4>;

fn fetch(slots: vec4<u32>, kv_head: u32, column: u32) {
    for (var i = 0u; i < 4u; i++) {
        let entry = ring(slots[i], RING) * KV_HEADS + kv_head;
        next_keys[i] = k_cache_raw8(entry, column);
        next_values[i] = v_cache_raw8(entry, column);
    }
}

// Column d of q and k, times their norms' weights.
fn weighed(head: u32, kv_head: u32, d: u32) -> vec2<f32> {
    let raw = vec2(q_at(head, d), k_at(kv_head, d));
    return select(raw, raw * (NORM_OFFSET + vec2(q_norm_at(0u, d), k_norm_at(0u, d))), NORM);
}

// Rotation commutes with the norm's scale, so one barrier serves both.
fn prepare(id: u32, head: u32, kv_head: u32, positions: vec3<u32>) {
    for (var d = id; d < 8u * SLICES; d += THREADS) {
        var both = vec2(0.0);
        if D % 8u == 0u || d < D {
            both = weighed(head, kv_head, d);
        }
        if d < 2u * PAIRS {
            let pair = select(d - PAIRS, d, d < PAIRS);
            let axis = rotation_at(1u, pair);
            let position = select(select(positions.z, positions.y, axis == 1.0), positions.x, axis == 0.0);
            let turn = cos_sin(f32(position) * rotation_at(0u, pair)) * ROPE_SCALE;
            let other = weighed(head, kv_head, select(pair, d + PAIRS, d < PAIRS));
            both = both * turn.x + select(other, -other, d < PAIRS) * turn.y;
        }
        rotated[d] = both;
    }
    if NORM && id >= THREADS - SLICES {
        let query = q_at8(head, id % SLICES * 8u);
        let key = k_at8(kv_head, id % SLICES * 8u);
        squares[id % SLICES] = vec2(dot8(query, query), dot8(key, key));
    }
    workgroupBarrier();
}

// Eight columns of the finished query (0) or key (1).
fn prepared(which: u32, d: u32) -> mat2x4<f32> {
    var sum = 0.0;
    for (var s = 0u; s < SLICES; s++) {
        sum += squares[s][which];
    }
    return select(1.0, inverseSqrt(sum / f32(D) + EPSILON), NORM) * mat2x4(
        vec4(rotated[d][which], rotated[d + 1u][which], rotated[d + 2u][which], rotated[d + 3u][which]),
        vec4(rotated[d + 4u][which], rotated[d + 5u][which], rotated[d + 6u][which], rotated[d + 7u][which]));
}

// The sums of what a team's invocations have.
fn team_sums(id: u32, own: vec4<f32>) -> vec4<f32> {
    if joinable_lanes(SLICES) == SLICES {
        return vec4(lanes_sum(own.x, SLICES), lanes_sum(own.y, SLICES), lanes_sum(own.z, SLICES), lanes_sum(own.w, SLICES));
    }
    exchange[0][id] = own;
    workgroupBarrier();
    var sums = vec4(0.0);
    for (var s = 0u; s < SLICES; s++) {
        sums += exchange[0][id / SLICES * SLICES + s];
    }
    return sums;
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(num_workgroups) grid: vec3<u32>, @builtin(local_invocation_index) id: u32) {
    let head = group.y * H + group.x;
    let kv_head = group.x / (H / KV_HEADS);
    let team = id / SLICES;
    let column = id % SLICES * 8u;
    let row = rows[group.y];
    let seen = visible(row, WINDOW);
    let share = (seen.y - seen.x + grid.z - 1u) / grid.z;
    let begin = seen.x + group.z * share;
    let end = min(begin + share, seen.y);
    let offsets = vec4(0u, 1u, 2u, 3u) * TEAMS + team;

    // The branch keeps the driver from moving the loads down to where they are needed.
    if begin < end {
        fetch(min(begin + offsets, vec4(end - 1u)), kv_head, column);
    }
    var query: mat2x4<f32>;
    var fresh_key: mat2x4<f32>;
    var fresh_value: mat2x4<f32>;
    if FRESH {
        fresh_value = v_at8(kv_head, column);
        prepare(id, head, kv_head, row.position);
        query = prepared(0u, column);
        fresh_key = prepared(1u, column);
        // One workgroup appends; none relies on what that slot holds.
        if team == 0u && group.z == 0u && group.x % (H / KV_HEADS) == 0u {
            k_cache_set8(ring(row.slot, RING) * KV_HEADS + kv_head, column, fresh_key);
            v_cache_set8(ring(row.slot, RING) * KV_HEADS + kv_head, column, fresh_value);
        }
    } else {
        query = q_at8(head, column);
    }

    var sums = mat2x4<f32>();
    var top = 0.5 * LOWEST; // above a hidden key's score, whose weight is then zero
    var total = 0.0;
    for (var start = begin; start < end; start += 4u * TEAMS) {
        let slots = start + offsets;
        var raw_keys = next_keys;
        var raw_values = next_values;
        if start + 4u * TEAMS < end {
            fetch(min(slots + 4u * TEAMS, vec4(end - 1u)), kv_head, column);
        }
        var products: vec4<f32>;
        var values: array<mat2x4<f32>, 4>;
        @unroll for (var i = 0u; i < 4u; i++) {
            var key = k_cache_decode8(raw_keys[i]);
            values[i] = v_cache_decode8(raw_values[i]);
            if FRESH && min(slots[i], end - 1u) == row.slot {
                key = k_cache_rounded(fresh_key);
                values[i] = v_cache_rounded(fresh_value);
            }
            products[i] = dot8(query, key);
        }
        var scores = team_sums(id, products);
        for (var i = 0u; i < 4u; i++) {
            scores[i] = select(LOWEST, soft_cap(scores[i] * SCALE, SOFTCAP), slots[i] < end);
        }
        let before = top;
        top = max(top, max(max(scores.x, scores.y), max(scores.z, scores.w)));
        let fade = exp(before - top);
        let weights = exp(scores - top);
        total = total * fade + dot(weights, vec4(1.0));
        sums = sums * fade + values[0] * weights.x + values[1] * weights.y + values[2] * weights.z + values[3] * weights.w;
        if joinable_lanes(SLICES) < SLICES {
            workgroupBarrier();
        }
    }

    exchange[0][id] = sums[0];
    exchange[1][id] = sums[1];
    if column == 0u {
        softmaxes[team] = vec2(top, total);
    }
    workgroupBarrier();
    for (var d = id; d < D; d += THREADS) {
        for (var i = 0u; i < TEAMS; i++) {
            top = max(top, softmaxes[i].x);
        }
        var joined = vec2(0.0);
        for (var i = 0u; i < TEAMS; i++) {
            joined += exp(softmaxes[i].x - top) * vec2(exchange[d / 4u % 2u][i * SLICES + d / 8u][d % 4u], softmaxes[i].y);
        }
        if grid.z == 1u {
            y_set(head, d, joined.x / joined.y);
        } else {
            let at = (group.z * grid.y * H + head) * (D + 3u);
            shares[at + d] = joined.x;
            if d == 0u {
                shares[at + D] = top;
                shares[at + D + 1u] = joined.y;
                shares[at + D + 2u] = f32(grid.z);
            }
        }
    }
}

@compute @workgroup_size(128)
fn merge(@builtin(workgroup_id) group: vec3<u32>, @builtin(num_workgroups) grid: vec3<u32>, @builtin(local_invocation_index) id: u32) {
    let head = group.y * H + group.x;
    let count = u32(shares[head * (D + 3u) + D + 2u]);
    for (var d = id; d < D; d += 128u) {
        var top = LOWEST;
        var joined = vec2(0.0);
        // Eight shares a turn, so that their loads are in flight together.
        for (var first = 0u; first < count; first += 8u) {
            for (var i = 0u; i < 8u; i++) {
                let at = (min(first + i, count - 1u) * grid.y * H + head) * (D + 3u);
                let score = select(LOWEST, shares[at + D], first + i < count);
                let before = top;
                top = max(top, score);
                joined = joined * exp(before - top) + exp(score - top) * vec2(shares[at + d], shares[at + D + 1u]);
            }
        }
        y_set(head, d, joined.x / joined.y);
    }
}
