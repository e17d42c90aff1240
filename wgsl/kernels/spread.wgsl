// mix transposed: y[s, c] = the sum of x[t, h] × factors[t, h, s], over the batch's rows t and the heads h that read
// cache head c. The batch fills the slots from zero.
//
// An invocation owns eight values.
//
//! op spread
//! grid groups(KV_HEADS * EIGHTS, THREADS), T

override H: u32;
override KV_HEADS: u32;
override D: u32;

override THREADS: u32 = 64;

const EIGHTS: u32 = (D + 7u) / 8u;
const GROUP: u32 = H / KV_HEADS;

@compute @workgroup_size(THREADS)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    let cache_head = id.x / EIGHTS;
    let column = id.x % EIGHTS * 8u;
    if cache_head >= KV_HEADS {
        return;
    }
    let first = rows[id.y].first;
    var sum = mat2x4<f32>();
    for (var t = first; t < batch.count && rows[t].first == first; t++) { // no other sequence sees the slot
        for (var member = 0u; member < GROUP; member++) {
            let head = t * H + cache_head * GROUP + member;
            let factor = factors_at(0u, head * batch.keys + id.y);
            if factor != 0.0 {
                sum += x_at8(head, column) * factor;
            }
        }
    }
    y_set8(id.y * KV_HEADS + cache_head, column, sum);
}
