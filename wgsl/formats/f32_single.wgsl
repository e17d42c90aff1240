// f32, a value at a time: for rows of any width.

@group(0) @binding(auto) var<storage, ACCESS> NAME_data: array<f32>;

fn NAME_at(row: u32, column: u32) -> f32 {
    return NAME_data[NAME_index(row, column)];
}

fn NAME_set(row: u32, column: u32, value: f32) {
    NAME_data[NAME_index(row, column)] = value;
}
