// Sums across the lanes of a subgroup. Where a device has no subgroups of one fixed size, SUBGROUP_SIZE is 1
// and fallbacks/subgroups.wgsl stands in, so one source serves both.

// How many neighbours in a team of that many lanes can be joined without workgroup memory: a power of two.
fn joinable_lanes(lanes: u32) -> u32 {
    return min(SUBGROUP_SIZE, lanes & (~lanes + 1u));
}

// The value of the neighbour whose index differs by that power of two.
fn lanes_across(own: f32, apart: u32) -> f32 {
    return subgroupShuffleXor(own, apart);
}

// The sum over each run of that many neighbours, for all of them.
fn lanes_sum(own: f32, lanes: u32) -> f32 {
    var sum = own;
    @unroll for (var i = 0u; i < 7u; i++) {
        if (1u << i) < lanes {
            sum += lanes_across(sum, 1u << i);
        }
    }
    return sum;
}
