// y = the chain of primitives that is written below, as value(t, i) for value i of the row_width() in row t.
//
// A row has N values, for each filled cache slot if BY_KEY. An invocation owns EACH of them, THREADS apart, and works
// them all out before it writes any, so that its loads overlap.
//
//! let GROUPS = groups(N * select(1, KEYS, BY_KEY), EACH * THREADS)
//! grid min(GROUPS, 32768), T, groups(GROUPS, 32768)

override N: u32;
override BY_KEY: bool;

override THREADS: u32 = 128;
override EACH: u32 = select(1, 4, N >= 512);

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) id: u32) {
    let width = row_width();
    let first = (group.z * 32768u + group.x) * EACH * THREADS + id;
    if first >= width {
        return;
    }
    var results: array<f32, EACH>;
    @unroll for (var j = 0u; j < EACH; j++) {
        results[j] = value(group.y, min(first + j * THREADS, width - 1u));
    }
    @unroll for (var j = 0u; j < EACH; j++) {
        if first + j * THREADS < width {
            y_set(0u, group.y * width + first + j * THREADS, results[j]);
        }
    }
}
