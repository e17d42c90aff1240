// y = the sum of the H heads of x.
//
// An invocation owns one value.
//
//! op sum_heads
//! grid groups(N, THREADS), T

override H: u32;
override N: u32;

override THREADS: u32 = 128;

@compute @workgroup_size(THREADS)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    if id.x < N {
        var sum = 0.0;
        for (var h = 0u; h < H; h++) {
            sum += x_at(id.y * H + h, id.x);
        }
        y_set(id.y, id.x, sum);
    }
}
