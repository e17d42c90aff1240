// f16: two values to a word, the first in its low half.

fn NAME_unpack(word: u32) -> vec2<f32> {
    return unpack2x16float(word);
}

fn NAME_pack(pair: vec2<f32>) -> u32 {
    check_half(pair, MARK);
    return pack2x16float(pair);
}

fn NAME_rounded(eight: mat2x4<f32>) -> mat2x4<f32> {
    return mat2x4(
        vec4(unpack2x16float(pack2x16float(eight[0].xy)), unpack2x16float(pack2x16float(eight[0].zw))),
        vec4(unpack2x16float(pack2x16float(eight[1].xy)), unpack2x16float(pack2x16float(eight[1].zw))));
}
