// y[t, i] = x[t, i] w for the matrix [K, N] of the token's i-th chosen expert. The EXPERTS matrices lie end to end; if
// they are too large to bind they come in parts, each of ENTRIES rows from FIRST, and y is their sum.
//
// An invocation owns eight values.
//
//! op expert_through
//! grid groups(N, 8 * THREADS), CHOSEN, T

override K: u32;
override N: u32;
override EXPERTS: u32;
override CHOSEN: u32;
override FIRST: u32;
override ENTRIES: u32;

override THREADS: u32 = 64;

@compute @workgroup_size(THREADS)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    let column = id.x * 8u;
    if column >= N {
        return;
    }
    let choice = id.z * CHOSEN + id.y;
    let first = expert_index(ids_at(id.z, id.y), EXPERTS) * K;
    var sum = mat2x4<f32>();
    if FIRST > 0u {
        sum = y_at8(choice, column);
    }
    for (var entry = max(first, FIRST); entry < min(first + K, FIRST + ENTRIES); entry++) {
        sum += w_at8(entry - FIRST, column) * x_at(choice, entry - first);
    }
    y_set8(choice, column, sum);
}
