// y = OUTER × activation(INNER × x), times up if GATED.
//
// An invocation owns eight values.
//
//! op activate
//! grid groups(N, 8 * THREADS), T

override N: u32;
override ACTIVATION: u32;
override INNER: f32;
override OUTER: f32;
override GATED: bool;

override THREADS: u32 = 128;

@compute @workgroup_size(THREADS)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    let n = id.x * 8u;
    if n < N {
        let x = x_at8(id.y, n) * INNER;
        var y = mat2x4(activation4(ACTIVATION, x[0]), activation4(ACTIVATION, x[1])) * OUTER;
        if GATED {
            y = weigh8(y, up_at8(id.y, n), 0.0);
        }
        y_set8(id.y, n, y);
    }
}
