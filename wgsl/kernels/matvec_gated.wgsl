// y = activation(norm(x) w_gateᵀ + bias_gate) × (norm(x) w_upᵀ + bias_up), for few tokens.
//
// A team of LANES invocations walks COLUMNS rows of each matrix, eight values a load. The RMS norm is folded in as in matvec.
//
//! op gated_linear
//! grid groups(N, TEAMS * COLUMNS), T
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

// Each lane's (gate, up, sum of x²) for each output.
var<workgroup> partial: array<array<vec3<f32>, (LANES + 1u)>, (TEAMS * COLUMNS)>;

fn finish(t: u32, n: u32, sums: vec3<f32>) {
    if n < N {
        let scale = select(1.0, inverseSqrt(sums.z / f32(K) + EPSILON), NORM);
        let gate = sums.x * scale + bias_gate_at(0u, n);
        y_set(t, n, activation(ACTIVATION, gate) * (sums.y * scale + bias_up_at(0u, n)));
    }
}

@compute @workgroup_size(LANES * TEAMS)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) id: u32) {
    let t = group.y;
    let lane = id % LANES;
    let team = id / LANES;
    let first = (group.x * TEAMS + team) * COLUMNS;
    var sums: array<vec2<f32>, COLUMNS>;
    var squares = 0.0;
    for (var turn = 0u; turn < (K + 8u * LANES - 1u) / (8u * LANES); turn++) {
        let k = (turn * LANES + lane) * 8u;
        if turn < K / (8u * LANES) || k < K {
            var input = x_at8(t, k);
            if NORM {
                squares += dot8(input, input);
                input = weigh8(input, norm_at8(0u, k), NORM_OFFSET);
            }
            for (var c = 0u; c < COLUMNS; c++) {
                let gate = w_gate_at8(min(first + c, N - 1u), k);
                let up = w_up_at8(min(first + c, N - 1u), k);
                sums[c].x = add_dot(add_dot(sums[c].x, gate[0], input[0]), gate[1], input[1]);
                sums[c].y = add_dot(add_dot(sums[c].y, up[0], input[0]), up[1], input[1]);
            }
        }
    }

    let joined = joinable_lanes(LANES);
    if NORM {
        squares = lanes_sum(squares, joined);
    }
    @unroll for (var c = 0u; c < COLUMNS; c++) {
        let joint = vec3(lanes_sum(sums[c].x, joined), lanes_sum(sums[c].y, joined), squares);
        if LANES == 1u {
            finish(t, first + c, joint);
        } else if lane % joined == 0u {
            partial[team * COLUMNS + c][lane / joined] = joint;
        }
    }
    if LANES > 1u {
        workgroupBarrier();
        for (var turn = 0u; turn < (COLUMNS + LANES - 1u) / LANES; turn++) {
            let output = turn * LANES * TEAMS + id;
            if output < TEAMS * COLUMNS {
                var total = vec3(0.0);
                for (var i = 0u; i < LANES / joined; i++) {
                    total += partial[output][i];
                }
                finish(t, group.x * TEAMS * COLUMNS + output, total);
            }
        }
    }
}
