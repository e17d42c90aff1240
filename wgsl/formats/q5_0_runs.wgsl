// Q5_0 as whole numbers.

fn NAME_run32(row: u32, column: u32) -> Run32 {
    let fifths = NAME_word(row, BLOCKS * 4u + column / 32u);
    let scale = unpack2x16float(NAME_word(row, BLOCKS * 5u + column / 64u) >> (column / 32u % 2u * 16u)).x;
    return Run32(block_bytes(NAME_words(row, column / 8u), fifths), vec2(scale), vec2(-16.0 * scale));
}
