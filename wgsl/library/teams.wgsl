// How the products of few rows end: each team of LANES invocations adds up its dot products, and applies the RMS norm.
//
// The kernel declares K, NORM, EPSILON, LANES, COLUMNS and TEAMS. Its invocations each fill an array<f32, TEAM_SUMS>
// and call team_join. Then, for TEAM_TURNS turns, each finishes its team_output from team_product.

// A kernel with more than one for each column declares this itself.
const TEAM_PRODUCTS: u32 = COLUMNS;

// With NORM, the sum of x² follows the products.
const TEAM_SUMS: u32 = TEAM_PRODUCTS + u32(NORM);
const TEAM_SQUARES: u32 = TEAM_SUMS - 1u;

const TEAM_OUTPUTS: u32 = TEAMS * COLUMNS;
const TEAM_TURNS: u32 = (COLUMNS + LANES - 1u) / LANES;

// joinable_lanes(LANES) as a constant: the lowest bit that is set in either size.
const TEAM_SIZES: u32 = LANES | SUBGROUP_SIZE;
const TEAM_JOINED: u32 = TEAM_SIZES ^ (TEAM_SIZES & (TEAM_SIZES - 1u));
const TEAM_PARTS: u32 = LANES / TEAM_JOINED;

// Without subgroups there are too many parts for one invocation to add up, so they are first folded into a few.
const TEAM_FOLDS: bool = TEAM_PARTS > 16u;
const TEAM_FOLDED: u32 = 8u;

// Unused words in each row, for a kernel that declares this itself. NVIDIA's driver keeps to few registers unless
// workgroup memory limits how many workgroups run at once, and decoding several rows of weights together needs many.
const PADDING: u32 = 0u;

// The odd row length keeps readers on different banks.
var<workgroup> team_parts: array<array<f32, ((TEAM_PARTS + PADDING) | 1u)>, (TEAMS * TEAM_SUMS)>;

// A team of one keeps its sums to itself, since a barrier is dear on a processor.
var<private> team_alone: array<f32, TEAM_SUMS>;

// At each step two lanes share out their sums: each keeps every other one, and sends the rest across. So five sums
// over 32 lanes take eight exchanges, not 25. In the end element i holds sum i × TEAM_JOINED + id % TEAM_JOINED.
fn team_exchange(id: u32, own: array<f32, TEAM_SUMS>) -> array<f32, TEAM_SUMS> {
    var sums = own;
    @unroll for (var step = 0u; step < 7u; step++) {
        let apart = 1u << step;
        let upper = (id & apart) != 0u;
        @unroll for (var i = 0u; i < (TEAM_SUMS + 1u) / 2u; i++) {
            if apart < TEAM_JOINED && 2u * i * apart < TEAM_SUMS {
                let even = sums[2u * i];
                let odd = select(even, sums[min(2u * i + 1u, TEAM_SUMS - 1u)], (2u * i + 1u) * apart < TEAM_SUMS);
                sums[i] = select(even, odd, upper) + lanes_across(select(odd, even, upper), apart);
            }
        }
    }
    return sums;
}

fn team_fold(id: u32) {
    @unroll for (var turn = 0u; turn < (TEAM_SUMS * TEAM_FOLDED + LANES - 1u) / LANES; turn++) {
        let job = turn * LANES * TEAMS + id;
        let row = job % (TEAMS * TEAM_SUMS);
        let first = job / (TEAMS * TEAM_SUMS);
        if first < TEAM_FOLDED {
            var total = 0.0;
            for (var i = 0u; i < (TEAM_PARTS + TEAM_FOLDED - 1u) / TEAM_FOLDED; i++) {
                let part = i * TEAM_FOLDED + first;
                if TEAM_PARTS % TEAM_FOLDED == 0u || part < TEAM_PARTS {
                    total += team_parts[row][part];
                }
            }
            team_parts[row][first] = total;
        }
    }
    workgroupBarrier();
}

fn team_join(id: u32, own: array<f32, TEAM_SUMS>) {
    if LANES == 1u {
        team_alone = own;
        return;
    }
    var sums = team_exchange(id, own);
    @unroll for (var i = 0u; i < (TEAM_SUMS + TEAM_JOINED - 1u) / TEAM_JOINED; i++) {
        let sum = i * TEAM_JOINED + id % TEAM_JOINED;
        if sum < TEAM_SUMS {
            team_parts[id / LANES * TEAM_SUMS + sum][id % LANES / TEAM_JOINED] = sums[i];
        }
    }
    workgroupBarrier();
    if TEAM_FOLDS {
        team_fold(id);
    }
}

// Which of the workgroup's outputs an invocation finishes in a turn. From TEAM_OUTPUTS up, it finishes none.
fn team_output(id: u32, turn: u32) -> u32 {
    return select(turn * LANES * TEAMS + id, id * COLUMNS + turn, LANES == 1u);
}

fn team_sum(team: u32, sum: u32) -> f32 {
    if LANES == 1u {
        return team_alone[sum];
    }
    var total = 0.0;
    for (var part = 0u; part < select(TEAM_PARTS, TEAM_FOLDED, TEAM_FOLDS); part++) {
        total += team_parts[team * TEAM_SUMS + sum][part];
    }
    return total;
}

// The workgroup's product i, which count through each team's in turn.
fn team_product(i: u32) -> f32 {
    let team = i / TEAM_PRODUCTS;
    let sum = team_sum(team, i % TEAM_PRODUCTS);
    if NORM {
        return sum * inverseSqrt(team_sum(team, TEAM_SQUARES) / f32(K) + EPSILON);
    }
    return sum;
}
