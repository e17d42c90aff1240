// Attention for many tokens, in one pass with a running softmax and register tiles.
//
// A workgroup owns one head of TEAMS × PER_Q tokens, whose queries stay in workgroup memory. Tiles of LANES × PER_K keys,
// and then their values, pass through it. A team of LANES invocations owns PER_Q queries: its lanes share out the keys
// to score them, and the columns to weigh the values.
//
//! op attention
//! grid H, groups(T, QUERIES)

override H: u32;
override KV_HEADS: u32;
override D: u32;
override SCALE: f32;
override SOFTCAP: f32;
override WINDOW: u32;
override RING: u32;

override TEAMS: u32 = 8;
override LANES: u32 = 8;
override PER_Q: u32 = 2;
override PER_K: u32 = 2;

const THREADS: u32 = TEAMS * LANES;
const QUERIES: u32 = TEAMS * PER_Q;
const TILE: u32 = LANES * PER_K;
const SLICES: u32 = (D + 7u) / 8u;
const FOURS: u32 = 2u * SLICES;
const PER_D: u32 = (FOURS + LANES - 1u) / LANES;

// Odd row lengths keep invocations on different banks.
var<workgroup> queries: array<array<vec4<f32>, (FOURS + 1u)>, QUERIES>;
var<workgroup> tile: array<array<vec4<f32>, (FOURS + 1u)>, TILE>;
var<workgroup> scores: array<array<f32, (TILE + 1u)>, QUERIES>;
var<workgroup> spans: array<vec2<u32>, QUERIES>;

fn fill_tile(id: u32, kv_head: u32, start: u32, end: u32, values: bool) {
    for (var turn = 0u; turn < (TILE * SLICES + THREADS - 1u) / THREADS; turn++) {
        let i = turn * THREADS + id;
        if TILE * SLICES % THREADS == 0u || i < TILE * SLICES {
            let entry = ring(min(start + i / SLICES, end - 1u), RING) * KV_HEADS + kv_head;
            var eight: mat2x4<f32>;
            if values {
                eight = v_cache_at8(entry, i % SLICES * 8u);
            } else {
                eight = k_cache_at8(entry, i % SLICES * 8u);
            }
            tile[i / SLICES][i % SLICES * 2u] = eight[0];
            tile[i / SLICES][i % SLICES * 2u + 1u] = eight[1];
        }
    }
    workgroupBarrier();
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(num_workgroups) grid: vec3<u32>, @builtin(local_invocation_index) id: u32) {
    let first = (grid.y - 1u - group.y) * QUERIES; // late tokens have the most keys, so they start first
    let kv_head = group.x / (H / KV_HEADS);
    let team = id / LANES;
    let lane = id % LANES;
    for (var i = id; i < QUERIES * SLICES; i += THREADS) {
        let t = min(first + i / SLICES, batch.count - 1u);
        let eight = q_at8(t * H + group.x, i % SLICES * 8u);
        queries[i / SLICES][i % SLICES * 2u] = eight[0];
        queries[i / SLICES][i % SLICES * 2u + 1u] = eight[1];
        if i % SLICES == 0u {
            spans[i / SLICES] = visible(rows[t], WINDOW);
        }
    }
    workgroupBarrier();
    var all_seen = spans[0];
    for (var i = 1u; i < QUERIES; i++) {
        all_seen = vec2(min(all_seen.x, spans[i].x), max(all_seen.y, spans[i].y));
    }

    var sums: array<array<vec4<f32>, PER_D>, PER_Q>;
    var totals: array<f32, PER_Q>;
    var tops: array<f32, PER_Q>;
    for (var q = 0u; q < PER_Q; q++) {
        tops[q] = 0.5 * LOWEST; // above a hidden key's score, whose weight is then zero
    }
    for (var start = all_seen.x; start < all_seen.y; start += TILE) {
        fill_tile(id, kv_head, start, all_seen.y, false);
        var products = array<array<f32, PER_K>, PER_Q>();
        for (var d = 0u; d < FOURS; d++) {
            for (var k = 0u; k < PER_K; k++) {
                let key = tile[k * LANES + lane][d];
                for (var q = 0u; q < PER_Q; q++) {
                    products[q][k] = add_dot(products[q][k], queries[q * TEAMS + team][d], key);
                }
            }
        }
        for (var q = 0u; q < PER_Q; q++) {
            let seen = spans[q * TEAMS + team];
            for (var k = 0u; k < PER_K; k++) {
                let slot = start + k * LANES + lane;
                let score = soft_cap(products[q][k] * SCALE, SOFTCAP);
                scores[q * TEAMS + team][k * LANES + lane] = select(LOWEST, score, slot >= seen.x && slot < seen.y);
            }
        }
        workgroupBarrier();

        fill_tile(id, kv_head, start, all_seen.y, true);
        for (var q = 0u; q < PER_Q; q++) {
            let before = tops[q];
            for (var k = 0u; k < TILE; k++) {
                tops[q] = max(tops[q], scores[q * TEAMS + team][k]);
            }
            let fade = exp(before - tops[q]);
            totals[q] *= fade;
            for (var d = 0u; d < PER_D; d++) {
                sums[q][d] *= fade;
            }
        }
        for (var k = 0u; k < TILE; k++) {
            for (var q = 0u; q < PER_Q; q++) {
                let weight = exp(scores[q * TEAMS + team][k] - tops[q]);
                totals[q] += weight;
                for (var d = 0u; d < PER_D; d++) {
                    sums[q][d] += weight * tile[k][min(d * LANES + lane, FOURS - 1u)];
                }
            }
        }
        workgroupBarrier();
    }

    for (var q = 0u; q < PER_Q; q++) {
        for (var d = 0u; d < PER_D; d++) {
            let t = first + q * TEAMS + team;
            if t < batch.count && d * LANES + lane < FOURS {
                y_set4(t * H + group.x, (d * LANES + lane) * 4u, sums[q][d] / totals[q]);
            }
        }
    }
}
