// y = x, between a tensor and the plain copy of it that a user's kernel binds. HALVES says that the copy is f16.
//
// An invocation owns one value.
//
//! grid groups(N, THREADS), T

override N: u32;
override HALVES: bool;
override REPORT: u32; // the mark under which a value that the copy cannot hold is reported

override THREADS: u32 = 128;

@compute @workgroup_size(THREADS)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    if id.x < N {
        let value = x_at(id.y, id.x);
        if HALVES {
            check_half(vec2(value), REPORT);
        }
        y_set(id.y, id.x, value);
    }
}
