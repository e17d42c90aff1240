// Q5_K: a row as q4_k.wgsl has it, and then a word of fifth bits for each 32 values, whose byte i has those of the
// values i, 4 + i, 8 + i and so on.

@group(0) @binding(auto) var<storage, read> NAME_data: array<u32>;

fn NAME_raw8(row: u32, column: u32) -> Raw8 {
    let start = row * (2u * PITCH);
    let nibbles = NAME_data[start + column / 8u];
    let bytes = NAME_data[start + BLOCKS * 32u + column / 64u];
    let units = NAME_data[start + BLOCKS * 36u + column / 256u];
    let fifths = NAME_data[start + BLOCKS * 37u + column / 32u];
    return Raw8(vec4(nibbles, fifths, bytes, units), vec4(column));
}

fn NAME_decode8(raw: Raw8) -> mat2x4<f32> {
    let column = raw.high.x;
    let fifths = raw.low.y >> (column % 32u / 4u);
    let line = regrouped_line(raw.low.z, raw.low.w, column);
    let pairs = nibble_pairs(raw.low.x) | (vec4(fifths << 4u, fifths << 3u, fifths >> 4u, fifths >> 5u) & vec4(0x00100010u));
    return map_digits(pairs, line.x, fma(-1024.0, line.x, -line.y));
}
