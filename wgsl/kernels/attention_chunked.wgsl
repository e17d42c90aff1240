// Attention with a workgroup to each head of each token, taking the keys in chunks.
//
// For a chunk, each invocation scores one key; then each weighs the chunk's values for its own columns of the head.
//
//! op attention
//! grid H, T
//! tune CHUNK 32 64 128 256

override H: u32;
override KV_HEADS: u32;
override D: u32;
override SCALE: f32;
override SOFTCAP: f32;
override WINDOW: u32;
override RING: u32;

override CHUNK: u32 = 128;

const COLUMNS: u32 = (D + CHUNK - 1u) / CHUNK;

var<workgroup> scores: array<f32, CHUNK>;

@compute @workgroup_size(CHUNK)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) id: u32) {
    let head = group.y * H + group.x;
    let kv_head = group.x / (H / KV_HEADS);
    let seen = visible(rows[group.y], WINDOW);
    var sums: array<f32, COLUMNS>;
    var top = LOWEST;
    var total = 0.0;
    for (var start = seen.x; start < seen.y; start += CHUNK) {
        let count = min(CHUNK, seen.y - start);
        workgroupBarrier();
        if id < count {
            var product = 0.0;
            for (var d = 0u; d < D; d += 8u) {
                product += dot8(q_at8(head, d), k_cache_at8(ring(start + id, RING) * KV_HEADS + kv_head, d));
            }
            scores[id] = soft_cap(product * SCALE, SOFTCAP);
        }
        workgroupBarrier();

        let before = top;
        for (var i = 0u; i < count; i++) {
            top = max(top, scores[i]);
        }
        total *= exp(before - top);
        for (var c = 0u; c < COLUMNS; c++) {
            sums[c] *= exp(before - top);
        }
        for (var i = 0u; i < count; i++) {
            let weight = exp(scores[i] - top);
            total += weight;
            for (var c = 0u; c < COLUMNS; c++) {
                sums[c] += weight * v_cache_at(ring(start + i, RING) * KV_HEADS + kv_head, min(c * CHUNK + id, D - 1u));
            }
        }
    }
    for (var c = 0u; c < COLUMNS; c++) {
        if c * CHUNK + id < D {
            y_set(head, c * CHUNK + id, sums[c] / total);
        }
    }
}
