// y = x wᵀ + bias + residual, with no workgroup memory and no barrier: the product for software drivers.
//
// An invocation owns PER_T × PER_N outputs. All in a workgroup read the same rows of x, which such a driver loads once.
//
//! op linear
//! grid groups(N, THREADS * PER_N), groups(T, PER_T)
//! tune THREADS 8 32 128
//! tune PER_T 4 8 16
//! tune PER_N 1 2 4

override K: u32;
override N: u32;

override THREADS: u32 = 32;
override PER_T: u32 = 8;
override PER_N: u32 = 2;

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) id: u32) {
    let first_t = group.y * PER_T;
    let first_n = (group.x * THREADS + id) * PER_N;
    var sums: array<array<f32, PER_N>, PER_T>;
    var weights: array<mat2x4<f32>, PER_N>;
    for (var k = 0u; k < K; k += 8u) {
        for (var j = 0u; j < PER_N; j++) {
            weights[j] = w_at8(min(first_n + j, N - 1u), k);
        }
        for (var i = 0u; i < PER_T; i++) {
            let input = x_at8(min(first_t + i, batch.count - 1u), k);
            for (var j = 0u; j < PER_N; j++) {
                sums[i][j] = add_dot(add_dot(sums[i][j], input[0], weights[j][0]), input[1], weights[j][1]);
            }
        }
    }
    for (var i = 0u; i < PER_T; i++) {
        for (var j = 0u; j < PER_N; j++) {
            let t = first_t + i;
            let n = first_n + j;
            if t < batch.count && n < N {
                y_set(t, n, sums[i][j] + (bias_at(0u, n) + residual_at(t, n)));
            }
        }
    }
}
