// y = x wᵀ + bias: the textbook tiled product, with one output to an invocation.
//
// A workgroup owns a TILE × TILE square of y, and squares of x and w pass through workgroup memory.
//
//! op linear
//! grid groups(N, TILE), groups(T, TILE)

override K: u32;
override N: u32;

override TILE: u32 = 16;

var<workgroup> x_tile: array<array<f32, TILE>, TILE>;
var<workgroup> w_tile: array<array<f32, (TILE + 1u)>, TILE>;

@compute @workgroup_size(TILE, TILE)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_id) own: vec3<u32>) {
    let t = group.y * TILE + own.y;
    let n = group.x * TILE + own.x;
    var sum = 0.0;
    for (var start = 0u; start < K; start += TILE) {
        let k = start + own.x;
        x_tile[own.y][own.x] = select(0.0, x_at(min(t, batch.count - 1u), min(k, K - 1u)), k < K);
        w_tile[own.y][own.x] = select(0.0, w_at(min(group.x * TILE + own.y, N - 1u), min(k, K - 1u)), k < K);
        workgroupBarrier();
        for (var i = 0u; i < TILE; i++) {
            sum += x_tile[own.y][i] * w_tile[own.x][i];
        }
        workgroupBarrier();
    }
    if t < batch.count && n < N {
        y_set(t, n, sum + bias_at(0u, n));
    }
}
