// All that lies between the projections and attention, in one launch: y = RoPE(norm(q)), and RoPE(norm(k)) and v go to the caches.
// The RMS norms are applied if NORM. rotation is as in rope.
//
// A workgroup owns TEAMS heads of one token, numbered through q and then k, and an invocation eight columns of one.
//
//! op rope_append
//! grid groups(H + KV_HEADS, TEAMS), T
//! tune TEAMS 1 2 4 8 16 32

override H: u32;
override KV_HEADS: u32;
override D: u32;
override RING: u32;
override NORM: bool;
override NORM_OFFSET: f32;
override EPSILON: f32;
override PAIRS: u32;
override ROPE_SCALE: f32;

override TEAMS: u32 = max(1, 128 / ((D + 7) / 8));

const EIGHTS: u32 = (D + 7u) / 8u;
const THREADS: u32 = TEAMS * EIGHTS;

// Both are [column % 8][column / 8], so that neighbours are on different banks.
var<workgroup> weighed: array<array<f32, THREADS>, 8>; // times the norm's weight, but not yet its scale
var<workgroup> turns: array<array<vec2<f32>, EIGHTS>, 8>; // the factors of a column and of its partner
var<workgroup> squares: array<array<f32, EIGHTS>, TEAMS>;

fn turn_of(t: u32, d: u32) -> vec2<f32> {
    if d >= 2u * PAIRS {
        return vec2(1.0, 0.0);
    }
    let position = rows[t].position[u32(rotation_at(1u, d % PAIRS))];
    return cos_sin(f32(position) * rotation_at(0u, d % PAIRS)) * vec2(ROPE_SCALE, select(ROPE_SCALE, -ROPE_SCALE, d < PAIRS));
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) id: u32) {
    let t = group.y;
    let team = id / EIGHTS;
    let head = group.x * TEAMS + team;
    let column = id % EIGHTS * 8u;
    let entry = ring(rows[t].slot, RING) * KV_HEADS + head - H;

    var eight: mat2x4<f32>;
    var weight: mat2x4<f32>;
    if head < H {
        eight = q_at8(t * H + head, column);
        weight = q_norm_at8(0u, column);
    } else if head < H + KV_HEADS {
        eight = k_at8(t * KV_HEADS + head - H, column);
        weight = k_norm_at8(0u, column);
        v_cache_set8(entry, column, v_at8(t * KV_HEADS + head - H, column));
    }
    for (var d = id; d < 8u * EIGHTS; d += THREADS) {
        turns[d % 8u][d / 8u] = turn_of(t, d);
    }
    if NORM {
        squares[team][id % EIGHTS] = dot8(eight, eight);
        eight = weigh8(eight, weight, NORM_OFFSET);
    }
    for (var i = 0u; i < 8u; i++) {
        weighed[i][id] = eight[i / 4u][i % 4u];
    }
    workgroupBarrier();

    var sum = 0.0;
    for (var i = 0u; i < EIGHTS; i++) {
        sum += squares[team][i];
    }
    let scale = select(1.0, inverseSqrt(sum / f32(D) + EPSILON), NORM);
    for (var i = 0u; i < 8u; i++) {
        let partner = (column + i + PAIRS) % (2u * PAIRS);
        let other = select(0.0, weighed[partner % 8u][team * EIGHTS + partner / 8u], column + i < 2u * PAIRS);
        eight[i / 4u][i % 4u] = dot(vec2(eight[i / 4u][i % 4u], other), turns[i][id % EIGHTS]) * scale;
    }
    if head < H {
        y_set8(t * H + head, column, eight);
    } else if head < H + KV_HEADS {
        k_cache_set8(entry, column, eight);
    }
}
