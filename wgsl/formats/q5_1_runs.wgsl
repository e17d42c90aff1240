// Q5_1 as whole numbers.

fn NAME_run32(row: u32, column: u32) -> Run32 {
    let head = BLOCKS * 4u + column / 32u * 2u;
    let line = unpack2x16float(NAME_word(row, head));
    return Run32(block_bytes(NAME_words(row, column / 8u), NAME_word(row, head + 1u)), line.xx, line.yy);
}
