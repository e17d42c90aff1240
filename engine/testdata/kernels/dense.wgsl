//! A product as it might be written for a browser: no header, a uniform of its own, two bind groups, and inputs that
//! are declared writable. result[r, c] = gain * dot(samples[r], filters[c]) + offsets[c].

struct Shape {
    sizes: vec3<u32>, // rows, columns, depth
    gain: f32,
    _padding: vec4<u32>,
}

struct Matrix {
    numbers: array<f32>,
}

@group(0) @binding(0) var<uniform> shape: Shape;
@group(1) @binding(0) var<storage, read_write> samples: Matrix;
@group(1) @binding(1) var<storage, read> filters: array<u32>; // two halves in each
@group(1) @binding(2) var<storage, read> offsets: array<f32>;
@group(2) @binding(0) var<storage, read_write> result: array<f32>;

@id(7) override SIDE = 8;

fn half_at(index: u32) -> f32 {
    let pair = unpack2x16float(filters[index / 2u]);
    return select(pair.x, pair.y, index % 2u == 1u);
}

@compute @workgroup_size(SIDE, SIDE)
fn dense(@builtin(workgroup_id) tile: vec3<u32>, @builtin(local_invocation_id) place: vec3<u32>) {
    let corner = vec2<i32>(tile.xy) * SIDE;
    let column = u32(corner.x) + place.x;
    let row = u32(corner.y) + place.y;
    let rows = arrayLength(&result) / shape.sizes.y;
    if rows != shape.sizes.x || row >= rows || column >= shape.sizes.y {
        return;
    }
    var total = 0.0;
    for (var i = 0u; i < shape.sizes.z; i++) {
        total += samples.numbers[row * shape.sizes.z + i] * half_at(column * shape.sizes.z + i);
    }
    result[row * shape.sizes.y + column] = shape.gain * total + offsets[column];
}

@compute @workgroup_size(1)
fn clear(@builtin(global_invocation_id) id: vec3<u32>) {
    result[id.x] = 0.0;
}
