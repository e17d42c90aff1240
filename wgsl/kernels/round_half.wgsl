// y = x rounded to the nearest f16, ties to even. It works on bits, because drivers round as they please.
//
// An invocation owns one value.
//
//! op round_half
//! grid groups(N, THREADS), T

override N: u32;

override THREADS: u32 = 128;

@compute @workgroup_size(THREADS)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    if id.x >= N {
        return;
    }
    let value = x_at(id.y, id.x);
    let bits = bitcast<u32>(value) & 0x7fffffffu;
    var rounded = (bits + 0xfffu + ((bits >> 13u) & 1u)) & 0xffffe000u;
    if bits < 0x38800000u { // subnormal in f16: a multiple of 2⁻²⁴
        rounded = bitcast<u32>(round(abs(value) * 16777216.0) * 5.9604644775390625e-8);
    } else if rounded > 0x477fe000u {
        rounded = max(bits, 0x7f800000u);
    }
    y_set(id.y, id.x, bitcast<f32>(rounded | (bitcast<u32>(value) & 0x80000000u)));
}
