// Q5_K as whole numbers, from the layout of q5_k.wgsl.

fn NAME_run32(row: u32, column: u32) -> Run32 {
    let words = NAME_words(row, column / 8u);
    let line = regrouped_line(NAME_word(row, BLOCKS * 32u + column / 64u), NAME_word(row, BLOCKS * 36u + column / 256u), column);
    let fifths = vec4(NAME_word(row, BLOCKS * 37u + column / 32u));
    let first = (fifths << vec4(4u, 3u, 2u, 1u)) & vec4(0x10101010u);
    let second = (fifths >> vec4(0u, 1u, 2u, 3u)) & vec4(0x10101010u);
    return Run32(array(nibble_bytes(words.xy) | first, nibble_bytes(words.zw) | second), line.xx, -line.yy);
}
