// Values on their way to f16, whose range is narrow.

fn pack_halves(eight: mat2x4<f32>) -> vec4<u32> {
    return vec4(pack2x16float(eight[0].xy), pack2x16float(eight[0].zw), pack2x16float(eight[1].xy), pack2x16float(eight[1].zw));
}

// Values rounded to f16's 11 digits. It works on bits, because a driver takes a conversion and its inverse for nothing.
fn leading_digits(eight: mat2x4<f32>) -> mat2x4<f32> {
    let raw = as_raw(eight);
    return from_raw(Raw8((raw.low + 0x1000u) & vec4(0xffffe000u), (raw.high + 0x1000u) & vec4(0xffffe000u)));
}

fn four_halves(words: vec2<u32>) -> vec4<f16> {
    return vec4(bitcast<vec2<f16>>(words.x), bitcast<vec2<f16>>(words.y));
}

fn largest8(eight: mat2x4<f32>) -> f32 {
    let sizes = max(abs(eight[0]), abs(eight[1]));
    return max(max(sizes.x, sizes.y), max(sizes.z, sizes.w));
}

// The power of two that brings a largest value to between 2¹⁴ and 2¹⁵, and its inverse. Values that are scaled by it
// cannot overflow f16, and keep all of its 11 digits down to a 268-millionth of the largest.
fn half_scales(largest: f32) -> vec2<f32> {
    let exponent = clamp((bitcast<u32>(largest) >> 23u) & 255u, 16u, 254u);
    return bitcast<vec2<f32>>(vec2(268u - exponent, exponent - 14u) << vec2(23u));
}
