// One row's product, behind the interface that Doppler's products have, with halves in and out.
// A workgroup owns an output, and its first invocation adds up the others' shares.

enable f16;

override WORKGROUP_SIZE: u32 = 8u;

struct Sizes { M: u32, N: u32, K: u32, alpha: f32, transpose_b: u32, _unused: u32 }

@group(0) @binding(0) var<uniform> sizes: Sizes;
@group(0) @binding(1) var<storage, read> A: array<f16>;
@group(0) @binding(2) var<storage, read> B: array<f16>;
@group(0) @binding(3) var<storage, read_write> C: array<f16>;

var<workgroup> shares: array<f32, WORKGROUP_SIZE>;

@compute @workgroup_size(WORKGROUP_SIZE)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) lane: u32) {
    var share = 0.0;
    for (var k = lane; k < sizes.K; k += WORKGROUP_SIZE) {
        share += f32(A[k]) * f32(B[group.x * sizes.K + k]);
    }
    shares[lane] = share;
    workgroupBarrier();
    if lane == 0u {
        for (var other = 1u; other < WORKGROUP_SIZE; other++) {
            share += shares[other];
        }
        C[group.x] = f16(share * sizes.alpha);
    }
}
