// y = x with each square of FACTOR × FACTOR pixels gathered into runs of FACTOR² channels.
//
// An invocation owns one value.
//
//! op unshuffle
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
        let within = vec2(c, c / FACTOR) % FACTOR;
        y_set(canvas_target(pixel), c, x_at(canvas_source(pixel * FACTOR + within), c / (FACTOR * FACTOR)));
    }
}
