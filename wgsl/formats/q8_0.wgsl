// Q8_0: 32 signed bytes; an f16 scale.

fn NAME_at8(row: u32, column: u32) -> mat2x4<f32> {
    let scale = unpack2x16float(NAME_from(row, BLOCKS * 32u + column / 32u * 2u)).x;
    return scale_bytes(NAME_bytes(row, column) ^ vec2(0x80808080u), 128.0, scale);
}
