// Attention in two passes over small tiles: the first finds each query's largest score, the second weighs the values.
// Nothing is ever rescaled, at the price of scoring every key twice.
//
// A workgroup owns one head of TILE tokens, an invocation one token. Tiles of TILE keys by 32 columns pass through
// workgroup memory.
//
//! op attention
//! grid groups(T, TILE), H

override H: u32;
override KV_HEADS: u32;
override D: u32;
override SCALE: f32;
override SOFTCAP: f32;
override WINDOW: u32;
override RING: u32;

override TILE: u32 = 32;

var<workgroup> tile: array<array<mat2x4<f32>, 4>, TILE>;
var<workgroup> spans: array<vec2<u32>, TILE>;
var<private> scores: array<f32, TILE>;

// Scores this invocation's query against the keys from start. The invocation also fetches one of them, the entry given.
fn score_tile(id: u32, head: u32, entry: u32) {
    scores = array<f32, TILE>();
    for (var corner = 0u; corner < D; corner += 32u) {
        let slices = min(4u, (D - corner + 7u) / 8u);
        workgroupBarrier();
        for (var s = 0u; s < slices; s++) {
            tile[id][s] = k_cache_at8(entry, corner + s * 8u);
        }
        workgroupBarrier();
        for (var s = 0u; s < slices; s++) {
            let query = q_at8(head, corner + s * 8u);
            for (var i = 0u; i < TILE; i++) {
                scores[i] += dot8(query, tile[i][s]);
            }
        }
    }
    for (var i = 0u; i < TILE; i++) {
        scores[i] = soft_cap(scores[i] * SCALE, SOFTCAP);
    }
}

@compute @workgroup_size(TILE)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) id: u32) {
    let t = min(group.x * TILE + id, batch.count - 1u);
    let head = t * H + group.y;
    let kv_head = group.y / (H / KV_HEADS);
    let seen = visible(rows[t], WINDOW);
    spans[id] = seen;
    workgroupBarrier();
    if id == 0u {
        for (var i = 1u; i < TILE; i++) {
            spans[0] = vec2(min(spans[0].x, spans[i].x), max(spans[0].y, spans[i].y));
        }
    }
    let all_seen = workgroupUniformLoad(&spans[0]);

    var top = LOWEST;
    for (var start = all_seen.x; start < all_seen.y; start += TILE) {
        score_tile(id, head, ring(min(start + id, all_seen.y - 1u), RING) * KV_HEADS + kv_head);
        for (var i = 0u; i < TILE; i++) {
            if start + i >= seen.x && start + i < seen.y {
                top = max(top, scores[i]);
            }
        }
    }

    var sums: array<mat2x4<f32>, ((D + 7u) / 8u)>;
    var total = 0.0;
    for (var start = all_seen.x; start < all_seen.y; start += TILE) {
        score_tile(id, head, ring(min(start + id, all_seen.y - 1u), RING) * KV_HEADS + kv_head);
        for (var i = 0u; i < TILE; i++) {
            if start + i >= seen.x && start + i < seen.y {
                let weight = exp(scores[i] - top);
                total += weight;
                for (var s = 0u; s < (D + 7u) / 8u; s++) {
                    sums[s] += v_cache_at8(ring(start + i, RING) * KV_HEADS + kv_head, s * 8u) * weight;
                }
            }
        }
    }
    if group.x * TILE + id < batch.count {
        for (var s = 0u; s < (D + 7u) / 8u; s++) {
            y_set8(head, s * 8u, sums[s] * (1.0 / total));
        }
    }
}
