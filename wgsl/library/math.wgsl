// Functions that drivers compute too roughly, or not at all.

// Stands for -Inf in a running maximum, where a real one would give NaN.
const LOWEST: f32 = -3.0e38;

// Eight values between a tensor's raw8 and its decode8. With no bits set they are zeros.
struct Raw8 {
    low: vec4<u32>,
    high: vec4<u32>,
}

// Values that need no decoding, as raw ones and back.
fn as_raw(eight: mat2x4<f32>) -> Raw8 {
    return Raw8(bitcast<vec4<u32>>(eight[0]), bitcast<vec4<u32>>(eight[1]));
}

fn from_raw(raw: Raw8) -> mat2x4<f32> {
    return mat2x4(bitcast<vec4<f32>>(raw.low), bitcast<vec4<f32>>(raw.high));
}

fn dot8(a: mat2x4<f32>, b: mat2x4<f32>) -> f32 {
    let products = a[0] * b[0] + a[1] * b[1];
    return (products.x + products.y) + (products.z + products.w);
}

// sum + dot(a, b) in four fused operations, where the plain form takes five.
fn add_dot(sum: f32, a: vec4<f32>, b: vec4<f32>) -> f32 {
    return fma(a.w, b.w, fma(a.z, b.z, fma(a.y, b.y, fma(a.x, b.x, sum))));
}

// x × (offset + weight), value by value.
fn weigh8(x: mat2x4<f32>, weight: mat2x4<f32>, offset: f32) -> mat2x4<f32> {
    if offset == 0.0 {
        return mat2x4(x[0] * weight[0], x[1] * weight[1]);
    }
    return mat2x4(x[0] * (offset + weight[0]), x[1] * (offset + weight[1]));
}

fn logistic(x: f32) -> f32 {
    return 1.0 / (1.0 + exp(-x));
}

fn precise_tanh(x: f32) -> f32 {
    if abs(x) < 0.1 {
        let square = x * x;
        return x * (1.0 + square * (-1.0 / 3.0 + square * (2.0 / 15.0)));
    }
    return 2.0 * logistic(2.0 * x) - 1.0;
}

// cap × tanh(x / cap). A cap of zero is no cap.
fn soft_cap(x: f32, cap: f32) -> f32 {
    if cap == 0.0 {
        return x;
    }
    return cap * precise_tanh(x / cap);
}

// The normal distribution function, from Abramowitz and Stegun's formula 7.1.26 for erf.
fn normal_below(x: f32) -> f32 {
    let t = 1.0 / (1.0 + 0.2316419 * abs(x));
    let series = t * (0.254829592 + t * (-0.284496736 + t * (1.421413741 + t * (-1.453152027 + t * 1.061405429))));
    let tail = 0.5 * series * exp(-0.5 * x * x);
    return select(1.0 - tail, tail, x < 0.0);
}

// 0 SiLU, 1 GELU in its tanh form, 2 GELU, 3 ReLU, 4 sigmoid, 5 tanh, 6 identity.
fn activation(kind: u32, x: f32) -> f32 {
    switch kind {
        case 0u: { return x * logistic(x); }
        case 1u: { return x * logistic(1.5957691216 * (x + 0.044715 * x * x * x)); }
        case 2u: { return x * normal_below(x); }
        case 3u: { return select(x, 0.0, x < 0.0); }
        case 4u: { return logistic(x); }
        case 5u: { return precise_tanh(x); }
        default: { return x; }
    }
}

fn activation4(kind: u32, x: vec4<f32>) -> vec4<f32> {
    return vec4(activation(kind, x.x), activation(kind, x.y), activation(kind, x.z), activation(kind, x.w));
}

// The cosine and sine of an angle that is not negative. Drivers are accurate only within ±π, so whole turns come off
// first, in integers: 683565275.576 is 2³² / 2π, and the product wraps around at one turn.
fn cos_sin(angle: f32) -> vec2<f32> {
    let whole = floor(angle);
    let wrapped = f32(bitcast<i32>(u32(whole) * 683565275u)) + whole * 0.57643159;
    let turns = wrapped * 2.3283064365e-10 + (angle - whole) * 0.15915494309;
    let reduced = (turns - round(turns)) * 6.28318530718;
    return vec2(cos(reduced), sin(reduced));
}

// An integer that sorts as the value does, with NaN above everything.
// Both zeros have one rank. Adding zero would not do that, since a compiler drops it.
fn rank(value: f32) -> u32 {
    let bits = bitcast<u32>(value);
    return select(select(bits | 0x80000000u, ~bits, bits > 0x80000000u), 0xffffffffu, (bits & 0x7fffffffu) > 0x7f800000u);
}

fn unrank(order: u32) -> f32 {
    return bitcast<f32>(select(~order, order & 0x7fffffffu, order >= 0x80000000u));
}

// max, but NaN if either is.
fn larger(a: f32, b: f32) -> f32 {
    return unrank(max(rank(a), rank(b)));
}
