// y = the sum, or the LARGEST, of each of a row's RUNS runs of the chain of primitives that is written below,
// as value(t, i) and row_width(). A run has D values, or, if D is zero, one for each filled cache slot.
//
// A team of LANES invocations owns a run.
//
//! grid groups(RUNS, TEAMS), T

override D: u32;
override RUNS: u32;
override LARGEST: bool;

override LANES: u32 = select(max(1, min(256, pow2(D) / 32)), 16, D == 0);
override TEAMS: u32 = max(1, 64 / LANES);

var<workgroup> partial: array<f32, (TEAMS * LANES)>;

fn join(a: f32, b: f32) -> f32 {
    return select(a + b, larger(a, b), LARGEST);
}

@compute @workgroup_size(TEAMS * LANES)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) id: u32) {
    let size = row_width() / RUNS;
    let run = group.x * TEAMS + id / LANES;
    var total = select(0.0, bitcast<f32>(batch.two * 0x7fc00000u), LARGEST); // -Inf, which may not be a constant
    for (var i = id % LANES; i < size && run < RUNS; i += LANES) {
        total = join(total, value(group.y, run * size + i));
    }
    partial[id] = total;
    workgroupBarrier();
    if id % LANES == 0u && run < RUNS {
        for (var i = 1u; i < LANES; i++) {
            total = join(total, partial[id + i]);
        }
        y_set(0u, group.y * RUNS + run, total);
    }
}
