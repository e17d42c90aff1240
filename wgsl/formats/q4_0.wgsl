// Q4_0: 32 nibbles; an f16 scale.

fn NAME_at8(row: u32, column: u32) -> mat2x4<f32> {
    let scale = unpack2x16float(NAME_from(row, BLOCKS * 16u + column / 32u * 2u)).x;
    return scale_bytes(NAME_nibbles(row, column), 8.0, scale);
}
