// bf16: two values to a word, each the high half of an f32.

fn NAME_unpack(word: u32) -> vec2<f32> {
    return bitcast<vec2<f32>>(vec2(word << 16u, word & 0xffff0000u));
}
