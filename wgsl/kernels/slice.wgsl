// y = the D values of each run of x that start at FROM.
//
// An invocation owns one value.
//
//! op slice
//! grid groups(RUNS * D, THREADS), T

override D: u32;
override RUNS: u32;
override FROM: u32;

override THREADS: u32 = 128;

@compute @workgroup_size(THREADS)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    if id.x < RUNS * D {
        let run = id.y * RUNS + id.x / D;
        y_set(run, id.x % D, x_at(run, FROM + id.x % D));
    }
}
