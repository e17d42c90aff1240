// 16-bit values, read one at a time: for rows of any width.

@group(0) @binding(auto) var<storage, read> NAME_data: array<u32>;

fn NAME_at(row: u32, column: u32) -> f32 {
    let index = NAME_index(row, column);
    return NAME_unpack(NAME_data[index / 2u] >> (index % 2u * 16u)).x;
}
