// Q4_K, regrouped so that decoding needs few integer operations, which are what bounds it. A row holds a word of nibbles
// for each 8 values; a byte of scale and a byte of offset for each 32; and their two f16 units for each 256.

@group(0) @binding(auto) var<storage, read> NAME_data: array<u32>;

fn NAME_raw8(row: u32, column: u32) -> Raw8 {
    let start = row * (2u * PITCH);
    let nibbles = NAME_data[start + column / 8u];
    let bytes = NAME_data[start + BLOCKS * 32u + column / 64u];
    let units = NAME_data[start + BLOCKS * 36u + column / 256u];
    return Raw8(vec4(nibbles, bytes, units, column), vec4(0u));
}

fn NAME_decode8(raw: Raw8) -> mat2x4<f32> {
    let line = regrouped_line(raw.low.y, raw.low.z, raw.low.w);
    return map_digits(nibble_pairs(raw.low.x), line.x, fma(-1024.0, line.x, -line.y));
}
