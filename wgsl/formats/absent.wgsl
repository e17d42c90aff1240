// An optional tensor that this op does not have reads as zeros.

fn NAME_at(row: u32, column: u32) -> f32 {
    return 0.0;
}

fn NAME_at4(row: u32, column: u32) -> vec4<f32> {
    return vec4(0.0);
}
