// y = the H heads of x, each of D values, in another order: the first of each of its GROUPS, then the second, and so on.
//
// An invocation owns one value.
//
//! op regroup
//! grid groups(H * D, THREADS), T

override H: u32;
override D: u32;
override GROUPS: u32;

override THREADS: u32 = 128;

@compute @workgroup_size(THREADS)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    if id.x < H * D {
        let head = id.x / D;
        let source = head % GROUPS * (H / GROUPS) + head / GROUPS;
        y_set(id.y * H + head, id.x % D, x_at(id.y * H + source, id.x % D));
    }
}
