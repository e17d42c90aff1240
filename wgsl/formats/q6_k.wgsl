// Q6_K, regrouped as Q4_K is. A row holds a word of nibbles for each 8 values; a word of high bits for each 16;
// a byte of scale, plus 128, for each 16; and the scales' f16 unit for each 256.

@group(0) @binding(auto) var<storage, read> NAME_data: array<u32>;

fn NAME_at8(row: u32, column: u32) -> mat2x4<f32> {
    let start = row * (2u * PITCH);
    let word = NAME_data[start + column / 8u];
    let high = NAME_data[start + BLOCKS * 32u + column / 16u] >> (column % 16u);
    let byte = (NAME_data[start + BLOCKS * 48u + column / 64u] >> (column / 16u % 4u * 8u)) & 0xffu;
    let unit = unpack2x16float(NAME_data[start + BLOCKS * 52u + column / 512u] >> (column / 256u % 2u * 16u)).x;
    let scale = (digits(byte).x - 1152.0) * unit;
    let pairs = nibble_pairs(word) | (vec4(high << 4u, high << 2u, high, high >> 2u) & vec4(0x00300030u));
    return map_digits(pairs, scale, -1056.0 * scale);
}
