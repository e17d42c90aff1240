// y = activation(norm(x) w_gateᵀ + bias_gate) × (norm(x) w_upᵀ + bias_up), for few tokens and quantised weights,
// on library/packed.wgsl. A team's rows are those of w_gate and w_up by turns.
//
//! op gated_linear
//! grid prepare: groups(K, 512), T
//! grid main: groups(2 * N, TEAMS * COLUMNS), T
//! scratch packed_inputs T * K / 32 * 24
//! require WEIGHT_RUNS && COLUMNS <= LANES && COLUMNS % 2 == 0
//! tune LANES 16 32 64 128
//! tune COLUMNS 2 4 8
//! tune TEAMS 1 2 4 8

override K: u32;
override N: u32;
override ACTIVATION: u32;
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

fn packed_weights(which: u32, row: u32, k: u32) -> Run32 {
    if row % 2u == 0u {
        return w_gate_run32(min(row / 2u, N - 1u), k);
    }
    return w_up_run32(min(row / 2u, N - 1u), k);
}

@compute @workgroup_size(LANES * TEAMS)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) id: u32) {
    packed_multiply(0u, group.y, group.x * TEAMS * COLUMNS, id);
    let n = group.x * (TEAMS * COLUMNS / 2u) + id;
    if id < TEAMS * COLUMNS / 2u && n < N {
        let gate = packed_result(2u * id) + bias_gate_at(0u, n);
        y_set(group.y, n, activation(ACTIVATION, gate) * (packed_result(2u * id + 1u) + bias_up_at(0u, n)));
    }
}
