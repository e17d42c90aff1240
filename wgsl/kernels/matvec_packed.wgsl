// y = norm(x) wᵀ + bias + residual, for few tokens and quantised weights, on library/packed.wgsl.
//
//! op linear
//! grid prepare: groups(K, 512), T
//! grid main: groups(N, TEAMS * COLUMNS), T
//! scratch packed_inputs T * K / 32 * 24
//! require WEIGHT_RUNS && COLUMNS <= LANES
//! tune LANES 16 32 64 128
//! tune COLUMNS 2 4 8
//! tune TEAMS 1 2 4 8

override K: u32;
override N: u32;
override NORM: bool;
override NORM_OFFSET: f32;
override EPSILON: f32;

override LANES: u32 = 32;
override COLUMNS: u32 = 4;
override TEAMS: u32 = 4;

fn packed_input(t: u32, k: u32) -> mat2x4<f32> {
    return x_at8(t, k);
}

fn packed_norm(k: u32) -> mat2x4<f32> {
    return norm_at8(0u, k);
}

@compute @workgroup_size(PACKED_PREPARERS)
fn prepare(@builtin(global_invocation_id) id: vec3<u32>) {
    packed_prepare(id.y, id.x);
}

fn packed_weights(which: u32, n: u32, k: u32) -> Run32 {
    return w_run32(min(n, N - 1u), k);
}

@compute @workgroup_size(LANES * TEAMS)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) id: u32) {
    let first = group.x * TEAMS * COLUMNS;
    let finishes = id < TEAMS * COLUMNS && first + id < N;
    var addend = 0.0; // fetched now, to arrive while the products run
    if finishes {
        addend = bias_at(0u, first + id) + residual_at(group.y, first + id);
    }
    packed_multiply(0u, group.y, first, id);
    if finishes {
        y_set(group.y, first + id, packed_result(id) + addend);
    }
}
