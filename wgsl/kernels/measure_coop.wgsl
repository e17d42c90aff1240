// Finds the device's limit on cooperative matrices: each of a workgroup's eight subgroups does nothing but multiply
// them, 4 × TURNS times.
//
//! op measure
//! grid GROUPS

override GROUPS: u32;
override TURNS: u32;

@group(0) @binding(0) var<storage, read> factors: array<f16>;
@group(0) @binding(1) var<storage, read_write> sums: array<f32>;

@compute @workgroup_size(8u * SUBGROUP_SIZE)
fn main() {
    let right = coopLoad<coop_mat<f16, B>>(&factors[0], MATRIX_TILE);
    var left: array<coop_mat<f16, A>, 4>;
    var chains: array<coop_mat<f32, C>, 4>;
    @unroll for (var i = 0u; i < 4u; i++) {
        left[i] = coopLoadT<coop_mat<f16, A>>(&factors[i * MATRIX_TILE * MATRIX_TILE], MATRIX_TILE);
    }
    for (var turn = 0u; turn < TURNS; turn++) {
        @unroll for (var i = 0u; i < 4u; i++) {
            chains[i] = coopMultiplyAdd(left[i], right, chains[i]);
        }
    }
    coopStoreT(chains[0] + chains[1] + chains[2] + chains[3], &sums[0], MATRIX_TILE);
}
