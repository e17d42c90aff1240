// Q4_K, regrouped so that decoding needs few integer operations, which are what bounds it. A row holds a word of nibbles
// for each 8 values; a byte of scale and a byte of offset for each 32; and their two f16 units for each 256.

@group(0) @binding(auto) var<storage, read> NAME_data: array<u32>;

fn NAME_at8(row: u32, column: u32) -> mat2x4<f32> {
    let start = row * (2u * PITCH);
    let word = NAME_data[start + column / 8u];
    let bytes = NAME_data[start + BLOCKS * 32u + column / 64u] >> (column / 32u % 2u * 8u);
    let line = (digits(bytes & 0x00ff00ffu) - 1024.0) * unpack2x16float(NAME_data[start + BLOCKS * 36u + column / 256u]);
    return map_digits(nibble_pairs(word), line.x, fma(-1024.0, line.x, -line.y));
}
