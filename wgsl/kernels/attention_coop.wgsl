// Attention for many tokens on cooperative matrices, in one pass with a running softmax.
//
// A workgroup owns one head of TEAMS × MATRIX_TILE tokens and, when the cache is deep, one share of their keys; merge
// then joins the shares. A subgroup keeps its queries and their sums in matrices. Keys and values arrive BLOCK at a time,
// and the next block is fetched while this one is used.
//
// A matrix's elements can be reached only through memory, so the scores go there for the softmax, where an invocation
// owns a part of one query's. For the same reason the sums are not rescaled whenever a query's top score rises: the
// weights may grow to 2¹⁴ first, which f16 still holds.
//
// Subgroups pass different numbers of barriers. lavapipe, whose subgroups have 8 lanes, takes any barrier for the whole
// workgroup's, so there a workgroup is one subgroup.
//
//! op attention
//! arithmetic f16
//! let SHARES = min(groups(select(SPAN, min(SPAN, WINDOW), WINDOW > 0), SHARE_KEYS), groups(FULL, H * groups(T, QUERIES)))
//! grid main: H, groups(T, QUERIES), SHARES
//! grid merge: groups(H * FOURS, MERGERS), T, min(SHARES - 1, 1)
//! scratch shares 4 * select(1, SHARES * T * H * (FOURS + 1), SHARES > 1)
//! require BLOCK % MATRIX_TILE == 0 && BLOCK % (4 * PARTS) == 0 && SUBGROUP_SIZE % MATRIX_TILE == 0
//! require D <= 256 && (TEAMS == 1 || SUBGROUP_SIZE > 8)
//! tune TEAMS 2 4 8
//! tune BLOCK 16 32 64
//! tune SHARE_KEYS 128 256 512 1024
//! tune FULL 128 256 512

override H: u32;
override KV_HEADS: u32;
override D: u32;
override SCALE: f32;
override SOFTCAP: f32;
override WINDOW: u32;
override RING: u32;

override TEAMS: u32 = select(1, 4, SUBGROUP_SIZE > 8);
override BLOCK: u32 = 16;
override SHARE_KEYS: u32 = 512;
override FULL: u32 = 256; // the workgroups that fill the GPU

const THREADS: u32 = TEAMS * SUBGROUP_SIZE;
const QUERIES: u32 = TEAMS * MATRIX_TILE;
const MERGERS: u32 = 128u;
const FOURS: u32 = (D + 3u) / 4u;
const CHUNKS: u32 = (D + BLOCK - 1u) / BLOCK; // a head goes through memory BLOCK columns at a time
const PER_BLOCK: u32 = BLOCK / MATRIX_TILE;
const PER_HEAD: u32 = CHUNKS * PER_BLOCK;
const LINE: u32 = MATRIX_TILE / 4u;
const PARTS: u32 = SUBGROUP_SIZE / MATRIX_TILE; // invocations to a query
const OWN: u32 = BLOCK / 4u / PARTS; // runs of four that each has of a block
const EIGHTS: u32 = CHUNKS * BLOCK / 8u;
const LOADS: u32 = (BLOCK * EIGHTS + THREADS - 1u) / THREADS;
// The padding keeps rows on different banks.
const HEAD_PITCH: u32 = 2u * EIGHTS + 2u;
const HALVES_PITCH: u32 = BLOCK / 4u + 2u;
const FLOATS_PITCH: u32 = BLOCK / 4u + 1u;

// Weights are 2 to the power of their score, less the query's top, plus HEADROOM. The top lags by up to SLACK.
const HEADROOM: f32 = 4.0;
const SLACK: f32 = 10.0;
const LOG2_E: f32 = 1.44269504089;

// For each share and query: the weighed sums, and then its top, its sum of weights and the number of shares.
@group(0) @binding(0) var<storage, read_write> shares: array<vec4<f32>>;

