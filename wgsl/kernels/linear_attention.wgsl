// y = relu(q) S / (relu(q) s + EPSILON) for each head, where sums holds the head's [D, D + 1]: S beside s. x is [H, 3 × D].
//
// An invocation owns one value.
//
//! op linear_attention
//! grid groups(T * N, THREADS)

override N: u32;
override D: u32;
override EPSILON: f32;

override THREADS: u32 = 256;

@compute @workgroup_size(THREADS)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    let t = id.x / N;
    let c = id.x % N;
    if t < batch.count {
        let head = c / D;
        var both = vec2(0.0);
        for (var k = 0u; k < D; k++) {
            let row = head * D + k;
            both += max(x_at(t, head * 3u * D + k), 0.0) * vec2(sums_at(row, c % D), sums_at(row, D));
        }
        y_set(t, c, both.x / (both.y + EPSILON));
    }
}
