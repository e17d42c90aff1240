// Q3_K as whole numbers.

// The 16 values of one half of a run.
fn NAME_sixteen(row: u32, column: u32, half: u32) -> vec4<u32> {
    let start = column / 256u * 24u + half * 4u;
    let run = column / 32u % 8u;
    let thirds = (NAME_words(row, start) >> vec4(run)) & vec4(0x01010101u);
    let pairs = (NAME_words(row, start + 8u + run / 4u * 8u) >> vec4(run % 4u * 2u)) & vec4(0x03030303u);
    return pairs | (thirds << vec4(2u));
}

fn NAME_run32(row: u32, column: u32) -> Run32 {
    let block = column / 256u;
    let run = column / 32u % 8u;
    let sixes = BLOCKS * 24u + block * 3u;
    let places = vec2(0u, 8u) + run % 2u * 16u;
    let low = (vec2(NAME_word(row, sixes + run / 2u % 2u)) >> (places + run / 4u * 4u)) & vec2(15u);
    let high = (vec2(NAME_word(row, sixes + 2u)) >> (places + run / 2u * 2u)) & vec2(3u);
    let unit = unpack2x16float(NAME_word(row, BLOCKS * 27u + block / 2u) >> (block % 2u * 16u)).x;
    let scales = unit * (vec2<f32>(low | (high << vec2(4u))) - 32.0);
    return Run32(array(NAME_sixteen(row, column, 0u), NAME_sixteen(row, column, 1u)), scales, -4.0 * scales);
}
