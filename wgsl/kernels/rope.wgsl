// Rotates the pairs (i, i + PAIRS) of each head by position × frequency, and copies the rest of the head.
// Row 0 of rotation holds each pair's frequency, and row 1 which of the token's three positions drives it.
//
// An invocation owns one value.
//
//! op rope
//! grid groups(H * D, THREADS), T

override H: u32;
override D: u32;
override PAIRS: u32;
override ROPE_SCALE: f32;

override THREADS: u32 = 128;

@compute @workgroup_size(THREADS)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    if id.x >= H * D {
        return;
    }
    let head = id.y * H + id.x / D;
    let d = id.x % D;
    var value = x_at(head, d);
    if d < 2u * PAIRS {
        let pair = d % PAIRS;
        let position = rows[id.y].position[u32(rotation_at(1u, pair))];
        let turn = cos_sin(f32(position) * rotation_at(0u, pair)) * ROPE_SCALE;
        let other = x_at(head, (d + PAIRS) % (2u * PAIRS));
        value = value * turn.x + select(other, -other, d < PAIRS) * turn.y;
    }
    y_set(head, d, value);
}
