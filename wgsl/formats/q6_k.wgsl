// Q6_K: 256 nibbles with 256 pairs of high bits and a signed byte's scale for each 16; the scales' f16 unit.

fn NAME_at8(row: u32, column: u32) -> mat2x4<f32> {
    let block = column / 256u * 208u;
    let side = column / 128u % 2u;
    let nibbles = (NAME_bytes(row, block + side * 64u + column % 64u) >> vec2(column / 64u % 2u * 4u)) & vec2(0x0f0f0f0fu);
    let pairs = (NAME_bytes(row, block + 128u + side * 32u + column % 32u) >> vec2(column / 32u % 4u * 2u)) & vec2(0x03030303u);
    let scale = f32(bitcast<i32>(NAME_from(row, block + 192u + column / 16u % 16u) << 24u) >> 24u);
    let unit = unpack2x16float(NAME_from(row, BLOCKS * 208u + column / 256u * 2u)).x;
    return scale_bytes(nibbles | (pairs << vec2(4u)), 32.0, unit * scale);
}
