// q, k and v = norm(x) wᵀ + bias for their three matrices in one launch, for few tokens.
//
// The matrices stay apart, each in its own format. A team of LANES invocations walks COLUMNS neighbouring rows of one
// of them, eight values a load. The RMS norm is folded in as in matvec.
//
//! op qkv_linear
//! grid groups(RUNS, TEAMS), T
//! require LANES > 0 && COLUMNS > 0 && TEAMS > 0
//! tune LANES 4 8 16 32 64 128 256
//! tune TEAMS 1 2 4 8 16 32
//! tune COLUMNS 1 2 4 8

override K: u32;
override N_Q: u32;
override N_K: u32;
override N_V: u32;
override NORM: bool;
override NORM_OFFSET: f32;
override EPSILON: f32;

override LANES: u32 = 32;
override COLUMNS: u32 = 2;
override TEAMS: u32 = 4;

// The runs of COLUMNS rows are numbered through q, then k, then v.
const FIRST_K: u32 = (N_Q + COLUMNS - 1u) / COLUMNS;
const FIRST_V: u32 = FIRST_K + (N_K + COLUMNS - 1u) / COLUMNS;
const RUNS: u32 = FIRST_V + (N_V + COLUMNS - 1u) / COLUMNS;

fn weights_at8(matrix: u32, n: u32, k: u32) -> mat2x4<f32> {
    if matrix == 0u {
        return w_q_at8(min(n, N_Q - 1u), k);
    } else if matrix == 1u {
        return w_k_at8(min(n, N_K - 1u), k);
    }
    return w_v_at8(min(n, N_V - 1u), k);
}

// A lane's part of the sums, for a run of one matrix.
fn walk(matrix: u32, t: u32, run: u32, lane: u32) -> array<f32, TEAM_SUMS> {
    var sums: array<f32, TEAM_SUMS>;
    for (var turn = 0u; turn < (K + 8u * LANES - 1u) / (8u * LANES); turn++) {
        let k = (turn * LANES + lane) * 8u;
        if turn < K / (8u * LANES) || k < K {
            var input = x_at8(t, k);
            if NORM {
                sums[TEAM_SQUARES] += dot8(input, input);
                input = weigh8(input, norm_at8(0u, k), NORM_OFFSET);
            }
            @unroll for (var c = 0u; c < COLUMNS; c++) {
                let weights = weights_at8(matrix, run * COLUMNS + c, k);
                sums[c] = add_dot(add_dot(sums[c], weights[0], input[0]), weights[1], input[1]);
            }
        }
    }
    return sums;
}

fn store(t: u32, run: u32, c: u32, value: f32) {
    if run < FIRST_K {
        let n = run * COLUMNS + c;
        if n < N_Q { q_set(t, n, value + bias_q_at(0u, n)); }
    } else if run < FIRST_V {
        let n = (run - FIRST_K) * COLUMNS + c;
        if n < N_K { k_set(t, n, value + bias_k_at(0u, n)); }
    } else {
        let n = (run - FIRST_V) * COLUMNS + c;
        if n < N_V { v_set(t, n, value + bias_v_at(0u, n)); }
    }
}

@compute @workgroup_size(LANES * TEAMS)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) id: u32) {
    let t = group.y;
    let run = group.x * TEAMS + id / LANES;

    // The choice of matrix stays outside the loops, so that all of a loop's loads can be in flight at once.
    var sums: array<f32, TEAM_SUMS>;
    if run < FIRST_K {
        sums = walk(0u, t, run, id % LANES);
    } else if run < FIRST_V {
        sums = walk(1u, t, run - FIRST_K, id % LANES);
    } else {
        sums = walk(2u, t, run - FIRST_V, id % LANES);
    }

    team_join(id, sums);
    @unroll for (var turn = 0u; turn < TEAM_TURNS; turn++) {
        let output = team_output(id, turn);
        if output < TEAM_OUTPUTS {
            store(t, group.x * TEAMS + output / COLUMNS, output % COLUMNS, team_product(output));
        }
    }
}
