// y = (x - mean) / √(mean square + EPSILON) × (NORM_OFFSET + norm) + bias + residual, over each run of D values.
// The mean is taken off only with CENTRE. A token has RUNS runs: one, or one for each head.
//
// A team of LANES invocations owns a run, eight values a load.
//
//! op norm
//! grid groups(T, TEAMS), RUNS
//! tune LANES 8 16 32 64 128 256
//! tune TEAMS 1 2 4 8

override D: u32;
override RUNS: u32;
override EPSILON: f32;
override NORM_OFFSET: f32;
override CENTRE: bool;

override LANES: u32 = 32;
override TEAMS: u32 = 2;

var<workgroup> partial: array<f32, (LANES * TEAMS)>;

fn team_mean(id: u32, sum: f32) -> f32 {
    let joined = joinable_lanes(LANES);
    let joint = lanes_sum(sum, joined);
    if LANES == joined {
        return joint / f32(D);
    }
    workgroupBarrier();
    partial[id] = joint;
    workgroupBarrier();
    var total = 0.0;
    for (var i = 0u; i < LANES; i += joined) {
        total += partial[id / LANES * LANES + i];
    }
    return total / f32(D);
}

// Eight values less the mean, and still zero past the end of the run.
fn centred(run: u32, d: u32, mean: f32) -> mat2x4<f32> {
    let values = x_at8(run, d);
    if !CENTRE {
        return values;
    }
    let columns = d + vec4(0u, 1u, 2u, 3u);
    return mat2x4(select(vec4(0.0), values[0] - mean, columns < vec4(D)), select(vec4(0.0), values[1] - mean, columns + 4u < vec4(D)));
}

@compute @workgroup_size(LANES * TEAMS)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) id: u32) {
    let t = group.x * TEAMS + id / LANES;
    let run = min(t, batch.count - 1u) * RUNS + group.y;
    let first = id % LANES * 8u;

    var mean = 0.0;
    if CENTRE {
        for (var d = first; d < D; d += LANES * 8u) {
            let values = x_at8(run, d);
            mean += dot(values[0] + values[1], vec4(1.0));
        }
        mean = team_mean(id, mean);
    }
    var squares = 0.0;
    for (var d = first; d < D; d += LANES * 8u) {
        let values = centred(run, d, mean);
        squares += dot8(values, values);
    }
    let scale = inverseSqrt(team_mean(id, squares) + EPSILON);
    if t < batch.count {
        for (var d = first; d < D; d += LANES * 8u) {
            let normed = weigh8(centred(run, d, mean) * scale, norm_at8(0u, d), NORM_OFFSET);
            y_set8(run, d, normed + bias_at8(0u, d) + residual_at8(run, d));
        }
    }
}
