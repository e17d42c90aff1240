// f32, four values at a time: for rows whose width is a multiple of eight.

@group(0) @binding(auto) var<storage, ACCESS> NAME_data: array<vec4<f32>>;

fn NAME_at(row: u32, column: u32) -> f32 {
    return NAME_data[NAME_index(row, column) / 4u][column % 4u];
}

fn NAME_at4(row: u32, column: u32) -> vec4<f32> {
    return NAME_data[row * (STRIDE / 4u) + OFFSET / 4u + column / 4u];
}

fn NAME_set4(row: u32, column: u32, four: vec4<f32>) {
    NAME_data[NAME_index(row, column) / 4u] = four;
}
