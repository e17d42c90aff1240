// y = x with each run of FACTOR² channels spread over FACTOR × FACTOR pixels.
//
// An invocation owns one value.
//
//! op shuffle
//! grid groups(T * N, THREADS)

override N: u32;
override FACTOR: u32;

override THREADS: u32 = 256;

@compute @workgroup_size(THREADS)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    let t = id.x / N;
    let c = id.x % N;
    if t < batch.count {
        let pixel = canvas_pixel(t);
        let within = pixel % FACTOR;
        y_set(canvas_target(pixel), c, x_at(canvas_source(pixel / FACTOR), (c * FACTOR + within.y) * FACTOR + within.x));
    }
}
