// y = SCALE × the row of table that the token, or its position, names. A table too large to bind comes in parts,
// and this one holds the ENTRIES rows from FIRST.
//
// An invocation owns eight values.
//
//! op lookup
//! grid groups(N, 8 * THREADS), T

override N: u32;
override FIRST: u32;
override ENTRIES: u32;
override SCALE: f32;
override BY_POSITION: bool;

override THREADS: u32 = 128;

@compute @workgroup_size(THREADS)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    let row = rows[id.y];
    let entry = select(row.token, row.position.x, BY_POSITION) - FIRST;
    if id.x * 8u < N && entry < ENTRIES {
        y_set8(id.y, id.x * 8u, table_at8(entry, id.x * 8u) * SCALE);
    }
}
