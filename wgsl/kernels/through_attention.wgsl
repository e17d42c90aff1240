// Attention's derivatives, given g, the derivative by its result. For each token y has H heads of the derivative by
// the queries, and then KV_HEADS of that by the keys and as many of that by the values. The batch fills the slots from zero.
//
// The probabilities are computed again, and never stored. In by_query a workgroup owns one query and goes through its
// keys twice, first for their softmax. In by_key it owns one key and goes through the queries that see it.
// Either takes BLOCK pairs of a query and a key at a time: PARTS invocations multiply each, and then all weigh columns.
//
//! op through_attention
//! grid by_query: H, T
//! grid by_key: KV_HEADS, T
//! scratch softmaxes 4 * T * H

override H: u32;
override KV_HEADS: u32;
override D: u32;
override SCALE: f32;
override SOFTCAP: f32;
override WINDOW: u32;

const BLOCK: u32 = 8u;
const PARTS: u32 = 4u;
const THREADS: u32 = BLOCK * PARTS;
const RUNS: u32 = (D + 4u * THREADS - 1u) / (4u * THREADS); // of four columns, to an invocation
const GROUP: u32 = H / KV_HEADS;
const RESULTS: u32 = H + 2u * KV_HEADS;

// For each query: its top score, the sum of its weights, and the weighed mean of the derivatives by its probabilities.
@group(0) @binding(0) var<storage, read_write> softmaxes: array<vec4<f32>>;

var<workgroup> products: array<array<vec2<f32>, PARTS>, BLOCK>; // of q and a key, and of g and its value

fn multiply_pair(id: u32, query: u32, entry: u32, seen: bool) {
    var sums = vec2(0.0);
    if seen {
        for (var turn = 0u; turn < (D + 8u * PARTS - 1u) / (8u * PARTS); turn++) {
            let d = (turn * PARTS + id % PARTS) * 8u;
            if D % (8u * PARTS) == 0u || d < D {
                sums.x += dot8(q_at8(query, d), k_cache_at8(entry, d));
                sums.y += dot8(g_at8(query, d), v_cache_at8(entry, d));
            }
        }
    }
    workgroupBarrier();
    products[id / PARTS][id % PARTS] = sums;
    workgroupBarrier();
}

// A pair's score, and the derivative by its probability.
fn pair(i: u32) -> vec2<f32> {
    let sums = (products[i][0] + products[i][1]) + (products[i][2] + products[i][3]);
    return vec2(soft_cap(sums.x * SCALE, SOFTCAP), sums.y);
}

// A pair's probability, and the derivative by the product of its query and key.
fn factors(i: u32, softmax: vec4<f32>) -> vec2<f32> {
    let own = pair(i);
    let probability = exp(own.x - softmax.x) / softmax.y;
    let capped = select(0.0, own.x / max(SOFTCAP, 1e-30), SOFTCAP != 0.0);
    return vec2(probability, probability * (own.y - softmax.z) * SCALE * (1.0 - capped * capped));
}

fn column_of(id: u32, run: u32) -> u32 {
    return (run * THREADS + id) * 4u;
}

@compute @workgroup_size(THREADS)
fn by_query(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) id: u32) {
    let query = group.y * H + group.x;
    let kv_head = group.x / GROUP;
    let seen = visible(rows[group.y], WINDOW);
    let blocks = (seen.y - seen.x + BLOCK - 1u) / BLOCK;

    var softmax = vec4(LOWEST, 0.0, 0.0, 0.0);
    for (var start = seen.x; start < seen.y; start += BLOCK) {
        multiply_pair(id, query, (start + id / PARTS) * KV_HEADS + kv_head, start + id / PARTS < seen.y);
        for (var i = 0u; i < min(BLOCK, seen.y - start); i++) {
            let own = pair(i);
            let top = max(softmax.x, own.x);
            softmax = vec4(top, softmax.yz * exp(softmax.x - top) + vec2(1.0, own.y) * exp(own.x - top), 0.0);
        }
    }
    softmax.z /= softmax.y;
    if id == 0u {
        softmaxes[query] = softmax;
    }

    // Backwards, since the last block's products are still there.
    var sums: array<vec4<f32>, RUNS>;
    for (var turn = 0u; turn < blocks; turn++) {
        let start = seen.x + (blocks - 1u - turn) * BLOCK;
        if turn > 0u {
            multiply_pair(id, query, (start + id / PARTS) * KV_HEADS + kv_head, true);
        }
        for (var i = 0u; i < min(BLOCK, seen.y - start); i++) {
            let factor = factors(i, softmax).y;
            for (var run = 0u; run < RUNS; run++) {
                if column_of(id, run) < D {
                    sums[run] += factor * k_cache_at4((start + i) * KV_HEADS + kv_head, column_of(id, run));
                }
            }
        }
    }
    for (var run = 0u; run < RUNS; run++) {
        if column_of(id, run) < D {
            y_set4(group.y * RESULTS + group.x, column_of(id, run), sums[run]);
        }
    }
}

fn sees(t: u32, slot: u32) -> bool {
    let seen = visible(rows[min(t, batch.count - 1u)], WINDOW);
    return t < batch.count && seen.x <= slot && slot < seen.y;
}

@compute @workgroup_size(THREADS)
fn by_key(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) id: u32) {
    let slot = group.y;
    let first = rows[slot].first;
    var by_keys: array<vec4<f32>, RUNS>;
    var by_values: array<vec4<f32>, RUNS>;
    for (var start = first; start < batch.count && rows[min(start, batch.count - 1u)].first == first; start += BLOCK) {
        var seers = 0u; // a bit for each
        for (var i = 0u; i < BLOCK; i++) {
            seers |= u32(sees(start + i, slot)) << i;
        }
        for (var member = 0u; member < GROUP && seers != 0u; member++) {
            let head = group.x * GROUP + member;
            multiply_pair(id, (start + id / PARTS) * H + head, slot * KV_HEADS + group.x, (seers >> (id / PARTS)) % 2u == 1u);
            for (var i = firstTrailingBit(seers); i <= firstLeadingBit(seers); i++) {
                let query = (start + i) * H + head;
                let both = factors(i, softmaxes[query]);
                for (var run = 0u; run < RUNS; run++) {
                    if (seers >> i) % 2u == 1u && column_of(id, run) < D {
                        by_keys[run] += both.y * q_at4(query, column_of(id, run));
                        by_values[run] += both.x * g_at4(query, column_of(id, run));
                    }
                }
            }
        }
    }
    for (var run = 0u; run < RUNS; run++) {
        if column_of(id, run) < D {
            y_set4(slot * RESULTS + H + group.x, column_of(id, run), by_keys[run]);
            y_set4(slot * RESULTS + H + KV_HEADS + group.x, column_of(id, run), by_values[run]);
        }
    }
}
