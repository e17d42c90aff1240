// q, k and v = norm(x) wᵀ + bias for their three matrices in one launch, for few tokens.
//
// The matrices stay apart, each in its own format. A team of LANES invocations walks two neighbouring rows of one of
// them, eight values a load. The RMS norm is folded in as in matvec.
//
//! op qkv_linear
//! grid groups(PAIRS, TEAMS), T
//! tune LANES 4 8 16 32 64 128 256
//! tune TEAMS 1 2 4 8 16 32

override K: u32;
override N_Q: u32;
override N_K: u32;
override N_V: u32;
override NORM: bool;
override NORM_OFFSET: f32;
override EPSILON: f32;

override LANES: u32 = 32;
override TEAMS: u32 = 4;

// The pairs of rows are numbered through q, then k, then v.
const FIRST_K: u32 = (N_Q + 1u) / 2u;
const FIRST_V: u32 = FIRST_K + (N_K + 1u) / 2u;
const PAIRS: u32 = FIRST_V + (N_V + 1u) / 2u;
const TURNS: u32 = (K + 8u * LANES - 1u) / (8u * LANES);

// Each lane's (first sum, second sum, sum of x²).
var<workgroup> partial: array<array<vec3<f32>, (LANES + 1u)>, TEAMS>;

fn accumulate(sums: vec3<f32>, t: u32, k: u32, a: mat2x4<f32>, b: mat2x4<f32>) -> vec3<f32> {
    var input = x_at8(t, k);
    var squares = sums.z;
    if NORM {
        squares += dot8(input, input);
        input = weigh8(input, norm_at8(0u, k), NORM_OFFSET);
    }
    return vec3(
        add_dot(add_dot(sums.x, a[0], input[0]), a[1], input[1]),
        add_dot(add_dot(sums.y, b[0], input[0]), b[1], input[1]),
        squares);
}

fn within(turn: u32, k: u32) -> bool {
    return turn < K / (8u * LANES) || k < K;
}

fn store(t: u32, pair: u32, second: u32, value: f32) {
    if pair < FIRST_K {
        let n = 2u * pair + second;
        if n < N_Q { q_set(t, n, value + bias_q_at(0u, n)); }
    } else if pair < FIRST_V {
        let n = 2u * (pair - FIRST_K) + second;
        if n < N_K { k_set(t, n, value + bias_k_at(0u, n)); }
    } else {
        let n = 2u * (pair - FIRST_V) + second;
        if n < N_V { v_set(t, n, value + bias_v_at(0u, n)); }
    }
}

@compute @workgroup_size(LANES * TEAMS)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) id: u32) {
    let t = group.y;
    let lane = id % LANES;
    let pair = min(group.x * TEAMS + id / LANES, PAIRS - 1u);

    // The choice of matrix stays outside the loops, so that all of a loop's loads can be in flight at once.
    var sums = vec3(0.0);
    if pair < FIRST_K {
        let n = 2u * pair;
        for (var turn = 0u; turn < TURNS; turn++) {
            let k = (turn * LANES + lane) * 8u;
            if within(turn, k) { sums = accumulate(sums, t, k, w_q_at8(n, k), w_q_at8(min(n + 1u, N_Q - 1u), k)); }
        }
    } else if pair < FIRST_V {
        let n = 2u * (pair - FIRST_K);
        for (var turn = 0u; turn < TURNS; turn++) {
            let k = (turn * LANES + lane) * 8u;
            if within(turn, k) { sums = accumulate(sums, t, k, w_k_at8(n, k), w_k_at8(min(n + 1u, N_K - 1u), k)); }
        }
    } else {
        let n = 2u * (pair - FIRST_V);
        for (var turn = 0u; turn < TURNS; turn++) {
            let k = (turn * LANES + lane) * 8u;
            if within(turn, k) { sums = accumulate(sums, t, k, w_v_at8(n, k), w_v_at8(min(n + 1u, N_V - 1u), k)); }
        }
    }

    let joined = joinable_lanes(LANES);
    if LANES > 1u {
        sums = vec3(lanes_sum(sums.x, joined), lanes_sum(sums.y, joined), select(0.0, lanes_sum(sums.z, joined), NORM));
        if lane % joined == 0u {
            partial[id / LANES][lane / joined] = sums;
        }
        workgroupBarrier();
    }
    if id < TEAMS {
        if LANES > 1u {
            sums = vec3(0.0);
            for (var i = 0u; i < LANES / joined; i++) {
                sums += partial[id][i];
            }
        }
        let scale = select(1.0, inverseSqrt(sums.z / f32(K) + EPSILON), NORM);
        store(t, group.x * TEAMS + id, 0u, sums.x * scale);
        store(t, group.x * TEAMS + id, 1u, sums.y * scale);
    }
}
