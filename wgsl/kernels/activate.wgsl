// y = OUTER × activation(INNER × x), times up if GATED.
//
// An invocation owns one value.
//
//! op activate
//! grid groups(N, THREADS), T

override N: u32;
override ACTIVATION: u32;
override INNER: f32;
override OUTER: f32;
override GATED: bool;

override THREADS: u32 = 128;

@compute @workgroup_size(THREADS)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    if id.x < N {
        let value = OUTER * activation(ACTIVATION, INNER * x_at(id.y, id.x));
        y_set(id.y, id.x, select(value, value * up_at(id.y, id.x), GATED));
    }
}
