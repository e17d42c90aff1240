// y[t, h] = the cached values, weighed by the probabilities x[t, h].
//
// An invocation owns one value.
//
//! op mix
//! grid groups(H * D, THREADS), T

override H: u32;
override KV_HEADS: u32;
override D: u32;
override RING: u32;

override THREADS: u32 = 128;

@compute @workgroup_size(THREADS)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    if id.x >= H * D {
        return;
    }
    let head = id.y * H + id.x / D;
    var sum = 0.0;
    for (var slot = 0u; slot < batch.keys; slot++) {
        let probability = x_at(0u, head * batch.keys + slot);
        if probability != 0.0 {
            sum += probability * v_cache_at(ring(slot, RING) * KV_HEADS + id.x / D / (H / KV_HEADS), id.x % D);
        }
    }
    y_set(head, id.x % D, sum);
}
