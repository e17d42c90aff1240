// y = activation(norm(x) w_gateᵀ + bias_gate) × (norm(x) w_upᵀ + bias_up), for few tokens.
//
// A team of LANES invocations walks COLUMNS rows of each matrix, eight values a load. The RMS norm is folded in as in matvec.
//
//! op gated_linear
//! grid groups(N, TEAMS * COLUMNS), T
//! require LANES > 0 && COLUMNS > 0 && TEAMS > 0
//! tune LANES 4 8 16 32 64 128 256
//! tune TEAMS 1 2 4 8 16 32
//! tune COLUMNS 1 2 4 8

override K: u32;
override N: u32;
override ACTIVATION: u32;
override NORM: bool;
override NORM_OFFSET: f32;
override EPSILON: f32;

override LANES: u32 = 32;
override COLUMNS: u32 = 1;
override TEAMS: u32 = 4;
override PADDING: u32 = 0; // see library/teams.wgsl

const TEAM_PRODUCTS: u32 = 2u * COLUMNS; // the gate's and up's, by turns

@compute @workgroup_size(LANES * TEAMS)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) id: u32) {
    let t = group.y;
    let lane = id % LANES;
    let first = (group.x * TEAMS + id / LANES) * COLUMNS;
    var sums: array<f32, TEAM_SUMS>;
    for (var turn = 0u; turn < (K + 8u * LANES - 1u) / (8u * LANES); turn++) {
        let k = (turn * LANES + lane) * 8u;
        if turn < K / (8u * LANES) || k < K {
            var input = x_at8(t, k);
            if NORM {
                sums[TEAM_SQUARES] += dot8(input, input);
                input = weigh8(input, norm_at8(0u, k), NORM_OFFSET);
            }
            for (var c = 0u; c < COLUMNS; c++) {
                let gate = w_gate_at8(min(first + c, N - 1u), k);
                let up = w_up_at8(min(first + c, N - 1u), k);
                sums[2u * c] = add_dot(add_dot(sums[2u * c], gate[0], input[0]), gate[1], input[1]);
                sums[2u * c + 1u] = add_dot(add_dot(sums[2u * c + 1u], up[0], input[0]), up[1], input[1]);
            }
        }
    }

    team_join(id, sums);
    @unroll for (var turn = 0u; turn < TEAM_TURNS; turn++) {
        let output = team_output(id, turn);
        let n = group.x * TEAM_OUTPUTS + output;
        if output < TEAM_OUTPUTS && n < N {
            let gate = team_product(2u * output) + bias_gate_at(0u, n);
            y_set(t, n, activation(ACTIVATION, gate) * (team_product(2u * output + 1u) + bias_up_at(0u, n)));
        }
    }
}
