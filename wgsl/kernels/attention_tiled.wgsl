// Attention for many tokens, in one pass with a running softmax and register tiles.
//
// A workgroup owns one head of TEAMS × 4 tokens, whose queries stay in workgroup memory. A team of LANES invocations owns
// four of them, one to each component of its vectors. The lanes share out a tile of LANES × PER_K keys to score, which
// arrive DEPTH columns at a time, and then the columns of the values, which arrive STRIP keys at a time.
// Each slab is fetched while the one before it is used.
//
//! op attention
//! grid H, groups(T, QUERIES)
//! require TEAMS % 2 == 0 && LANES >= 4 && LANES % STRIP == 0 && DEPTH % 8 == 0
//! tune TEAMS 2 4 8 16
//! tune LANES 8 16 32 64
//! tune PER_K 1 2 4
//! tune DEPTH 16 32
//! tune STRIP 2 4 8 16 32

override H: u32;
override KV_HEADS: u32;
override D: u32;
override SCALE: f32;
override SOFTCAP: f32;
override WINDOW: u32;
override RING: u32;

override TEAMS: u32 = select(4, 2, D > 128);
override LANES: u32 = 16;
override PER_K: u32 = 2;
override DEPTH: u32 = 16;
override STRIP: u32 = 4;

const THREADS: u32 = TEAMS * LANES;
const QUERIES: u32 = TEAMS * 4u;
const TILE: u32 = LANES * PER_K;
const EIGHTS: u32 = (D + 7u) / 8u;
const PER_D: u32 = (2u * EIGHTS + LANES - 1u) / LANES; // runs of four columns to a lane
const SLABS: u32 = (D + DEPTH - 1u) / DEPTH;
const PIECES: u32 = DEPTH / 8u;
const LINE: u32 = DEPTH / 4u;
const KEY_LOADS: u32 = (TILE * PIECES + THREADS - 1u) / THREADS;
const VALUE_LOADS: u32 = (STRIP * EIGHTS + THREADS - 1u) / THREADS;
const VALUE_PLANES: u32 = (STRIP * PER_D + LINE - 1u) / LINE;
override LOADS: u32 = max(KEY_LOADS, VALUE_LOADS);
override PLANES: u32 = max(PER_K, VALUE_PLANES);

var<workgroup> queries: array<array<array<vec4<f32>, TEAMS>, DEPTH>, SLABS>;
// Keys or values, laid out so that only the lane is not a constant to their reader. The odd line keeps lanes on different banks.
var<workgroup> slab: array<array<array<vec4<f32>, (LINE + 1u)>, LANES>, PLANES>;
var<workgroup> posted: array<array<array<vec4<f32>, TEAMS>, STRIP>, (LANES / STRIP)>; // by lane, for the rest of its team
var<workgroup> gathered: array<array<f32, 4>, TEAMS>;
var<workgroup> spans: array<array<array<u32, 4>, TEAMS>, 2>; // where each query's slots start, and end
var<workgroup> bounds: array<atomic<u32>, 2>;
var<workgroup> agreed: vec2<u32>; // a loop with barriers needs bounds that are known to be the same for all

var<private> id: u32;
var<private> team: u32;
var<private> lane: u32;
var<private> kv_head: u32;
var<private> last_seen: u32;
var<private> next: array<Raw8, LOADS>;

