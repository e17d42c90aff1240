// Q5_0: 32 nibbles; their fifth bits; an f16 scale.

fn NAME_at8(row: u32, column: u32) -> mat2x4<f32> {
    let fifths = spread_fifth_bits(NAME_from(row, BLOCKS * 16u + column / 8u));
    let scale = unpack2x16float(NAME_from(row, BLOCKS * 20u + column / 32u * 2u)).x;
    return scale_bytes(NAME_nibbles(row, column) | fifths, 16.0, scale);
}