var<workgroup> keys: array<vec4<f16>, (BLOCK * HEAD_PITCH)>;
var<workgroup> values: array<vec4<f16>, (BLOCK * HEAD_PITCH)>;
// A line for each query.
var<workgroup> floats: array<vec4<f32>, (QUERIES * FLOATS_PITCH)>;
var<workgroup> halves: array<vec4<f16>, (QUERIES * HALVES_PITCH)>;
var<workgroup> spans: array<vec2<u32>, TEAMS>;

var<private> next_keys: array<Raw8, LOADS>;
var<private> next_values: array<Raw8, LOADS>;

fn fetch(id: u32, kv_head: u32, start: u32, end: u32) {
    @unroll for (var i = 0u; i < LOADS; i++) {
        let load = i * THREADS + id;
        let entry = ring(min(start + load / EIGHTS, end - 1u), RING) * KV_HEADS + kv_head;
        next_keys[i] = Raw8();
        next_values[i] = Raw8();
        if D % BLOCK == 0u || load % EIGHTS * 8u < D {
            next_keys[i] = k_cache_raw8(entry, load % EIGHTS * 8u);
            next_values[i] = v_cache_raw8(entry, load % EIGHTS * 8u);
        }
    }
}

fn publish(id: u32) {
    @unroll for (var i = 0u; i < LOADS; i++) {
        let load = i * THREADS + id;
        if BLOCK * EIGHTS % THREADS == 0u || load < BLOCK * EIGHTS {
            let at = load / EIGHTS * HEAD_PITCH + load % EIGHTS * 2u;
            let key = k_cache_halves8(next_keys[i]);
            let value = v_cache_halves8(next_values[i]);
            keys[at] = four_halves(key.xy);
            keys[at + 1u] = four_halves(key.zw);
            values[at] = four_halves(value.xy);
            values[at + 1u] = four_halves(value.zw);
        }
    }
}

// The largest, or else the sum, of what the invocations of one query have.
fn join_parts(own: f32, largest: bool) -> f32 {
    var result = own;
    for (var gap = MATRIX_TILE; gap < SUBGROUP_SIZE; gap *= 2u) {
        let other = subgroupShuffleXor(result, gap);
        result = select(result + other, max(result, other), largest);
    }
    return result;
}

fn largest4(four: vec4<f32>) -> f32 {
    return max(max(four.x, four.y), max(four.z, four.w));
}

fn query_four(head: u32, column: u32) -> vec4<f32> {
    if D % BLOCK == 0u || column < D {
        return q_at4(head, column);
    }
    return vec4(0.0);
}

fn as_halves(four: vec4<f32>) -> vec4<f16> {
    return four_halves(vec2(pack2x16float(four.xy), pack2x16float(four.zw)));
}

// A function of its own, because the compiler cannot see that a subgroup takes the branch around it as one.
fn stored_sums(at: u32) -> coop_mat<f32, C> {
    return coopLoadT<coop_mat<f32, C>>(&floats[at], FLOATS_PITCH);
}

// In powers of two.
fn finished_scores(products: vec4<f32>, scale: f32, first: u32, seen: vec2<u32>) -> vec4<f32> {
    var scores = products * (scale * LOG2_E);
    if SOFTCAP != 0.0 {
        let s = products * scale;
        scores = LOG2_E * vec4(soft_cap(s.x, SOFTCAP), soft_cap(s.y, SOFTCAP), soft_cap(s.z, SOFTCAP), soft_cap(s.w, SOFTCAP));
    }
    return select(vec4(LOWEST), scores, first - seen.x + vec4(0u, 1u, 2u, 3u) < vec4(seen.y - seen.x));
}

