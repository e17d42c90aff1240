// What a kernel can know about the piece of a picture that it runs on. A step is launched once for each piece.
//
// A kernel whose rows do not mix sees only the piece's batch.count pixels, from row 0. One with a window computes whole
// lines, and finds its pixels with canvas_pixel, canvas_source and canvas_target.

struct Canvas {
    size: vec2<u32>,   // y's width and height; the width is COLUMNS in a grid
    x_size: vec2<u32>, // x's
    top: u32,          // the piece's first line
    lines: u32,        // LINES in a grid
    y_top: u32,        // the line with which y and residual start
    x_top: u32,        // the line with which x starts
    before: u32,       // the pixels, or keys, that earlier pieces took in; BEFORE in a grid
    closing: u32,      // 1 if this piece has the last keys
}

@group(0) @binding(auto) var<uniform> canvas: Canvas;

// The column and line of the piece's pixel t.
fn canvas_pixel(t: u32) -> vec2<u32> {
    return vec2(t % canvas.size.x, canvas.top + t / canvas.size.x);
}

// The row of y that holds a pixel.
fn canvas_target(pixel: vec2<u32>) -> u32 {
    return (pixel.y - canvas.y_top) * canvas.size.x + pixel.x;
}

// The row of x that holds a pixel of x.
fn canvas_source(pixel: vec2<u32>) -> u32 {
    return (pixel.y - canvas.x_top) * canvas.x_size.x + pixel.x;
}

// A place in a convolution's input, which is x enlarged UPSAMPLE times. In the padding, row is still safe to read.
struct WindowTap {
    row: u32,
    inside: bool,
}

// A place before the edge has wrapped around, and so is past the other one.
fn window_tap(place: vec2<u32>) -> WindowTap {
    let inside = all(place < canvas.x_size * UPSAMPLE);
    return WindowTap(select(0u, canvas_source(place / UPSAMPLE), inside), inside);
}

// A convolution's input, from x: normed if NORMED, then activated, and zero in the padding.
fn window_value(tap: WindowTap, x: vec4<f32>, scale: vec4<f32>, shift: vec4<f32>) -> vec4<f32> {
    return select(vec4(0.0), activation4(ACTIVATION, select(x, fma(x, scale, shift), NORMED)), tap.inside);
}
