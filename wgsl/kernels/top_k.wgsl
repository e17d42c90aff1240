// y = the ids of the CHOSEN largest of the N values of x, largest first.
//
// An invocation owns one value, and counts those that come before it.
//
//! op top_k
//! grid groups(N, THREADS), T

override N: u32;
override CHOSEN: u32;

override THREADS: u32 = 32;

@compute @workgroup_size(THREADS)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    if id.x >= N {
        return;
    }
    let own = rank(x_at(id.y, id.x));
    var place = 0u;
    for (var n = 0u; n < N; n++) {
        let other = rank(x_at(id.y, n));
        place += u32(other > own || (other == own && n < id.x));
    }
    if place < CHOSEN {
        y_set(id.y, place, f32(id.x));
    }
}
