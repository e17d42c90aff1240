// Q6_K, regrouped as Q4_K is. A row holds a word of nibbles for each 8 values; a word of high bits for each 16, whose
// byte i has those of the values i, 4 + i, 8 + i and 12 + i; a byte of scale, plus 128, for each 16; and the scales' f16
// unit for each 256.

@group(0) @binding(auto) var<storage, read> NAME_data: array<u32>;

fn NAME_raw8(row: u32, column: u32) -> Raw8 {
    let start = row * (2u * PITCH);
    let nibbles = NAME_data[start + column / 8u];
    let high = NAME_data[start + BLOCKS * 32u + column / 16u];
    let bytes = NAME_data[start + BLOCKS * 48u + column / 64u];
    let units = NAME_data[start + BLOCKS * 52u + column / 512u];
    return Raw8(vec4(nibbles, high, bytes, units), vec4(column));
}

fn NAME_decode8(raw: Raw8) -> mat2x4<f32> {
    let column = raw.high.x;
    let high = raw.low.y >> (column % 16u / 2u);
    let byte = (raw.low.z >> (column / 16u % 4u * 8u)) & 0xffu;
    let scale = (digits(byte).x - 1152.0) * unpack2x16float(raw.low.w >> (column / 256u % 2u * 16u)).x;
    let pairs = nibble_pairs(raw.low.x) | (vec4(high << 4u, high << 2u, high >> 4u, high >> 6u) & vec4(0x00300030u));
    return map_digits(pairs, scale, -1056.0 * scale);
}
