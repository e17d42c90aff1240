// How kernels report to the host.

struct Status {
    fault: atomic<u32>, // the largest report so far; zero for none
    loop_cut: atomic<u32>,
    tokens: array<u32, 62>, // sampled tokens, by slot
}

@group(0) @binding(auto) var<storage, read_write> status: Status;

// The running step's number, counted down from the top so that the first step to report wins.
@group(0) @binding(auto) var<uniform> step_mark: u32;

// Reports a value that f16 cannot hold. The test is on bits, because a driver may assume that NaN never occurs.
fn check_half(value: vec2<f32>, tensor: u32) {
    if any((bitcast<vec2<u32>>(value) & vec2(0x7fffffffu)) > vec2(0x477fe000u)) {
        atomicMax(&status.fault, step_mark - tensor);
    }
}

// lavapipe gives an invocation 65,535 loop iterations, and then silently ends every loop after one turn.
// Run after a kernel, this reports that it happened.
fn check_loops() {
    var turns = 0u;
    var mixed = 1u;
    loop {
        turns++;
        mixed = mixed * 3u + turns;
        if mixed > batch.two * 200u {
            break;
        }
    }
    if turns != 5u {
        atomicMax(&status.loop_cut, step_mark);
    }
}
