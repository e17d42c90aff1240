// y [2, C] = the scale and the shift of each channel with which x × scale + shift is the group norm of x.
//
// First an invocation owns four channels of RUN pixels, and finds their means and sums of squared deviations. Then a
// workgroup owns a group, and merges those with what earlier pieces found. Nothing is squared before a mean is taken off.
//
//! op moments
//! grid measure: groups(C, 4 * LANES), groups(T, RUN * TEAMS)
//! grid merge: GROUPS
//! scratch partials groups(T, RUN) * C * 2
//! scratch merged GROUPS * 2

override C: u32;
override GROUPS: u32;
override EPSILON: f32;
override NORM_OFFSET: f32;

override RUN: u32 = 64;
override LANES: u32 = min(32, pow2(groups(C, 4)));
override TEAMS: u32 = max(1, 64 / LANES);
override THREADS: u32 = 256;

const MEMBERS: u32 = C / GROUPS;

// Each is a mean and a sum of squared deviations.
@group(0) @binding(0) var<storage, read_write> partials: array<vec2<f32>>; // [runs, C]
@group(0) @binding(1) var<storage, read_write> merged: array<vec2<f32>>;   // [GROUPS]

var<workgroup> shares: array<f32, THREADS>;

fn run_length(run: u32) -> u32 {
    return min(RUN, batch.count - run * RUN);
}

@compute @workgroup_size(LANES, TEAMS)
fn measure(@builtin(global_invocation_id) id: vec3<u32>) {
    let c = id.x * 4u;
    if c >= C || id.y * RUN >= batch.count {
        return;
    }
    let pivot = x_at4(id.y * RUN, c);
    var sums = vec4(0.0);
    var squares = vec4(0.0);
    for (var i = 0u; i < RUN; i += 8u) {
        for (var j = 0u; j < 8u; j++) {
            let gap = x_at4(id.y * RUN + select(0u, i + j, i + j < run_length(id.y)), c) - pivot;
            sums += gap;
            squares += gap * gap;
        }
    }
    let offset = sums / f32(run_length(id.y));
    for (var j = 0u; j < min(4u, C - c); j++) {
        partials[id.y * C + c + j] = vec2(pivot[j] + offset[j], max(squares[j] - sums[j] * offset[j], 0.0));
    }
}

fn total(id: u32, share: f32) -> f32 {
    let joined = joinable_lanes(THREADS);
    let joint = lanes_sum(share, joined);
    workgroupBarrier();
    shares[id] = joint;
    workgroupBarrier();
    var sum = 0.0;
    for (var i = 0u; i < THREADS; i += joined) {
        sum += shares[i];
    }
    return sum;
}

@compute @workgroup_size(THREADS)
fn merge(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) id: u32) {
    let first = group.x * MEMBERS;
    let entries = (batch.count + RUN - 1u) / RUN * MEMBERS;
    let count = f32(batch.count) * f32(MEMBERS);
    let pivot = partials[first].x;
    var share = 0.0;
    for (var i = id; i < entries; i += THREADS) {
        share += f32(run_length(i / MEMBERS)) * (partials[i / MEMBERS * C + first + i % MEMBERS].x - pivot);
    }
    let mean = pivot + total(id, share) / count;
    share = 0.0;
    for (var i = id; i < entries; i += THREADS) {
        let entry = partials[i / MEMBERS * C + first + i % MEMBERS];
        share += entry.y + f32(run_length(i / MEMBERS)) * (entry.x - mean) * (entry.x - mean);
    }
    var both = vec2(mean, total(id, share));
    if id > 0u {
        return;
    }
    let earlier = f32(canvas.before) * f32(MEMBERS);
    if canvas.before > 0u {
        let gap = mean - merged[group.x].x;
        let weight = count / (earlier + count);
        both = merged[group.x] + vec2(gap * weight, both.y + gap * gap * earlier * weight);
    }
    merged[group.x] = both;
    let inverse = inverseSqrt(both.y / (earlier + count) + EPSILON);
    for (var c = first; c < first + MEMBERS; c++) {
        let scale = inverse * (NORM_OFFSET + norm_at(0u, c));
        y_set(0u, c, scale);
        y_set(1u, c, bias_at(0u, c) - both.x * scale);
    }
}
