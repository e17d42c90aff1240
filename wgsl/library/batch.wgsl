// What every kernel can know about the batch that it runs on.

struct Batch {
    count: u32, // rows in this step's tensors; T in a grid
    keys: u32,  // cache slots filled, this batch's included; KEYS in a grid
    two: u32,   // always 2, but the compiler cannot know
}

@group(0) @binding(auto) var<uniform> batch: Batch;

struct Row {
    position: vec3<u32>,
    token: u32,
    slot: u32,  // where the row goes in the caches
    first: u32, // the row's sequence attends to the slots [first, end)
    end: u32,
    pick: u32,  // of the rows whose results were asked for, the one with this row's index
}

@group(0) @binding(auto) var<storage, read> rows: array<Row>;

// The slots [x, y) that a row attends to. A window of zero is no window.
fn visible(row: Row, window: u32) -> vec2<u32> {
    if window == 0u {
        return vec2(row.first, row.end);
    }
    return vec2(max(row.first + window, row.slot + 1u) - window, min(row.end, row.slot + window));
}

// Where a slot lives in a ring of that size. A size of zero is no ring.
fn ring(slot: u32, size: u32) -> u32 {
    return select(slot % max(size, 1u), slot, size == 0u);
}

// An expert's id, which travels as a float, made safe to index with.
fn expert_index(id: f32, experts: u32) -> u32 {
    return select(u32(clamp(id, 0.0, f32(experts - 1u))), 0u, (bitcast<u32>(id) & 0x7fffffffu) > 0x7f800000u);
}
