// y = the chain of primitives that is written below, as value(t, i) for value i of row t.
//
// An invocation owns one value. A row has N of them, for each filled cache slot if BY_KEY.
//
//! let GROUPS = groups(N * select(1, KEYS, BY_KEY), THREADS)
//! grid min(GROUPS, 32768), T, groups(GROUPS, 32768)

override N: u32;
override BY_KEY: bool;

override THREADS: u32 = 128;

@compute @workgroup_size(THREADS)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    let width = N * select(1u, batch.keys, BY_KEY);
    let i = id.z * 32768u * THREADS + id.x;
    if i < width {
        y_set(0u, id.y * width + i, value(id.y, i));
    }
}
