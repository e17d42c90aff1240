// Products of a few rows with quantised weights, on packed dot products: the weights stay whole numbers, four to a word.
//
// A first pass turns each 16 values of x into 16-bit whole numbers, times a unit of their own, and stores their high and
// low bytes apart. That is 32 times as fine as f16 is for the largest of them. An RMS norm's weight is applied there, and
// its scale at the end. Then a team of LANES invocations walks COLUMNS rows of weights together, 32 values a load.
//
// The kernel declares K, NORM, NORM_OFFSET, EPSILON, LANES, COLUMNS, TEAMS, the scratch buffer, and three functions:
//   packed_input(t, k) -> mat2x4    packed_norm(k) -> mat2x4    packed_weights(which, row, k) -> Run32

const PACKED_RUNS: u32 = K / 32u;
const PACKED_PREPARERS: u32 = 32u;

// [token][plane][run]. The planes of a run's first half are its high bytes, its low bytes, and its unit, sum and sum of squares;
// those of its second half follow.
@group(0) @binding(auto) var<storage, read_write> packed_inputs: array<vec4<u32>>;

// The sums are joined here, not by teams.wgsl, with which some of these products were up to 12% slower on an H200.
var<workgroup> packed_shares: array<array<vec2<f32>, (LANES + 1u)>, (TEAMS * COLUMNS)>;

// An invocation owns 16 values.
fn packed_prepare(t: u32, sixteen: u32) {
    if sixteen >= 2u * PACKED_RUNS {
        return;
    }
    var fours: array<vec4<f32>, 4>;
    var squares = 0.0;
    @unroll for (var i = 0u; i < 2u; i++) {
        var eight = packed_input(t, sixteen * 16u + i * 8u);
        if NORM {
            squares += dot8(eight, eight);
            eight = weigh8(eight, packed_norm(sixteen * 16u + i * 8u), NORM_OFFSET);
        }
        fours[2u * i] = eight[0];
        fours[2u * i + 1u] = eight[1];
    }
    let unit = max(max(largest8(mat2x4(fours[0], fours[1])), largest8(mat2x4(fours[2], fours[3]))), 1e-33) / 32600.0;
    var high: vec4<u32>;
    var low: vec4<u32>;
    @unroll for (var i = 0u; i < 4u; i++) {
        let whole = vec4<i32>(round(fours[i] * (1.0 / unit)));
        high[i] = pack4xI8((whole + 128) >> vec4(8u));
        low[i] = pack4xI8(whole);
    }
    let sum = dot((fours[0] + fours[1]) + (fours[2] + fours[3]), vec4(1.0));
    let at = (t * 2u + sixteen % 2u) * 3u * PACKED_RUNS + sixteen / 2u;
    packed_inputs[at] = high;
    packed_inputs[at + PACKED_RUNS] = low;
    packed_inputs[at + 2u * PACKED_RUNS] = bitcast<vec4<u32>>(vec4(unit, sum, squares, 0.0));
}

fn packed_dot16(a: vec4<u32>, b: vec4<u32>) -> i32 {
    return dot4I8Packed(a.x, b.x) + dot4I8Packed(a.y, b.y) + dot4I8Packed(a.z, b.z) + dot4I8Packed(a.w, b.w);
}

// Multiplies the workgroup's TEAMS × COLUMNS rows of weights, from first, for packed_result.
fn packed_multiply(which: u32, t: u32, first: u32, id: u32) {
    let lane = id % LANES;
    let team = id / LANES % TEAMS;
    var sums: array<f32, COLUMNS>;
    var squares = 0.0;
    for (var turn = 0u; turn < (PACKED_RUNS + LANES - 1u) / LANES; turn++) {
        let run = turn * LANES + lane;
        if turn < PACKED_RUNS / LANES || run < PACKED_RUNS {
            var weights: array<Run32, COLUMNS>;
            @unroll for (var c = 0u; c < COLUMNS; c++) {
                weights[c] = packed_weights(which, first + team * COLUMNS + c, run * 32u);
            }
            @unroll for (var half = 0u; half < 2u; half++) {
                let at = (t * 2u + half) * 3u * PACKED_RUNS + run;
                let high = packed_inputs[at];
                let low = packed_inputs[at + PACKED_RUNS];
                let about = bitcast<vec4<f32>>(packed_inputs[at + 2u * PACKED_RUNS]);
                squares += about.z;
                @unroll for (var c = 0u; c < COLUMNS; c++) {
                    let whole = packed_dot16(weights[c].bytes[half], high) * 256 + packed_dot16(weights[c].bytes[half], low);
                    sums[c] = fma(f32(whole) * about.x, weights[c].scales[half], fma(about.y, weights[c].offsets[half], sums[c]));
                }
            }
        }
    }
    let joined = joinable_lanes(LANES);
    if NORM {
        squares = lanes_sum(squares, joined);
    }
    @unroll for (var c = 0u; c < COLUMNS; c++) {
        let sum = lanes_sum(sums[c], joined);
        if lane % joined == 0u {
            packed_shares[team * COLUMNS + c][lane / joined] = vec2(sum, squares);
        }
    }
    workgroupBarrier();
}

// The product with the workgroup's row i.
fn packed_result(i: u32) -> f32 {
    var total = vec2(0.0);
    for (var lane = 0u; lane < LANES / joinable_lanes(LANES); lane++) {
        total += packed_shares[i][lane];
    }
    return select(total.x, total.x * inverseSqrt(total.y / f32(K) + EPSILON), NORM);
}
