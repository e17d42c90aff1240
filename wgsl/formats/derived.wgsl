// The accessors that a format need not write itself. In all of these files NAME stands for a tensor's name,
// ACCESS for its access mode, MARK for its number, and WIDTH, STRIDE and OFFSET for the part of each row in view.

fn NAME_index(row: u32, column: u32) -> u32 {
    return row * STRIDE + OFFSET + column;
}

// Zero past the end of the row.
fn NAME_at4(row: u32, column: u32) -> vec4<f32> {
    var four = vec4(0.0);
    if column < WIDTH { four.x = NAME_at(row, column); }
    if column + 1u < WIDTH { four.y = NAME_at(row, column + 1u); }
    if column + 2u < WIDTH { four.z = NAME_at(row, column + 2u); }
    if column + 3u < WIDTH { four.w = NAME_at(row, column + 3u); }
    return four;
}

fn NAME_at8(row: u32, column: u32) -> mat2x4<f32> {
    return mat2x4(NAME_at4(row, column), NAME_at4(row, column + 4u));
}

// at8 in two halves, so that a kernel can ask for values long before it has to wait for them.
fn NAME_raw8(row: u32, column: u32) -> Raw8 {
    return as_raw(NAME_at8(row, column));
}

fn NAME_decode8(raw: Raw8) -> mat2x4<f32> {
    return from_raw(raw);
}

// decode8 as four words of halves.
fn NAME_halves8(raw: Raw8) -> vec4<u32> {
    return pack_halves(NAME_decode8(raw));
}

// Drops what is past the end of the row.
fn NAME_set4(row: u32, column: u32, four: vec4<f32>) {
    if column < WIDTH { NAME_set(row, column, four.x); }
    if column + 1u < WIDTH { NAME_set(row, column + 1u, four.y); }
    if column + 2u < WIDTH { NAME_set(row, column + 2u, four.z); }
    if column + 3u < WIDTH { NAME_set(row, column + 3u, four.w); }
}

fn NAME_set8(row: u32, column: u32, eight: mat2x4<f32>) {
    NAME_set4(row, column, eight[0]);
    NAME_set4(row, column + 4u, eight[1]);
}

// What would be read back after these values were stored.
fn NAME_rounded(eight: mat2x4<f32>) -> mat2x4<f32> {
    return eight;
}
