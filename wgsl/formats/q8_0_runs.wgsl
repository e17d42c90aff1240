// Q8_0 as whole numbers.

fn NAME_run32(row: u32, column: u32) -> Run32 {
    let scale = unpack2x16float(NAME_word(row, BLOCKS * 8u + column / 64u) >> (column / 32u % 2u * 16u)).x;
    return Run32(array(NAME_words(row, column / 4u), NAME_words(row, column / 4u + 4u)), vec2(scale), vec2(0.0));
}
