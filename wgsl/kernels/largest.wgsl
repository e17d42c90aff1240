// The bits of the greatest magnitude in w, with NaN above all else. It tells whether f16 can hold a matrix.
//
// A workgroup owns every GROUPS-th row.
//
//! op measure
//! grid GROUPS

override K: u32;
override N: u32;

override GROUPS: u32 = min(groups(N, 8), 4096);
override THREADS: u32 = 64;

@group(0) @binding(0) var<storage, read_write> result: atomic<u32>;

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) id: u32) {
    var sizes = vec4(0u);
    for (var n = group.x; n < N; n += GROUPS) {
        for (var k = id * 8u; k < K; k += THREADS * 8u) {
            let eight = as_raw(w_at8(n, k));
            sizes = max(sizes, max(eight.low & vec4(0x7fffffffu), eight.high & vec4(0x7fffffffu)));
        }
    }
    let size = max(max(sizes.x, sizes.y), max(sizes.z, sizes.w));
    if size > atomicLoad(&result) {
        atomicMax(&result, size);
    }
}
