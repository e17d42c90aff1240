// What ggml's block types share. A row has BLOCKS blocks in PITCH pairs of words, with each part of a block grouped
// beside the same part of the others. Each type's file gives that order, and its at8 or the halves of it. The padding of
// a row's last block is finite but not zero.

@group(0) @binding(auto) var<storage, read> NAME_data: array<vec2<u32>>;

// The eight bytes from a multiple of eight.
fn NAME_bytes(row: u32, byte: u32) -> vec2<u32> {
    return NAME_data[row * PITCH + byte / 8u];
}

// The word that holds a byte, shifted to start with it.
fn NAME_from(row: u32, byte: u32) -> u32 {
    return NAME_data[row * PITCH + byte / 8u][byte / 4u % 2u] >> (byte % 4u * 8u);
}

// The low four bits of eight values of a 32-value block, whose 16 bytes come first in the row.
fn NAME_nibbles(row: u32, column: u32) -> vec2<u32> {
    return (NAME_bytes(row, column / 32u * 16u + column % 16u) >> vec2(column / 16u % 2u * 4u)) & vec2(0x0f0f0f0fu);
}

// For a type that has a raw8 and a decode8 instead.
fn NAME_at8(row: u32, column: u32) -> mat2x4<f32> {
    return NAME_decode8(NAME_raw8(row, column));
}

fn NAME_at4(row: u32, column: u32) -> vec4<f32> {
    let eight = NAME_at8(row, column / 8u * 8u);
    return select(eight[0], eight[1], column % 8u != 0u);
}

fn NAME_at(row: u32, column: u32) -> f32 {
    return NAME_at4(row, column / 4u * 4u)[column % 4u];
}
