// y = x + vector, whose LENGTH values repeat along the row.
//
// An invocation owns one value.
//
//! op add_vector
//! grid groups(N, THREADS), T

override N: u32;
override LENGTH: u32;

override THREADS: u32 = 128;

@compute @workgroup_size(THREADS)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    if id.x < N {
        y_set(id.y, id.x, x_at(id.y, id.x) + vector_at(0u, id.x % LENGTH));
    }
}
