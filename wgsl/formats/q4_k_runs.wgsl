// Q4_K as whole numbers, from the layout of q4_k.wgsl.

fn NAME_run32(row: u32, column: u32) -> Run32 {
    let words = NAME_words(row, column / 8u);
    let line = regrouped_line(NAME_word(row, BLOCKS * 32u + column / 64u), NAME_word(row, BLOCKS * 36u + column / 256u), column);
    return Run32(array(nibble_bytes(words.xy), nibble_bytes(words.zw)), line.xx, -line.yy);
}
