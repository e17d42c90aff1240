// y[t, h] = x[t, h] times the D columns of w that belong to head h.
//
// An invocation owns one value.
//
//! op head_linear
//! grid groups(N, THREADS), T, H

override H: u32;
override D: u32;
override N: u32;

override THREADS: u32 = 128;

@compute @workgroup_size(THREADS)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    let head = id.y * H + id.z;
    if id.x >= N {
        return;
    }
    var sum = 0.0;
    if D % 8u == 0u {
        for (var d = 0u; d < D; d += 8u) {
            sum += dot8(x_at8(head, d), w_at8(id.x, id.z * D + d));
        }
    } else {
        for (var d = 0u; d < D; d++) {
            sum += x_at(head, d) * w_at(id.x, id.z * D + d);
        }
    }
    y_set(head, id.x, sum);
}
