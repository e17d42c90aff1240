// Q5_1: 32 nibbles; an f16 scale and offset, with the fifth bits.

fn NAME_at8(row: u32, column: u32) -> mat2x4<f32> {
    let head = NAME_bytes(row, BLOCKS * 16u + column / 32u * 8u);
    return map_bytes(NAME_nibbles(row, column) | spread_fifth_bits(head.y >> (column % 32u)), unpack2x16float(head.x));
}
