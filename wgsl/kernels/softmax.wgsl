// y = the softmax of each run of x. A run has D values, or, if D is zero, one for each filled cache slot.
//
// A workgroup of LANES invocations owns a run.
//
//! op softmax
//! grid RUNS, T

override D: u32;
override RUNS: u32;

override LANES: u32 = 32;

// Each lane's (maximum, sum of exponentials below it).
var<workgroup> partial: array<vec2<f32>, LANES>;

fn merge(a: vec2<f32>, b: vec2<f32>) -> vec2<f32> {
    let top = max(a.x, b.x);
    return vec2(top, a.y * exp(a.x - top) + b.y * exp(b.x - top));
}

@compute @workgroup_size(LANES)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) lane: u32) {
    let size = select(D, batch.keys, D == 0u);
    let first = (group.y * RUNS + group.x) * size;
    var total = vec2(LOWEST, 0.0);
    for (var i = lane; i < size; i += LANES) {
        total = merge(total, vec2(x_at(0u, first + i), 1.0));
    }
    partial[lane] = total;
    workgroupBarrier();
    total = partial[0];
    for (var i = 1u; i < LANES; i++) {
        total = merge(total, partial[i]);
    }
    for (var i = lane; i < size; i += LANES) {
        y_set(0u, first + i, exp(x_at(0u, first + i) - total.x) / total.y);
    }
}
