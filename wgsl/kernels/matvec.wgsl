// y = norm(x) wᵀ + bias + residual, for few tokens: the multi-column matrix-vector product.
//
// A team of LANES invocations walks COLUMNS rows of w together, eight values a load, so that each piece of x serves
// several outputs. An RMS norm costs no pass of its own: the lanes sum x² on the way, and the result is scaled at the end.
//
//! op linear
//! grid groups(N, TEAMS * COLUMNS), T
//! require COLUMNS <= LANES || LANES == 1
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

// Each lane's (sum, sum of x²) for each output. The odd row length keeps readers on different banks.
var<workgroup> partial: array<array<vec2<f32>, (LANES + 1u)>, (TEAMS * COLUMNS)>;

fn finish(sums: vec2<f32>) -> f32 {
    return select(sums.x, sums.x * inverseSqrt(sums.y / f32(K) + EPSILON), NORM);
}

@compute @workgroup_size(LANES * TEAMS)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) id: u32) {
    let t = group.y;
    let lane = id % LANES;
    let team = id / LANES;
    let first = (group.x * TEAMS + team) * COLUMNS;

    // The output that this invocation finishes. Its addends are fetched now, to arrive while the products run.
    let mine = group.x * TEAMS * COLUMNS + id;
    let finishes = LANES > 1u && id < TEAMS * COLUMNS && mine < N;
    var addend = 0.0;
    if finishes {
        addend = bias_at(0u, mine) + residual_at(t, mine);
    }

    var sums: array<f32, COLUMNS>;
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
                let weights = w_at8(min(first + c, N - 1u), k);
                sums[c] = add_dot(add_dot(sums[c], weights[0], input[0]), weights[1], input[1]);
            }
        }
    }

    if LANES == 1u {
        for (var c = 0u; c < COLUMNS; c++) {
            let n = first + c;
            if n < N {
                y_set(t, n, finish(vec2(sums[c], squares)) + (bias_at(0u, n) + residual_at(t, n)));
            }
        }
        return;
    }
    let joined = joinable_lanes(LANES);
    if NORM {
        squares = lanes_sum(squares, joined);
    }
    @unroll for (var c = 0u; c < COLUMNS; c++) {
        let sum = lanes_sum(sums[c], joined);
        if lane % joined == 0u {
            partial[team * COLUMNS + c][lane / joined] = vec2(sum, squares);
        }
    }
    workgroupBarrier();
    if finishes {
        var total = vec2(0.0);
        for (var i = 0u; i < LANES / joined; i++) {
            total += partial[id][i];
        }
        y_set(t, mine, finish(total) + addend);
    }
}
