// Rows of K activations as the left factor of library/coop.wgsl.
//
// A first pass gives each row an RMS norm if NORM, scales it by a power of two into f16's range, and rounds it. The
// product's results are scaled back, so no activation is too large or too small, and nothing is ever redone.
//
// With two TERMS what the rounding leaves out is multiplied too, as K more columns; with three, so is what it leaves out
// of the weights. That gives nearly f32's accuracy.
//
// The kernel declares those constants, NORM_OFFSET and EPSILON, the two scratch buffers, and two functions:
//   coop_input(row, k) -> mat2x4    coop_norm(k) -> mat2x4

const COOP_EIGHTS: u32 = (K + 7u) / 8u;
const COOP_DEPTH: u32 = TERMS * 8u * COOP_EIGHTS;
const COOP_ROW_WORDS: u32 = (TERMS + 2u) / 2u * COOP_EIGHTS;
const COOP_ROUNDERS: u32 = 8u * SUBGROUP_SIZE;
const COOP_ROW_LANES: u32 = select(COOP_ROUNDERS, SUBGROUP_SIZE, K <= 1024u); // a short row is one subgroup's
const COOP_ROW_TURNS: u32 = (COOP_EIGHTS + COOP_ROW_LANES - 1u) / COOP_ROW_LANES;

@group(0) @binding(auto) var<storage, read_write> coop_halves: array<vec4<u32>>;
@group(0) @binding(auto) var<storage, read_write> coop_scales: array<f32>;

var<workgroup> coop_measures: array<vec2<f32>, 8>; // each subgroup's sum of squares, and its largest value

fn coop_weighed(eight: mat2x4<f32>, k: u32) -> mat2x4<f32> {
    if NORM {
        return weigh8(eight, coop_norm(k), NORM_OFFSET);
    }
    return eight;
}

// The sum of squares and the largest value of a row, from each invocation's.
fn coop_measure(id: u32, own: vec2<f32>) -> vec2<f32> {
    let joined = vec2(subgroupAdd(own.x), subgroupMax(own.y));
    if COOP_ROW_LANES == SUBGROUP_SIZE {
        return joined;
    }
    if id % SUBGROUP_SIZE == 0u {
        coop_measures[id / SUBGROUP_SIZE] = joined;
    }
    workgroupBarrier();
    var whole = vec2(0.0);
    for (var i = 0u; i < 8u; i++) {
        whole = vec2(whole.x + coop_measures[i].x, max(whole.y, coop_measures[i].y));
    }
    return whole;
}

// A workgroup of COOP_ROUNDERS owns one of count rows, or eight short ones.
fn coop_round(group: u32, id: u32, count: u32) {
    let row = group * (COOP_ROUNDERS / COOP_ROW_LANES) + id / COOP_ROW_LANES;
    if row >= count {
        return;
    }
    var own = vec2(0.0);
    for (var turn = 0u; turn < COOP_ROW_TURNS; turn++) {
        let k = (turn * COOP_ROW_LANES + id % COOP_ROW_LANES) * 8u;
        if turn < COOP_EIGHTS / COOP_ROW_LANES || k < K {
            let eight = coop_input(row, k);
            own = vec2(own.x + dot8(eight, eight), max(own.y, largest8(coop_weighed(eight, k))));
        }
    }
    let whole = coop_measure(id, own);
    let inverse_size = select(1.0, inverseSqrt(whole.x / f32(K) + EPSILON), NORM);
    let scales = half_scales(whole.y * inverse_size);
    if id % COOP_ROW_LANES == 0u {
        coop_scales[row] = scales.y;
    }
    for (var turn = 0u; turn < COOP_ROW_TURNS; turn++) {
        let k = (turn * COOP_ROW_LANES + id % COOP_ROW_LANES) * 8u;
        if turn < COOP_EIGHTS / COOP_ROW_LANES || k < K {
            let eight = coop_weighed(coop_input(row, k) * inverse_size, k) * scales.x;
            if TERMS == 1u {
                coop_halves[row * COOP_ROW_WORDS + k / 8u] = pack_halves(eight);
            } else {
                coop_halves[row * COOP_ROW_WORDS + k / 8u] = pack_halves(leading_digits(eight));
                coop_halves[row * COOP_ROW_WORDS + COOP_EIGHTS + k / 8u] = pack_halves(eight - leading_digits(eight));
            }
        }
    }
}

// Eight halves of a row, from column k of COOP_DEPTH.
fn coop_rounded(row: u32, k: u32) -> vec4<u32> {
    return coop_halves[row * COOP_ROW_WORDS + select(k / 8u % COOP_ROW_WORDS, k / 8u, TERMS < 3u)];
}

// The column of the weights that meets that one.
fn coop_weight_column(k: u32) -> u32 {
    return select(k % (8u * COOP_EIGHTS), k, TERMS == 1u);
}

// Eight weights as that column needs them, given them as they are and as halves.
fn coop_weight_term(k: u32, eight: mat2x4<f32>, halves: vec4<u32>) -> vec4<u32> {
    if TERMS < 3u {
        return halves;
    }
    if k < 16u * COOP_EIGHTS {
        return pack_halves(leading_digits(eight));
    }
    return pack_halves(eight - leading_digits(eight));
}