// Returns the slots [x, y) that any of the queries sees.
fn load_queries(head: u32, first: u32) -> vec2<u32> {
    for (var i = id; i < TEAMS * SLABS * LINE; i += THREADS) {
        let row = min(first + i % TEAMS * 4u + vec4(0u, 1u, 2u, 3u), vec4(batch.count - 1u)) * H + head;
        let d = i / TEAMS * 4u;
        if d < D {
            var columns = transpose(mat4x4(q_at4(row.x, d), q_at4(row.y, d), q_at4(row.z, d), q_at4(row.w, d)));
            for (var c = 0u; c < 4u; c++) {
                queries[d / DEPTH][d % DEPTH + c][i % TEAMS] = columns[c];
            }
        }
    }
    if id < QUERIES {
        let span = visible(rows[min(first + id, batch.count - 1u)], WINDOW);
        spans[0][id / 4u][id % 4u] = span.x;
        spans[1][id / 4u][id % 4u] = span.y;
        atomicMax(&bounds[0], ~span.x);
        atomicMax(&bounds[1], span.y);
    }
    workgroupBarrier();
    if id == 0u {
        agreed = vec2(~atomicLoad(&bounds[0]), atomicLoad(&bounds[1]));
    }
    return workgroupUniformLoad(&agreed);
}

fn entry(slot: u32) -> u32 {
    return ring(min(slot, last_seen), RING) * KV_HEADS + kv_head;
}

fn fetch_keys(start: u32, column: u32) {
    for (var i = 0u; i < KEY_LOADS; i++) {
        let load = i * THREADS + id;
        let d = column + load % PIECES * 8u;
        next[i] = Raw8();
        if D % DEPTH == 0u || d < D {
            next[i] = k_cache_raw8(entry(start + load / PIECES), d);
        }
    }
}

fn publish_keys() {
    for (var i = 0u; i < KEY_LOADS; i++) {
        let key = (i * THREADS + id) / PIECES;
        let piece = (i * THREADS + id) % PIECES;
        if TILE * PIECES % THREADS == 0u || key < TILE {
            let eight = k_cache_decode8(next[i]);
            slab[key / LANES][key % LANES][piece * 2u] = eight[0];
            slab[key / LANES][key % LANES][piece * 2u + 1u] = eight[1];
        }
    }
    workgroupBarrier();
}

fn fetch_values(start: u32) {
    for (var i = 0u; i < VALUE_LOADS; i++) {
        let load = i * THREADS + id;
        next[i] = v_cache_raw8(entry(start + load / EIGHTS), load % EIGHTS * 8u);
    }
}

// The runs of four are numbered through the first halves of the eights, and then the second halves.
fn publish_values() {
    for (var i = 0u; i < VALUE_LOADS; i++) {
        let load = i * THREADS + id;
        if STRIP * EIGHTS % THREADS == 0u || load < STRIP * EIGHTS {
            var eight = v_cache_decode8(next[i]);
            for (var half = 0u; half < 2u; half++) {
                let run = half * EIGHTS + load % EIGHTS;
                let cell = load / EIGHTS * PER_D + run / LANES;
                slab[cell / LINE][run % LANES][cell % LINE] = eight[half];
            }
        }
    }
    workgroupBarrier();
}

// The largest, or else the sum, of what a team's lanes have.
fn gather(own: vec4<f32>, largest: bool) -> vec4<f32> {
    posted[lane / STRIP][lane % STRIP][team] = own;
    workgroupBarrier();
    if id < QUERIES {
        var result = posted[0][0][id / 4u][id % 4u];
        for (var i = 1u; i < LANES; i++) {
            let other = posted[i / STRIP][i % STRIP][id / 4u][id % 4u];
            result = select(result + other, max(result, other), largest);
        }
        gathered[id / 4u][id % 4u] = result;
    }
    workgroupBarrier();
    return vec4(gathered[team][0], gathered[team][1], gathered[team][2], gathered[team][3]);
}

fn span_edge(side: u32) -> vec4<u32> {
    return vec4(spans[side][team][0], spans[side][team][1], spans[side][team][2], spans[side][team][3]);
}

