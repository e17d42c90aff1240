// y = the C channels of x, each repeated, or averaged in runs, to make N.
//
// An invocation owns one value.
//
//! op rechannel
//! grid groups(T * N, THREADS)

override N: u32;
override C: u32;

override THREADS: u32 = 256;

@compute @workgroup_size(THREADS)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    let t = id.x / N;
    let c = id.x % N;
    if t < batch.count {
        let run = max(C / N, 1u);
        var sum = 0.0;
        for (var i = 0u; i < run; i++) {
            sum += x_at(t, c * run / max(N / C, 1u) + i);
        }
        y_set(t, c, sum / f32(run));
    }
}
