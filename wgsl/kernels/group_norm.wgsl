// y = x × scale + shift, for the two rows that the op moments gives.
//
// An invocation owns four channels of a pixel.
//
//! op group_norm
//! grid groups(T * groups(N, 4), THREADS)

override N: u32;

override THREADS: u32 = 128;

const FOURS: u32 = (N + 3u) / 4u;

@compute @workgroup_size(THREADS)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    let t = id.x / FOURS;
    let c = id.x % FOURS * 4u;
    if t < batch.count {
        y_set4(t, c, fma(x_at4(t, c), moments_at4(0u, c), moments_at4(1u, c)));
    }
}
