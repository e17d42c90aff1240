// y = norm(x) wᵀ + bias + residual, for few tokens: the multi-column matrix-vector product.
//
// A team of LANES invocations walks COLUMNS rows of w together, eight values a load, so that each piece of x serves
// several outputs. An RMS norm costs no pass of its own: the lanes sum x² on the way, and the result is scaled at the end.
//
//! op linear
//! grid groups(N, TEAMS * COLUMNS), T
//! require LANES > 0 && COLUMNS > 0 && TEAMS > 0
//! tune LANES 4 8 16 32 64 128 256
//! tune TEAMS 1 2 4 8 16 32
//! tune COLUMNS 1 2 4 8

override K: u32;
override N: u32;
override NORM: bool;
override NORM_OFFSET: f32;
override EPSILON: f32;

override LANES: u32 = 32;
override COLUMNS: u32 = 2;
override TEAMS: u32 = 4;
override PADDING: u32 = 0; // see library/teams.wgsl

@compute @workgroup_size(LANES * TEAMS)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) id: u32) {
    let t = group.y;
    let lane = id % LANES;
    let first = (group.x * TEAMS + id / LANES) * COLUMNS;

    // The addends of the outputs that this invocation finishes are fetched now, to arrive while the products run.
    var addends: array<vec2<f32>, TEAM_TURNS>;
    @unroll for (var turn = 0u; turn < TEAM_TURNS; turn++) {
        let output = team_output(id, turn);
        let n = group.x * TEAM_OUTPUTS + output;
        if output < TEAM_OUTPUTS && n < N {
            addends[turn] = vec2(bias_at(0u, n), residual_at(t, n));
        }
    }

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
                let weights = w_at8(min(first + c, N - 1u), k);
                sums[c] = add_dot(add_dot(sums[c], weights[0], input[0]), weights[1], input[1]);
            }
        }
    }

    team_join(id, sums);
    @unroll for (var turn = 0u; turn < TEAM_TURNS; turn++) {
        let output = team_output(id, turn);
        let n = group.x * TEAM_OUTPUTS + output;
        if output < TEAM_OUTPUTS && n < N {
            y_set(t, n, team_product(output) + (addends[turn].x + addends[turn].y));
        }
    }
}
