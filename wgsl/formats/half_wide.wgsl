// 16-bit values, eight at a time: for rows whose width is a multiple of eight.

@group(0) @binding(auto) var<storage, ACCESS> NAME_data: array<vec4<u32>>;

fn NAME_at(row: u32, column: u32) -> f32 {
    return NAME_unpack(NAME_data[NAME_index(row, column) / 8u][column / 2u % 4u] >> (column % 2u * 16u)).x;
}

fn NAME_at4(row: u32, column: u32) -> vec4<f32> {
    let words = NAME_data[NAME_index(row, column) / 8u];
    let pair = select(words.xy, words.zw, column % 8u != 0u);
    return vec4(NAME_unpack(pair.x), NAME_unpack(pair.y));
}

fn NAME_raw8(row: u32, column: u32) -> Raw8 {
    return Raw8(NAME_data[row * (STRIDE / 8u) + OFFSET / 8u + column / 8u], vec4(0u));
}

fn NAME_decode8(raw: Raw8) -> mat2x4<f32> {
    return mat2x4(vec4(NAME_unpack(raw.low.x), NAME_unpack(raw.low.y)), vec4(NAME_unpack(raw.low.z), NAME_unpack(raw.low.w)));
}

fn NAME_at8(row: u32, column: u32) -> mat2x4<f32> {
    return NAME_decode8(NAME_raw8(row, column));
}

fn NAME_set8(row: u32, column: u32, eight: mat2x4<f32>) {
    NAME_data[NAME_index(row, column) / 8u] =
        vec4(NAME_pack(eight[0].xy), NAME_pack(eight[0].zw), NAME_pack(eight[1].xy), NAME_pack(eight[1].zw));
}
