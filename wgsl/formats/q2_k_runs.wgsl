// Q2_K as whole numbers.

fn NAME_run32(row: u32, column: u32) -> Run32 {
    let shift = vec4(column / 32u % 4u * 2u);
    let first = (NAME_words(row, column / 128u * 8u) >> shift) & vec4(0x03030303u);
    let second = (NAME_words(row, column / 128u * 8u + 4u) >> shift) & vec4(0x03030303u);
    let bytes = NAME_word(row, BLOCKS * 16u + column / 64u) >> (column / 32u % 2u * 16u);
    let nibbles = vec4<f32>((vec4(bytes) >> vec4(0u, 8u, 4u, 12u)) & vec4(15u));
    let units = unpack2x16float(NAME_word(row, BLOCKS * 20u + column / 256u));
    return Run32(array(first, second), units.x * nibbles.xy, -units.y * nibbles.zw);
}
