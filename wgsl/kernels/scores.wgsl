// y[t, h, slot] = the scaled and capped product of a query and a key, or -Inf where the token does not look.
//
// An invocation owns one score.
//
//! op scores
//! grid groups(KEYS, THREADS), T, H

override H: u32;
override KV_HEADS: u32;
override D: u32;
override SCALE: f32;
override SOFTCAP: f32;
override WINDOW: u32;
override RING: u32;

override THREADS: u32 = 128;

@compute @workgroup_size(THREADS)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    let slot = id.x;
    let head = id.y * H + id.z;
    if slot >= batch.keys {
        return;
    }
    let seen = visible(rows[id.y], WINDOW);
    var score = bitcast<f32>(batch.two * 0x7fc00000u); // -Inf, which may not be a constant
    if slot >= seen.x && slot < seen.y {
        var sum = 0.0;
        for (var d = 0u; d < D; d += 8u) {
            sum += dot8(q_at8(head, d), k_cache_at8(ring(slot, RING) * KV_HEADS + id.z / (H / KV_HEADS), d));
        }
        score = soft_cap(sum * SCALE, SOFTCAP);
    }
    y_set(0u, head * batch.keys + slot, score);
}
