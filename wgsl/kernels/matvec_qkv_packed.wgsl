// q, k and v = norm(x) wᵀ + bias for their three matrices in one launch, for few tokens and quantised weights,
// on library/packed.wgsl. The workgroups are numbered through q, then k, then v.
//
//! op qkv_linear
//! grid prepare: groups(K, 512), T
//! grid main: FIRST_V + groups(N_V, OUTPUTS), T
//! scratch packed_inputs T * K / 32 * 24
//! require WEIGHT_RUNS && COLUMNS <= LANES
//! tune LANES 16 32 64 128
//! tune COLUMNS 2 4 8
//! tune TEAMS 1 2 4 8

override K: u32;
override N_Q: u32;
override N_K: u32;
override N_V: u32;
override NORM: bool;
override NORM_OFFSET: f32;
override EPSILON: f32;

override LANES: u32 = 32;
override COLUMNS: u32 = 4;
override TEAMS: u32 = 4;

const OUTPUTS: u32 = TEAMS * COLUMNS;
const FIRST_K: u32 = (N_Q + OUTPUTS - 1u) / OUTPUTS;
const FIRST_V: u32 = FIRST_K + (N_K + OUTPUTS - 1u) / OUTPUTS;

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

fn packed_weights(matrix: u32, n: u32, k: u32) -> Run32 {
    if matrix == 0u {
        return w_q_run32(min(n, N_Q - 1u), k);
    } else if matrix == 1u {
        return w_k_run32(min(n, N_K - 1u), k);
    }
    return w_v_run32(min(n, N_V - 1u), k);
}

fn project(matrix: u32, t: u32, first: u32, id: u32) {
    packed_multiply(matrix, t, first, id);
    if id >= OUTPUTS {
        return;
    }
    let n = first + id;
    if matrix == 0u && n < N_Q {
        q_set(t, n, packed_result(id) + bias_q_at(0u, n));
    } else if matrix == 1u && n < N_K {
        k_set(t, n, packed_result(id) + bias_k_at(0u, n));
    } else if matrix == 2u && n < N_V {
        v_set(t, n, packed_result(id) + bias_v_at(0u, n));
    }
}

// Each matrix has a call of its own, so that no choice of matrix is left inside the loops.
@compute @workgroup_size(LANES * TEAMS)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) id: u32) {
    if group.x < FIRST_K {
        project(0u, group.y, group.x * OUTPUTS, id);
    } else if group.x < FIRST_V {
        project(1u, group.y, (group.x - FIRST_K) * OUTPUTS, id);
    } else {
        project(2u, group.y, (group.x - FIRST_V) * OUTPUTS, id);
    }
}
