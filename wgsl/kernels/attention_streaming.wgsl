// Attention with no workgroup memory and no barrier: the plainest kind, and the one for software drivers.
//
// An invocation owns one head of one token, and walks the keys with a running softmax.
//
//! op attention
//! grid groups(T * H, THREADS)
//! tune THREADS 8 32 64

override H: u32;
override KV_HEADS: u32;
override D: u32;
override SCALE: f32;
override SOFTCAP: f32;
override WINDOW: u32;
override RING: u32;

override THREADS: u32 = 8;

const SLICES: u32 = (D + 7u) / 8u;

@compute @workgroup_size(THREADS)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    let head = id.x;
    if head >= batch.count * H {
        return;
    }
    var query: array<mat2x4<f32>, SLICES>;
    for (var s = 0u; s < SLICES; s++) {
        query[s] = q_at8(head, s * 8u);
    }
    var sums: array<mat2x4<f32>, SLICES>;
    var top = LOWEST;
    var total = 0.0;
    // Inside the loop, NVIDIA's driver gets this wrong for 5 or 9 heads.
    let own = head % H / (H / KV_HEADS);
    let seen = visible(rows[head / H], WINDOW);
    for (var slot = seen.x; slot < seen.y; slot++) {
        let entry = ring(slot, RING) * KV_HEADS + own;
        var product = 0.0;
        for (var s = 0u; s < SLICES; s++) {
            product += dot8(query[s], k_cache_at8(entry, s * 8u));
        }
        let score = soft_cap(product * SCALE, SOFTCAP);
        let fade = exp(top - max(top, score));
        top = max(top, score);
        let weight = exp(score - top);
        total = total * fade + weight;
        for (var s = 0u; s < SLICES; s++) {
            sums[s] = sums[s] * fade + v_cache_at8(entry, s * 8u) * weight;
        }
    }
    for (var s = 0u; s < SLICES; s++) {
        y_set8(head, s * 8u, sums[s] * (1.0 / total));
    }
}
