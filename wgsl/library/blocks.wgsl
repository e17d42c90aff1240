// Pieces of the block types' decoders.

// A word's four bytes, less zero. Integer conversion is slow on GPUs, so each byte goes straight into the digits of a
// float whose unit it lines up with.
fn unpack_bytes(word: u32, zero: f32) -> vec4<f32> {
    let digits = (vec4(word, word, word >> 16u, word >> 16u) & vec4(0xffu, 0xff00u, 0xffu, 0xff00u));
    let floats = bitcast<vec4<f32>>(digits | vec4(0x4b000000u, 0x47000000u, 0x4b000000u, 0x47000000u));
    return floats - (vec4(8388608.0, 32768.0, 8388608.0, 32768.0) + zero);
}

// scale × (byte - zero)
fn scale_bytes(bytes: vec2<u32>, zero: f32, scale: f32) -> mat2x4<f32> {
    return mat2x4(unpack_bytes(bytes.x, zero) * scale, unpack_bytes(bytes.y, zero) * scale);
}

// line.x × byte + line.y
fn map_bytes(bytes: vec2<u32>, line: vec2<f32>) -> mat2x4<f32> {
    return mat2x4(fma(unpack_bytes(bytes.x, 0.0), line.xxxx, line.yyyy), fma(unpack_bytes(bytes.y, 0.0), line.xxxx, line.yyyy));
}

// Eight bits, each moved to bit 4 of its own byte.
fn spread_fifth_bits(bits: u32) -> vec2<u32> {
    return ((vec2(bits, bits >> 4u) & vec2(15u)) * 0x02040810u) & vec2(0x10101010u);
}

// The scale and offset of one of the eight 32-value runs in a Q5_K block as a file has it, from its first four words.
// No format calls it, but users' kernels may.
fn run_line(head: vec4<u32>, run: u32) -> vec2<f32> {
    let bytes = head.yzw >> vec3(run % 4u * 8u);
    let sixes = select((vec2(bytes.z, bytes.z >> 4u) & vec2(15u)) | ((bytes.xy >> vec2(2u)) & vec2(48u)), bytes.xy & vec2(63u), run < 4u);
    return unpack2x16float(head.x) * vec2(f32(sixes.x), -f32(sixes.y));
}

// IQ4_NL's sixteen levels, plus 128, for each byte of a word.
fn nonlinear_levels(nibbles: u32) -> u32 {
    let index = (vec4(nibbles) >> vec4(0u, 8u, 16u, 24u)) & vec4(15u);
    let odd = (index & vec4(4u)) != vec4(0u);
    let words = select(select(vec4(0x3f2d1801u), vec4(0x766a5d4fu), odd), select(vec4(0xa6998d81u), vec4(0xf1d9c5b5u), odd), index >= vec4(8u));
    let levels = (words >> (index % 4u * 8u)) & vec4(255u);
    return levels.x | (levels.y << 8u) | (levels.z << 16u) | (levels.w << 24u);
}

// 1024 plus each half of a word, whose values are below 1024: they become the digits of two f16s.
fn digits(halves: u32) -> vec2<f32> {
    return unpack2x16float(halves | 0x64006400u);
}

// A word's nibbles as four pairs of halves: the values (0, 2), (4, 6), (1, 3) and (5, 7).
fn nibble_pairs(word: u32) -> vec4<u32> {
    return (vec4(word) >> vec4(0u, 4u, 8u, 12u)) & vec4(0x000f000fu);
}

// scale × (1024 + value) + offset, for the eight values in such pairs.
fn map_digits(pairs: vec4<u32>, scale: f32, offset: f32) -> mat2x4<f32> {
    let low = vec4(digits(pairs.x), digits(pairs.z)).xzyw;
    let high = vec4(digits(pairs.y), digits(pairs.w)).xzyw;
    return mat2x4(fma(low, vec4(scale), vec4(offset)), fma(high, vec4(scale), vec4(offset)));
}

// The scale and offset at a column of Q4_K or Q5_K, from the word that holds their bytes and that of their units.
fn regrouped_line(bytes: u32, units: u32, column: u32) -> vec2<f32> {
    return (digits((bytes >> (column / 32u % 2u * 8u)) & 0x00ff00ffu) - 1024.0) * unpack2x16float(units);
}

// The f16 at place i % 4 of two words.
fn one_of_four_halves(words: vec2<u32>, i: u32) -> f32 {
    return unpack2x16float(select(words.x, words.y, i % 4u >= 2u) >> (i % 2u * 16u)).x;
}

// 32 values as whole numbers: each half is scale × signed byte + offset.
struct Run32 {
    bytes: array<vec4<u32>, 2>,
    scales: vec2<f32>,
    offsets: vec2<f32>,
}

// Two words of nibbles as 16 bytes.
fn nibble_bytes(words: vec2<u32>) -> vec4<u32> {
    return (words.xxyy >> vec4(0u, 4u, 0u, 4u)) & vec4(0x0f0f0f0fu);
}

// Q6_K's word of high bits, moved to their places in 16 bytes.
fn two_bit_bytes(word: u32) -> vec4<u32> {
    return vec4(word << 4u, word << 2u, word, word >> 2u) & vec4(0x30303030u);
}

// A 32-value block as bytes, from its 16 bytes of nibbles and its fifth bits.
fn block_bytes(nibbles: vec4<u32>, fifths: u32) -> array<vec4<u32>, 2> {
    let first = vec4(spread_fifth_bits(fifths), spread_fifth_bits(fifths >> 8u));
    let second = vec4(spread_fifth_bits(fifths >> 16u), spread_fifth_bits(fifths >> 24u));
    return array((nibbles & vec4(0x0f0f0f0fu)) | first, ((nibbles >> vec4(4u)) & vec4(0x0f0f0f0fu)) | second);
}

// IQ4_NL's levels for 16 bytes, as signed bytes.
fn nonlinear_bytes(nibbles: vec4<u32>) -> vec4<u32> {
    let levels = vec4(nonlinear_levels(nibbles.x), nonlinear_levels(nibbles.y), nonlinear_levels(nibbles.z), nonlinear_levels(nibbles.w));
    return levels ^ vec4(0x80808080u);
}
