// What library/subgroups.wgsl computes where every lane is alone.

fn lanes_across(own: f32, apart: u32) -> f32 {
    return own;
}
