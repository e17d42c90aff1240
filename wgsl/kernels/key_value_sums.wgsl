// y [H × D, D + 1] = the sum over all pixels of relu(k) ⊗ (v, 1), for each head of x [H, 3 × D], which holds q, k and v.
//
// An invocation owns one value of y: first for RUN pixels, and then to add the runs to what earlier pieces found.
//
//! op key_value_sums
//! grid measure: groups(ENTRY_COUNT, THREADS), groups(T, RUN)
//! grid merge: groups(ENTRY_COUNT, THREADS)
//! scratch partial_sums groups(T, RUN) * ENTRY_COUNT

override H: u32;
override D: u32;

override RUN: u32 = 128;
override THREADS: u32 = 128;

const ENTRY_COUNT: u32 = H * D * (D + 1u);

@group(0) @binding(0) var<storage, read_write> partial_sums: array<f32>; // [runs, H, D, D + 1]

@compute @workgroup_size(THREADS)
fn measure(@builtin(global_invocation_id) id: vec3<u32>) {
    if id.x >= ENTRY_COUNT {
        return;
    }
    let row = id.x / (D + 1u);
    let column = id.x % (D + 1u);
    let keys = (row / D * 3u + 1u) * D;
    var sum = 0.0;
    for (var t = id.y * RUN; t < min(id.y * RUN + RUN, batch.count); t++) {
        sum += max(x_at(t, keys + row % D), 0.0) * select(1.0, x_at(t, keys + D + column % D), column < D);
    }
    partial_sums[id.y * ENTRY_COUNT + id.x] = sum;
}

@compute @workgroup_size(THREADS)
fn merge(@builtin(global_invocation_id) id: vec3<u32>) {
    if id.x >= ENTRY_COUNT {
        return;
    }
    var sum = 0.0;
    if canvas.before > 0u {
        sum = y_at(id.x / (D + 1u), id.x % (D + 1u));
    }
    for (var run = 0u; run * RUN < batch.count; run++) {
        sum += partial_sums[run * ENTRY_COUNT + id.x];
    }
    y_set(id.x / (D + 1u), id.x % (D + 1u), sum);
}
