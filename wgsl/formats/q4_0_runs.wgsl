// Q4_0 as whole numbers.

fn NAME_run32(row: u32, column: u32) -> Run32 {
    let words = NAME_words(row, column / 8u);
    let scale = unpack2x16float(NAME_word(row, BLOCKS * 4u + column / 64u) >> (column / 32u % 2u * 16u)).x;
    return Run32(array(words & vec4(0x0f0f0f0fu), (words >> vec4(4u)) & vec4(0x0f0f0f0fu)), vec2(scale), vec2(-8.0 * scale));
}
