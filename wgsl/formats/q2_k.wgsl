// Q2_K: 256 pairs of bits; a four-bit scale and offset for each 16; an f16 unit for each of those two.

fn NAME_at8(row: u32, column: u32) -> mat2x4<f32> {
    let bits = (NAME_bytes(row, column / 128u * 32u + column % 32u) >> vec2(column / 32u % 4u * 2u)) & vec2(0x03030303u);
    let nibbles = NAME_from(row, BLOCKS * 64u + column / 16u);
    let units = unpack2x16float(NAME_from(row, BLOCKS * 80u + column / 256u * 4u));
    return map_bytes(bits, units * vec2(f32(nibbles & 15u), -f32((nibbles >> 4u) & 15u)));
}
