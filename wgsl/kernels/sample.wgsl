// Chooses the next token from logits, records it for the host, and makes it the batch's only row, so that the next
// step needs nothing from the host. backend.Sampling.Sample is its twin.
//
// scan finds the best logit in each of BLOCKS interleaved blocks. choose, one workgroup, then looks only into the blocks
// that can matter. Top-k and top-p are thresholds, found a byte at a time with a histogram; the draw gives each
// survivor Gumbel noise and takes the largest sum.
//
//! op sample
//! grid scan: BLOCKS / 32
//! grid choose: 1
//! scratch bests 2 * BLOCKS

override N: u32;

const BLOCKS: u32 = 2048u;
const DEPTH: u32 = (N + BLOCKS - 1u) / BLOCKS;
const THREADS: u32 = 256u;
const FAULT: u32 = 0xffffffffu;     // recorded in place of a token: an earlier step overflowed
const NO_CHOICE: u32 = 0xfffffffeu; // likewise: the logits allow none
const LOWEST_RANK: u32 = 0x00800000u;  // of the lowest finite value
const HIGHEST_RANK: u32 = 0xff7fffffu; // of the highest

struct Settings {
    temperature: f32,
    top_k: u32,
    top_p: f32,
    reach: f32, // how far below the best logit min-p keeps others
    penalty: f32,
    seed: u32,
}

@group(0) @binding(0) var<uniform> settings: Settings;
@group(0) @binding(1) var<storage, read_write> bests: array<vec2<u32>>; // (rank, token)
@group(0) @binding(2) var<storage, read_write> seen: array<u32>;        // a bit for each token; odd words mark the suppressed
@group(0) @binding(3) var<storage, read_write> rows: array<Row>;

var<workgroup> live: array<u32, BLOCKS>;
var<workgroup> live_count: atomic<u32>;
var<workgroup> fine: array<atomic<u32>, 256>;
var<workgroup> coarse: array<atomic<u32>, 16>;
var<workgroup> found: vec2<u32>;
var<workgroup> best_rank: atomic<u32>;
var<workgroup> best_token: atomic<u32>;

// The rank of a token's logit after the penalty; zero past the vocabulary.
fn penalised_rank(token: u32) -> u32 {
    let safe = min(token, N - 1u);
    let logit = x_at(0u, safe);
    let penalised = select(logit * settings.penalty, logit / settings.penalty, logit > 0.0);
    return select(0u, rank(select(logit, penalised, ((seen[safe / 32u * 2u] >> (safe % 32u)) & 1u) == 1u)), token < N);
}

fn suppressed(token: u32) -> bool {
    return ((seen[min(token, N - 1u) / 32u * 2u + 1u] >> (token % 32u)) & 1u) == 1u;
}

fn token_rank(token: u32) -> u32 {
    return select(penalised_rank(token), 0u, suppressed(token));
}

@compute @workgroup_size(32)
fn scan(@builtin(global_invocation_id) id: vec3<u32>) {
    var best = vec2(0u);
    for (var first = 0u; first < DEPTH; first += 16u) {
        for (var i = 0u; i < 16u; i++) {
            let token = (first + i) * BLOCKS + id.x;
            let order = penalised_rank(token);
            best = select(best, vec2(order, token), order > best.x);
        }
    }
    // Looking for suppressed tokens in the loop above would slow every model's decoding.
    if suppressed(best.y) {
        best = vec2(0u);
        for (var token = id.x; token < N; token += BLOCKS) {
            let order = token_rank(token);
            best = select(best, vec2(order, token), order > best.x);
        }
    }
    bests[id.x] = best;
}

// The largest rank in the workgroup, with the lowest token that has it.
fn elect(id: u32, candidate: vec2<u32>) -> vec2<u32> {
    workgroupBarrier();
    if id == 0u {
        atomicStore(&best_rank, 0u);
        atomicStore(&best_token, 0xffffffffu);
    }
    workgroupBarrier();
    atomicMax(&best_rank, candidate.x);
    workgroupBarrier();
    if candidate.x == atomicLoad(&best_rank) {
        atomicMin(&best_token, candidate.y);
    }
    workgroupBarrier();
    return vec2(atomicLoad(&best_rank), atomicLoad(&best_token));
}

