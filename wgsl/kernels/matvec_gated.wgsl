// y = activation(norm(x) w_gateᵀ + bias_gate) × (norm(x) w_upᵀ + bias_up), for few tokens.
//
// A team of LANES invocations walks one row of each matrix, eight values a load. The RMS norm is folded in as in matvec.
//
//! op gated_linear
//! grid groups(N, TEAMS), T

override K: u32;
override N: u32;
override ACTIVATION: u32;
override NORM: bool;
override NORM_OFFSET: f32;
override EPSILON: f32;

override LANES: u32 = 32;
override TEAMS: u32 = 4;

// Each lane's (gate, up, sum of x²).
var<workgroup> partial: array<array<vec3<f32>, (LANES + 1u)>, TEAMS>;

@compute @workgroup_size(LANES * TEAMS)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) id: u32) {
    let t = group.y;
    let lane = id % LANES;
    let n = min(group.x * TEAMS + id / LANES, N - 1u);
    var sums = vec3(0.0);
    for (var turn = 0u; turn < (K + 8u * LANES - 1u) / (8u * LANES); turn++) {
        let k = (turn * LANES + lane) * 8u;
        if turn < K / (8u * LANES) || k < K {
            var input = x_at8(t, k);
            if NORM {
                sums.z += dot8(input, input);
                input = weigh8(input, norm_at8(0u, k), NORM_OFFSET);
            }
            let gate = w_gate_at8(n, k);
            let up = w_up_at8(n, k);
            sums.x = add_dot(add_dot(sums.x, gate[0], input[0]), gate[1], input[1]);
            sums.y = add_dot(add_dot(sums.y, up[0], input[0]), up[1], input[1]);
        }
    }

    if LANES > 1u {
        partial[id / LANES][lane] = sums;
        workgroupBarrier();
    }
    let mine = group.x * TEAMS + id;
    if id < TEAMS && mine < N {
        if LANES > 1u {
            sums = vec3(0.0);
            for (var i = 0u; i < LANES; i++) {
                sums += partial[id][i];
            }
        }
        let scale = select(1.0, inverseSqrt(sums.z / f32(K) + EPSILON), NORM);
        let gate = sums.x * scale + bias_gate_at(0u, mine);
        y_set(t, mine, activation(ACTIVATION, gate) * (sums.y * scale + bias_up_at(0u, mine)));
    }
}
