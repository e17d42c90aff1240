// Whether f16 can hold w: the bits of its greatest magnitude, with NaN above all else, and the number of its rows that
// are not zeros but lie wholly below f16's normal numbers.
//
// A workgroup owns every GROUPS-th row.
//
//! op measure
//! grid GROUPS

override K: u32;
override N: u32;

override GROUPS: u32 = min(groups(N, 8), 4096);
override THREADS: u32 = 64;

@group(0) @binding(0) var<storage, read_write> result: array<atomic<u32>, 2>;

const LEAST_NORMAL: u32 = 0x38800000u;

var<workgroup> row_size: atomic<u32>;

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) id: u32) {
    var largest = 0u;
    var faint = 0u;
    for (var n = group.x; n < N; n += GROUPS) {
        var sizes = vec4(0u);
        for (var k = id * 8u; k < K; k += THREADS * 8u) {
            let eight = as_raw(w_at8(n, k));
            sizes = max(sizes, max(eight.low & vec4(0x7fffffffu), eight.high & vec4(0x7fffffffu)));
        }
        atomicMax(&row_size, max(max(sizes.x, sizes.y), max(sizes.z, sizes.w)));
        workgroupBarrier();
        if id == 0u {
            let size = atomicExchange(&row_size, 0u);
            largest = max(largest, size);
            faint += u32(size != 0u && size < LEAST_NORMAL);
        }
        workgroupBarrier();
    }
    if id == 0u {
        atomicMax(&result[0], largest);
        atomicAdd(&result[1], faint);
    }
}
