// Finds the device's limits: stream reads every value of x once, and multiply does nothing but fused multiply-adds,
// 64 × TURNS in each invocation.
//
//! op measure
//! grid stream: groups(N, 256 * 32)
//! grid multiply: GROUPS

override N: u32;
override GROUPS: u32;
override TURNS: u32;

// Neither result is ever stored, but the compiler cannot know that.

@compute @workgroup_size(256)
fn stream(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) id: u32) {
    var sum = vec4(0.0);
    for (var i = 0u; i < 8u; i++) {
        sum += x_at4(0u, ((group.x * 8u + i) * 256u + id) * 4u);
    }
    if dot(sum, sum) == 1.0 {
        y_set(0u, 0u, 1.0);
    }
}

@compute @workgroup_size(256)
fn multiply(@builtin(local_invocation_index) id: u32) {
    let factor = x_at4(0u, id * 4u);
    var sums = mat4x4(factor, factor + 1.0, factor + 2.0, factor + 3.0);
    for (var turn = 0u; turn < TURNS; turn++) {
        for (var i = 0u; i < 4u; i++) {
            sums = mat4x4(fma(sums[0], factor, factor), fma(sums[1], factor, factor), fma(sums[2], factor, factor), fma(sums[3], factor, factor));
        }
    }
    if dot(sums[0] + sums[1], sums[2] + sums[3]) == 1.0 {
        y_set(0u, 0u, 1.0);
    }
}
