// y = x wᵀ + bias, one row of w to a workgroup: the plainest matrix-vector product, and a good start for your own.
//
// LANES invocations stride along the row, eight values a load, and add up their sums as a tree.
//
//! op linear
//! grid min(N, 32768), T, groups(N, 32768)
//! require LANES == pow2(LANES)
//! tune LANES 8 16 32 64 128 256

override K: u32;
override N: u32;

override LANES: u32 = 64;

var<workgroup> partial: array<f32, LANES>;

@compute @workgroup_size(LANES)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) lane: u32) {
    let t = group.y;
    let n = group.z * 32768u + group.x;
    var sum = 0.0;
    for (var k = lane * 8u; k < K; k += LANES * 8u) {
        sum += dot8(w_at8(min(n, N - 1u), k), x_at8(t, k));
    }
    partial[lane] = sum;
    for (var half = LANES / 2u; half > 0u; half /= 2u) {
        workgroupBarrier();
        if lane < half {
            partial[lane] += partial[lane + half];
        }
    }
    if lane == 0u && n < N {
        y_set(t, n, partial[0] + bias_at(0u, n));
    }
}
