// Q4_1: 32 nibbles; an f16 scale and offset.

fn NAME_at8(row: u32, column: u32) -> mat2x4<f32> {
    return map_bytes(NAME_nibbles(row, column), unpack2x16float(NAME_from(row, BLOCKS * 16u + column / 32u * 4u)));
}
