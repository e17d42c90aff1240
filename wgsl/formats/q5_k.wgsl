// Q5_K, as in a file: two f16 units, a six-bit scale and offset for each 32 values, 256 fifth bits and 256 nibbles.

fn NAME_at8(row: u32, column: u32) -> mat2x4<f32> {
    let block = column / 256u * 176u;
    let run = column / 32u % 8u;
    let fifths = (NAME_bytes(row, block + 16u + column % 32u) >> vec2(run)) & vec2(0x01010101u);
    let nibbles = (NAME_bytes(row, block + 48u + run / 2u * 32u + column % 32u) >> vec2(run % 2u * 4u)) & vec2(0x0f0f0f0fu);
    return map_bytes(nibbles | (fifths << vec2(4u)), run_line(vec4(NAME_bytes(row, block), NAME_bytes(row, block + 8u)), run));
}
