// y = the rows of x whose results were asked for.
//
// An invocation owns eight values.
//
//! op pick
//! grid groups(N, 8 * THREADS), T

override N: u32;

override THREADS: u32 = 128;

@compute @workgroup_size(THREADS)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    if id.x * 8u < N {
        y_set8(id.y, id.x * 8u, x_at8(rows[id.y].pick, id.x * 8u));
    }
}