// The slots that any of the workgroup's queries sees, given those of each subgroup.
fn all_seen(id: u32, team_seen: vec2<u32>) -> vec2<u32> {
    if id % SUBGROUP_SIZE == 0u {
        spans[id / SUBGROUP_SIZE] = team_seen;
    }
    workgroupBarrier();
    var seen = team_seen;
    for (var i = 0u; i < TEAMS; i++) {
        seen = vec2(min(seen.x, spans[i].x), max(seen.y, spans[i].y));
    }
    return seen;
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(num_workgroups) grid: vec3<u32>, @builtin(local_invocation_index) index: u32) {
    let id = index % THREADS;
    let team = id / SUBGROUP_SIZE * MATRIX_TILE; // its first line
    let line = team + id % MATRIX_TILE;
    let part = id % SUBGROUP_SIZE / MATRIX_TILE * OWN;
    let t = (grid.y - 1u - group.y) * QUERIES + line; // late tokens have the most keys, so they start first
    let head = min(t, batch.count - 1u) * H + group.x;
    let kv_head = group.x / (H / KV_HEADS);

    let seen = visible(rows[min(t, batch.count - 1u)], WINDOW);
    let team_seen = vec2(subgroupMin(seen.x), subgroupMax(seen.y));
    let span = all_seen(id, team_seen);
    let share = ((span.y - span.x + grid.z - 1u) / grid.z + BLOCK - 1u) / BLOCK * BLOCK;
    let begin = span.x + group.z * share;
    let end = min(begin + share, span.y);
    fetch(id, kv_head, begin, span.y);

    // Each query is scaled into f16's range.
    var query: array<array<vec4<f32>, OWN>, CHUNKS>;
    var largest = 0.0;
    @unroll for (var c = 0u; c < CHUNKS; c++) {
        @unroll for (var i = 0u; i < OWN; i++) {
            query[c][i] = query_four(head, c * BLOCK + (part + i) * 4u);
            largest = max(largest, largest4(abs(query[c][i])));
        }
    }
    let scales = half_scales(join_parts(largest, true));
    var queries: array<coop_mat<f16, A>, PER_HEAD>;
    @unroll for (var c = 0u; c < CHUNKS; c++) {
        @unroll for (var i = 0u; i < OWN; i++) {
            halves[line * HALVES_PITCH + part + i] = as_halves(query[c][i] * scales.x);
        }
        subgroupBarrier();
        @unroll for (var j = 0u; j < PER_BLOCK; j++) {
            queries[c * PER_BLOCK + j] = coopLoadT<coop_mat<f16, A>>(&halves[team * HALVES_PITCH + j * LINE], HALVES_PITCH);
        }
        subgroupBarrier();
    }

    var sums: array<coop_mat<f32, C>, PER_HEAD>;
    var nothing: coop_mat<f32, C>;
    var total = 0.0;
    var top = 0.5 * LOWEST; // above a hidden key's score, whose weight is then zero
    for (var start = begin; start < end; start += BLOCK) {
        workgroupBarrier();
        publish(id);
        workgroupBarrier();
        if start + BLOCK < end {
            fetch(id, kv_head, start + BLOCK, span.y);
        }
        if start >= team_seen.y || start + BLOCK <= team_seen.x {
            continue;
        }

        var products: array<coop_mat<f32, C>, PER_BLOCK>;
        @unroll for (var d = 0u; d < PER_HEAD; d++) {
            @unroll for (var j = 0u; j < PER_BLOCK; j++) {
                if d == 0u {
                    products[j] = nothing;
                }
                let key = coopLoad<coop_mat<f16, B>>(&keys[j * MATRIX_TILE * HEAD_PITCH + d * LINE], HEAD_PITCH);
                products[j] = coopMultiplyAdd(queries[d], key, products[j]);
            }
        }
        @unroll for (var j = 0u; j < PER_BLOCK; j++) {
            coopStoreT(products[j], &floats[team * FLOATS_PITCH + j * LINE], FLOATS_PITCH);
        }
        subgroupBarrier();
        var scores: array<vec4<f32>, OWN>;
        var best = LOWEST;
        @unroll for (var i = 0u; i < OWN; i++) {
            scores[i] = finished_scores(floats[line * FLOATS_PITCH + part + i], SCALE * scales.y, start + (part + i) * 4u, seen);
            best = max(best, largest4(scores[i]));
        }

        if subgroupAny(best > top + SLACK) {
            let before = top;
            top = max(top, join_parts(best, true));
            let fade = exp2(before - top);
            if subgroupAny(total > 0.0) {
                @unroll for (var c = 0u; c < CHUNKS; c++) {
                    subgroupBarrier();
                    @unroll for (var j = 0u; j < PER_BLOCK; j++) {
                        coopStoreT(sums[c * PER_BLOCK + j], &floats[team * FLOATS_PITCH + j * LINE], FLOATS_PITCH);
                    }
                    subgroupBarrier();
                    @unroll for (var i = 0u; i < OWN; i++) {
                        floats[line * FLOATS_PITCH + part + i] *= fade;
                    }
                    subgroupBarrier();
                    @unroll for (var j = 0u; j < PER_BLOCK; j++) {
                        sums[c * PER_BLOCK + j] = stored_sums(team * FLOATS_PITCH + j * LINE);
                    }
                }
            }
            total *= fade;
        }

        @unroll for (var i = 0u; i < OWN; i++) {
            let weights = exp2((scores[i] - top) + HEADROOM);
            total += (weights.x + weights.y) + (weights.z + weights.w);
            halves[line * HALVES_PITCH + part + i] = as_halves(weights);
        }
        subgroupBarrier();
        @unroll for (var j = 0u; j < PER_BLOCK; j++) {
            let weights = coopLoadT<coop_mat<f16, A>>(&halves[team * HALVES_PITCH + j * LINE], HALVES_PITCH);
            @unroll for (var d = 0u; d < PER_HEAD; d++) {
                let value = coopLoadT<coop_mat<f16, B>>(&values[j * MATRIX_TILE * HEAD_PITCH + d * LINE], HEAD_PITCH);
                sums[d] = coopMultiplyAdd(weights, value, sums[d]);
            }
        }
    }

    total = join_parts(total, false);
    let kept = (group.z * batch.count * H + head) * (FOURS + 1u);
    if grid.z > 1u && t < batch.count && part == 0u {
        shares[kept + FOURS] = vec4(top, total, f32(grid.z), 0.0);
    }
    @unroll for (var c = 0u; c < CHUNKS; c++) {
        subgroupBarrier();
        @unroll for (var j = 0u; j < PER_BLOCK; j++) {
            coopStoreT(sums[c * PER_BLOCK + j], &floats[team * FLOATS_PITCH + j * LINE], FLOATS_PITCH);
        }
        subgroupBarrier();
        @unroll for (var i = 0u; i < OWN; i++) {
            let four = c * (BLOCK / 4u) + part + i;
            let sum = floats[line * FLOATS_PITCH + part + i];
            if t < batch.count && four < FOURS {
                if grid.z > 1u {
                    shares[kept + four] = sum;
                } else {
                    y_set4(head, four * 4u, sum / total);
                }
            }
        }
    }
}

// An invocation owns four columns of one query.
@compute @workgroup_size(MERGERS)
fn merge(@builtin(global_invocation_id) id: vec3<u32>) {
    if id.x >= H * FOURS {
        return;
    }
    let head = id.y * H + id.x / FOURS;
    var top = LOWEST;
    var total = 0.0;
    var sum = vec4(0.0);
    for (var i = 0u; i < u32(shares[head * (FOURS + 1u) + FOURS].z); i++) {
        let kept = (i * batch.count * H + head) * (FOURS + 1u);
        let softmax = shares[kept + FOURS];
        let before = top;
        top = max(top, softmax.x);
        let fades = exp2(vec2(before, softmax.x) - top);
        total = total * fades.x + softmax.y * fades.y;
        sum = sum * fades.x + shares[kept + id.x % FOURS] * fades.y;
    }
    y_set4(head, id.x % FOURS * 4u, sum / total);
}
