// What the block types that have a run32 share. Their rows start at multiples of 16 bytes, which one load then takes.

@group(0) @binding(auto) var<storage, read> NAME_data: array<vec4<u32>>;

// Word i of a row.
fn NAME_word(row: u32, i: u32) -> u32 {
    return NAME_data[row * (PITCH / 2u) + i / 4u][i % 4u];
}

// The four words from a multiple of four.
fn NAME_words(row: u32, i: u32) -> vec4<u32> {
    return NAME_data[row * (PITCH / 2u) + i / 4u];
}
