// y = the CHOSEN rows of x that belong to a token, weighed by their shares.
//
// An invocation owns one value.
//
//! op combine
//! grid groups(N, THREADS), T

override N: u32;
override CHOSEN: u32;

override THREADS: u32 = 128;

@compute @workgroup_size(THREADS)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    if id.x < N {
        var sum = 0.0;
        for (var i = 0u; i < CHOSEN; i++) {
            sum += shares_at(id.y, i) * x_at(id.y * CHOSEN + i, id.x);
        }
        y_set(id.y, id.x, sum);
    }
}
