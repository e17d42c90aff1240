// y = x + residual.
//
// An invocation owns eight values.
//
//! op add
//! grid groups(N, 8 * THREADS), T

override N: u32;

override THREADS: u32 = 128;

@compute @workgroup_size(THREADS)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    let n = id.x * 8u;
    if n < N {
        y_set8(id.y, n, x_at8(id.y, n) + residual_at8(id.y, n));
    }
}
