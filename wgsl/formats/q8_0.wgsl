// Q8_0: 32 signed bytes; an f16 scale.

fn NAME_raw8(row: u32, column: u32) -> Raw8 {
    return Raw8(vec4(NAME_bytes(row, column), NAME_bytes(row, BLOCKS * 32u + column / 32u * 2u)), vec4(column));
}

fn NAME_decode8(raw: Raw8) -> mat2x4<f32> {
    return scale_bytes(raw.low.xy ^ vec2(0x80808080u), 128.0, one_of_four_halves(raw.low.zw, raw.high.x / 32u));
}

fn NAME_at8(row: u32, column: u32) -> mat2x4<f32> {
    let scale = unpack2x16float(NAME_from(row, BLOCKS * 32u + column / 32u * 2u)).x;
    return scale_bytes(NAME_bytes(row, column) ^ vec2(0x80808080u), 128.0, scale);
}
