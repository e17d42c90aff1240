// y[t, i] = x wᵀ for the matrix of the token's i-th chosen expert; no other expert's weights are read. x has one row
// for each token, or with SEPARATE one for each choice. The EXPERTS matrices of N rows lie end to end; if they are too
// large to bind they come in parts, and w holds the ENTRIES rows from FIRST.
//
// A team of LANES invocations walks two rows, eight values a load.
//
//! op expert_linear
//! grid groups(N, 2 * TEAMS), CHOSEN, T
//! tune LANES 4 8 16 32 64 128 256
//! tune TEAMS 1 2 4 8 16 32

override K: u32;
override N: u32;
override EXPERTS: u32;
override CHOSEN: u32;
override SEPARATE: bool;
override FIRST: u32;
override ENTRIES: u32;

override LANES: u32 = 32;
override TEAMS: u32 = 4;

var<workgroup> partial: array<array<vec2<f32>, (LANES + 1u)>, TEAMS>;

@compute @workgroup_size(LANES * TEAMS)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) id: u32) {
    let choice = group.z * CHOSEN + group.y;
    let lane = id % LANES;
    let n = 2u * (group.x * TEAMS + id / LANES) + vec2(0u, 1u);
    let entries = expert_index(ids_at(group.z, group.y), EXPERTS) * N + n - FIRST;
    let held = (n < vec2(N)) & (entries < vec2(ENTRIES));
    var sums = vec2(0.0);
    if any(held) {
        for (var turn = 0u; turn < (K + 8u * LANES - 1u) / (8u * LANES); turn++) {
            let k = (turn * LANES + lane) * 8u;
            if turn < K / (8u * LANES) || k < K {
                let input = x_at8(select(group.z, choice, SEPARATE), k);
                sums += vec2(dot8(input, w_at8(min(entries.x, ENTRIES - 1u), k)), dot8(input, w_at8(min(entries.y, ENTRIES - 1u), k)));
            }
        }
    }
    if LANES > 1u {
        partial[id / LANES][lane] = sums;
        workgroupBarrier();
    }
    if lane == 0u {
        for (var i = 1u; i < LANES; i++) {
            sums += partial[id / LANES][i];
        }
        if held.x { y_set(choice, n.x, sums.x); }
        if held.y { y_set(choice, n.y, sums.y); }
    }
}
