// 16-bit values, written one at a time. Two invocations may share a word, so each changes its half atomically.

@group(0) @binding(auto) var<storage, read_write> NAME_data: array<atomic<u32>>;

fn NAME_at(row: u32, column: u32) -> f32 {
    let index = NAME_index(row, column);
    return NAME_unpack(atomicLoad(&NAME_data[index / 2u]) >> (index % 2u * 16u)).x;
}

fn NAME_set(row: u32, column: u32, value: f32) {
    let index = NAME_index(row, column);
    let shift = index % 2u * 16u;
    atomicAnd(&NAME_data[index / 2u], 0xffff0000u >> shift);
    atomicOr(&NAME_data[index / 2u], NAME_pack(vec2(value, 0.0)) << shift);
}
