// y = x wᵀ + bias + residual, for many tokens: the register-tiled product.
//
// A workgroup of SIDE_T × SIDE_N invocations owns a tile of y, and each of them PER_T × PER_N outputs in registers,
// spread across the tile so that neighbours touch neighbouring memory. x and w pass through workgroup memory DEPTH
// columns at a time; the next slab is fetched into registers while this one is multiplied.
//
//! op linear
//! grid groups(T, TILE_T), groups(N, TILE_N)
//! require DEPTH % 8 == 0

override K: u32;
override N: u32;

override SIDE_T: u32 = 16;
override SIDE_N: u32 = 16;
override PER_T: u32 = 4;
override PER_N: u32 = 4;
override DEPTH: u32 = 16;

const THREADS: u32 = SIDE_T * SIDE_N;
const TILE_T: u32 = SIDE_T * PER_T;
const TILE_N: u32 = SIDE_N * PER_N;
const PIECES: u32 = DEPTH / 8u; // loads to a row of a slab
const X_LOADS: u32 = (TILE_T * PIECES + THREADS - 1u) / THREADS;
const W_LOADS: u32 = (TILE_N * PIECES + THREADS - 1u) / THREADS;

// [column / 4][row]. The odd row length keeps writers on different banks.
var<workgroup> x_slab: array<array<vec4<f32>, (TILE_T + 1u)>, (DEPTH / 4u)>;
var<workgroup> w_slab: array<array<vec4<f32>, (TILE_N + 1u)>, (DEPTH / 4u)>;

var<private> x_next: array<mat2x4<f32>, X_LOADS>;
var<private> w_next: array<mat2x4<f32>, W_LOADS>;

fn fetch(corner: vec2<u32>, id: u32, start: u32) {
    for (var i = 0u; i < X_LOADS; i++) {
        let piece = i * THREADS + id;
        let k = start + piece % PIECES * 8u;
        x_next[i] = mat2x4<f32>();
        if (TILE_T * PIECES % THREADS == 0u || piece < TILE_T * PIECES) && (K % DEPTH == 0u || k < K) {
            x_next[i] = x_at8(min(corner.x + piece / PIECES, batch.count - 1u), k);
        }
    }
    for (var i = 0u; i < W_LOADS; i++) {
        let piece = i * THREADS + id;
        let k = start + piece % PIECES * 8u;
        w_next[i] = mat2x4<f32>();
        if (TILE_N * PIECES % THREADS == 0u || piece < TILE_N * PIECES) && (K % DEPTH == 0u || k < K) {
            w_next[i] = w_at8(min(corner.y + piece / PIECES, N - 1u), k);
        }
    }
}

fn publish(id: u32) {
    for (var i = 0u; i < X_LOADS; i++) {
        let piece = i * THREADS + id;
        if TILE_T * PIECES % THREADS == 0u || piece < TILE_T * PIECES {
            x_slab[piece % PIECES * 2u][piece / PIECES] = x_next[i][0];
            x_slab[piece % PIECES * 2u + 1u][piece / PIECES] = x_next[i][1];
        }
    }
    for (var i = 0u; i < W_LOADS; i++) {
        let piece = i * THREADS + id;
        if TILE_N * PIECES % THREADS == 0u || piece < TILE_N * PIECES {
            w_slab[piece % PIECES * 2u][piece / PIECES] = w_next[i][0];
            w_slab[piece % PIECES * 2u + 1u][piece / PIECES] = w_next[i][1];
        }
    }
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) id: u32) {
    let corner = group.xy * vec2(TILE_T, TILE_N);
    let own = vec2(id / SIDE_N, id % SIDE_N);
    var sums: array<array<f32, PER_N>, PER_T>;
    var weights: array<vec4<f32>, PER_N>;

    fetch(corner, id, 0u);
    for (var start = 0u; start < K; start += DEPTH) {
        publish(id);
        workgroupBarrier();
        fetch(corner, id, min(start + DEPTH, (K - 1u) / DEPTH * DEPTH));
        for (var k = 0u; k < DEPTH / 4u; k++) {
            for (var j = 0u; j < PER_N; j++) {
                weights[j] = w_slab[k][own.y + j * SIDE_N];
            }
            for (var i = 0u; i < PER_T; i++) {
                let input = x_slab[k][own.x + i * SIDE_T];
                for (var j = 0u; j < PER_N; j++) {
                    sums[i][j] = add_dot(sums[i][j], input, weights[j]);
                }
            }
        }
        workgroupBarrier();
    }

    for (var i = 0u; i < PER_T; i++) {
        for (var j = 0u; j < PER_N; j++) {
            let t = corner.x + own.x + i * SIDE_T;
            let n = corner.y + own.y + j * SIDE_N;
            if t < batch.count && n < N {
                y_set(t, n, sums[i][j] + (bias_at(0u, n) + residual_at(t, n)));
            }
        }
    }
}
