// IQ4_NL: 32 nibbles that index a table; an f16 scale.

fn NAME_at8(row: u32, column: u32) -> mat2x4<f32> {
    let nibbles = NAME_nibbles(row, column);
    let scale = unpack2x16float(NAME_from(row, BLOCKS * 16u + column / 32u * 2u)).x;
    return scale_bytes(vec2(nonlinear_levels(nibbles.x), nonlinear_levels(nibbles.y)), 128.0, scale);
}
