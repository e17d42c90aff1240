// Q6_K as whole numbers, from the layout of q6_k.wgsl.

fn NAME_run32(row: u32, column: u32) -> Run32 {
    let words = NAME_words(row, column / 8u);
    let first = two_bit_bytes(NAME_word(row, BLOCKS * 32u + column / 32u * 2u));
    let second = two_bit_bytes(NAME_word(row, BLOCKS * 32u + column / 32u * 2u + 1u));
    let bytes = NAME_word(row, BLOCKS * 48u + column / 64u) >> (column / 32u % 2u * 16u);
    let unit = unpack2x16float(NAME_word(row, BLOCKS * 52u + column / 512u) >> (column / 256u % 2u * 16u)).x;
    let scales = (digits((bytes & 0xffu) | ((bytes & 0xff00u) << 8u)) - 1152.0) * unit;
    return Run32(array(nibble_bytes(words.xy) | first, nibble_bytes(words.zw) | second), scales, -32.0 * scales);
}
