// Writes each row of x to its slot in the cache y.
//
// An invocation owns eight values.
//
//! op append
//! grid groups(N, 8 * THREADS), T

override N: u32;
override RING: u32;

override THREADS: u32 = 128;

@compute @workgroup_size(THREADS)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    if id.x * 8u < N {
        y_set8(ring(rows[id.y].slot, RING), id.x * 8u, x_at8(id.y, id.x * 8u));
    }
}