fn finished_score(product: vec4<f32>, slot: u32) -> vec4<f32> {
    let s = product * SCALE;
    let capped = vec4(soft_cap(s.x, SOFTCAP), soft_cap(s.y, SOFTCAP), soft_cap(s.z, SOFTCAP), soft_cap(s.w, SOFTCAP));
    return select(vec4(LOWEST), capped, (vec4(slot) >= span_edge(0u)) & (vec4(slot) < span_edge(1u)));
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(num_workgroups) grid: vec3<u32>, @builtin(local_invocation_index) index: u32) {
    // Neighbours share either their team or their lane, so the hardware serves two at once.
    id = index % THREADS;
    team = id / (2u * LANES) * 2u + id % 2u;
    lane = id / 2u % LANES;
    kv_head = group.x / (H / KV_HEADS);
    let first = (grid.y - 1u - group.y) * QUERIES; // late tokens have the most keys, so they start first
    let all_seen = load_queries(group.x, first);
    last_seen = all_seen.y - 1u;
    fetch_keys(all_seen.x, 0u);

    var sums: array<array<vec4<f32>, 4>, PER_D>; // [run][query]
    var totals = vec4(0.0);
    var tops = vec4(0.5 * LOWEST); // above a hidden key's score, whose weight is then zero
    for (var start = all_seen.x; start < all_seen.y; start += TILE) {
        var scores = array<vec4<f32>, PER_K>();
        for (var s = 0u; s < SLABS; s++) {
            publish_keys();
            if s + 1u < SLABS {
                fetch_keys(start, (s + 1u) * DEPTH);
            } else {
                fetch_values(start);
            }
            for (var d = 0u; d < DEPTH; d += 4u) {
                let q = mat4x4(queries[s][d][team], queries[s][d + 1u][team], queries[s][d + 2u][team], queries[s][d + 3u][team]);
                for (var k = 0u; k < PER_K; k++) {
                    let key = slab[k][lane][d / 4u];
                    scores[k] = fma(q[3], key.wwww, fma(q[2], key.zzzz, fma(q[1], key.yyyy, fma(q[0], key.xxxx, scores[k]))));
                }
            }
            workgroupBarrier();
        }

        let before = tops;
        for (var k = 0u; k < PER_K; k++) {
            scores[k] = finished_score(scores[k], start + k * LANES + lane);
            tops = max(tops, scores[k]);
        }
        tops = gather(tops, true);
        let fade = exp(before - tops);
        totals *= fade;
        for (var i = 0u; i < PER_D * 4u; i++) {
            sums[i / 4u][i % 4u] *= fade[i % 4u];
        }

        let end = min(start + TILE, all_seen.y);
        for (var strip = start; strip < end; strip += STRIP) {
            let part = (strip - start) % LANES / STRIP;
            if part == 0u {
                let weights = exp(scores[0] - tops);
                totals += weights;
                posted[lane / STRIP][lane % STRIP][team] = weights;
                for (var k = 1u; k < PER_K; k++) {
                    scores[k - 1u] = scores[k]; // an index that varied would put them in memory
                }
            }
            publish_values();
            if strip + STRIP < end {
                fetch_values(strip + STRIP);
            } else {
                fetch_keys(start + TILE, 0u);
            }
            for (var k = 0u; k < STRIP; k++) {
                let weights = posted[part][k][team];
                for (var r = 0u; r < PER_D; r++) {
                    let value = slab[(k * PER_D + r) / LINE][lane][(k * PER_D + r) % LINE];
                    for (var q = 0u; q < 4u; q++) {
                        sums[r][q] = fma(vec4(weights[q]), value, sums[r][q]);
                    }
                }
            }
            workgroupBarrier();
        }
    }

    totals = gather(totals, false);
    for (var q = 0u; q < 4u; q++) {
        for (var r = 0u; r < PER_D; r++) {
            let t = first + team * 4u + q;
            let run = r * LANES + lane;
            let column = run % EIGHTS * 8u + run / EIGHTS * 4u;
            if t < batch.count && run < 2u * EIGHTS && column < D {
                y_set4(t * H + group.x, column, sums[r][q] / totals[q]);
            }
        }
    }
}
