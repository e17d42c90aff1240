// Q4_1 as whole numbers.

fn NAME_run32(row: u32, column: u32) -> Run32 {
    let line = unpack2x16float(NAME_word(row, BLOCKS * 4u + column / 32u));
    return Run32(block_bytes(NAME_words(row, column / 8u), 0u), line.xx, line.yy);
}
