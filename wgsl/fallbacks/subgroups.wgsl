// What library/subgroups.wgsl computes where every lane is alone.

fn lanes_sum(own: f32, lanes: u32) -> f32 {
    return own;
}