fn better(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> {
    return select(a, b, b.x > a.x || (b.x == a.x && b.y < a.y));
}

// Lists the blocks that reach the floor, and returns how many do.
fn shortlist(id: u32, floor_rank: u32) -> u32 {
    workgroupBarrier();
    if id == 0u {
        atomicStore(&live_count, 0u);
    }
    workgroupBarrier();
    for (var block = id; block < BLOCKS; block += THREADS) {
        if bests[block].x >= floor_rank {
            live[atomicAdd(&live_count, 1u)] = block;
        }
    }
    workgroupBarrier();
    return atomicLoad(&live_count);
}

fn listed_token(i: u32, blocks: u32) -> u32 {
    return i / blocks * BLOCKS + live[i % blocks];
}

fn mass(order: u32, top: f32) -> f32 {
    return exp((unrank(order) - top) / settings.temperature);
}

// The highest rank at which the candidates from the top down to it weigh wanted, or the floor if all weigh less.
// Candidates are the blocks' bests if blocks is zero. Each weighs one if unit is zero, or else its mass in that unit.
fn threshold(id: u32, blocks: u32, floor_rank: u32, wanted: u32, top: f32, unit: f32) -> u32 {
    var prefix = 0u;
    var remaining = wanted;
    for (var byte = 0u; byte < 4u; byte++) {
        let shift = 24u - 8u * byte;
        workgroupBarrier();
        atomicStore(&fine[id], 0u);
        if id < 16u {
            atomicStore(&coarse[id], 0u);
        }
        if id == 0u {
            found = vec2(0u, 0xffffffffu);
        }
        workgroupBarrier();
        for (var i = id; i < select(blocks * DEPTH, BLOCKS, blocks == 0u); i += THREADS) {
            var order: u32;
            if blocks == 0u {
                order = bests[i].x;
            } else {
                order = token_rank(listed_token(i, blocks));
            }
            if order >= floor_rank && (order ^ prefix) >> shift < 256u {
                let weight = select(u32(mass(order, top) * unit + 0.5), 1u, unit == 0.0);
                atomicAdd(&fine[(order >> shift) & 255u], weight);
                atomicAdd(&coarse[(order >> (shift + 4u)) & 15u], weight);
            }
        }
        workgroupBarrier();
        var above = 0u;
        for (var i = 0u; i < 16u; i++) {
            above += select(0u, atomicLoad(&coarse[i]), i > id / 16u) + select(0u, atomicLoad(&fine[id / 16u * 16u + i]), i > id % 16u);
        }
        if above < remaining && above + atomicLoad(&fine[id]) >= remaining {
            found = vec2(id, remaining - above);
        }
        workgroupBarrier();
        prefix |= found.x << shift;
        remaining = found.y;
    }
    return max(prefix, floor_rank);
}

fn total_mass(id: u32, blocks: u32, floor_rank: u32, top: f32) -> f32 {
    // In fixed point, so that the sum does not depend on the order in which blocks were listed.
    var parts = vec2(0u);
    for (var i = id; i < blocks * DEPTH; i += THREADS) {
        let order = token_rank(listed_token(i, blocks));
        let scaled = select(0.0, mass(order, top), order >= floor_rank) * 4096.0;
        parts += vec2(u32(scaled), u32(fract(scaled) * 4096.0 + 0.5));
    }
    workgroupBarrier();
    if id < 2u {
        atomicStore(&coarse[id], 0u);
    }
    workgroupBarrier();
    atomicAdd(&coarse[0], parts.x);
    atomicAdd(&coarse[1], parts.y);
    workgroupBarrier();
    return (f32(atomicLoad(&coarse[0])) + f32(atomicLoad(&coarse[1])) / 4096.0) / 4096.0;
}

fn hash(seed: u32) -> u32 {
    var x = seed + 0x9e3779b9u;
    x = (x ^ (x >> 16u)) * 0x21f0aaadu;
    x = (x ^ (x >> 15u)) * 0x735a2d97u;
    return x ^ (x >> 15u);
}

// -log(-log(1 - u)). Winners have small u, where log(1 - u) would lose its digits.
fn gumbel(bits: u32) -> f32 {
    let u = (f32(bits) + 0.5) * 2.3283064365e-10;
    let rest = (f32(~bits) + 0.5) * 2.3283064365e-10;
    return -log(select(-log(rest), u * (1.0 + u * (0.5 + u * (1.0 / 3.0 + u * 0.25))), u < 0.05));
}

fn draw(id: u32, top: f32, slot: u32) -> u32 {
    var floor_rank = LOWEST_RANK;
    if settings.top_k > 0u {
        // The k-th best block bounds the k-th best token from below.
        floor_rank = threshold(id, 0u, floor_rank, settings.top_k, top, 0.0);
        floor_rank = threshold(id, shortlist(id, floor_rank), floor_rank, settings.top_k, top, 0.0);
    }
    if settings.top_p < 1.0 {
        let total = total_mass(id, shortlist(id, floor_rank), floor_rank, top);
        // Tokens below this hold less than 1 - top_p between them.
        floor_rank = max(floor_rank, rank(top + settings.temperature * log((1.0 - settings.top_p) * total / f32(N + 1u))));
        let wanted = max(u32(settings.top_p * 2147483648.0), 1u);
        floor_rank = threshold(id, shortlist(id, floor_rank), floor_rank, wanted, top, 2147483648.0 / total);
    }
    floor_rank = max(floor_rank, min(rank(top - settings.reach), rank(top)));
    let blocks = shortlist(id, floor_rank);
    let key = hash(settings.seed ^ hash(slot));
    var best = vec2(0u);
    for (var i = id; i < blocks * DEPTH; i += THREADS) {
        let token = listed_token(i, blocks);
        let order = token_rank(token);
        if order >= floor_rank {
            best = better(best, vec2(rank((unrank(order) - top) / settings.temperature + gumbel(hash(key ^ hash(token)))), token));
        }
    }
    return elect(id, best).y;
}

@compute @workgroup_size(THREADS)
fn choose(@builtin(local_invocation_index) id: u32) {
    let row = rows[0];
    var best = vec2(0u);
    for (var turn = 0u; turn < BLOCKS / THREADS; turn++) {
        best = better(best, bests[turn * THREADS + id]);
    }
    best = elect(id, best);
    let possible = best.x >= LOWEST_RANK && best.x <= HIGHEST_RANK;
    var token = best.y;
    if settings.temperature > 0.0 {
        // draw has barriers, so a browser has to see that the whole workgroup takes the same branch.
        if id == 0u {
            found.x = u32(possible);
        }
        if workgroupUniformLoad(&found).x == 1u {
            token = draw(id, unrank(best.x), row.slot + 1u);
        }
    }
    storageBarrier();
    if id == 0u {
        status.tokens[row.slot % 62u] = select(select(NO_CHOICE, token, possible), FAULT, atomicLoad(&status.fault) != 0u);
        seen[token / 32u * 2u] |= 1u << (token % 32u);
        rows[0] = Row(row.position + 1u, token, row.slot + 1u, row.first, row.end + 1u, 0u);
    }
}
