// y = activation(bias + a causal convolution of each of the N channels of x along the tokens, with TAPS weights).
// state holds the TAPS - 1 rows before the batch, oldest first.
//
// In main an invocation owns one channel of one token. Moving the state on must wait for all of them, so advance does
// it in a second launch; a single token needs none.
//
//! op convolve
//! grid main: groups(N, THREADS), T
//! grid advance: groups(N, THREADS), min(T - 1, 1)

override N: u32;
override TAPS: u32;
override ACTIVATION: u32;

override THREADS: u32 = 128;

// The channel's value that many rows before row t: zero before the start of its sequence.
fn earlier(t: u32, back: u32, n: u32) -> f32 {
    if rows[t].slot - rows[t].first < back {
        return 0.0;
    }
    if back <= t {
        return x_at(t - back, n);
    }
    return state_at(TAPS - 1u + t - back, n);
}

fn move_state(n: u32) {
    for (var i = 0u; i < TAPS - 1u; i++) {
        state_set(i, n, earlier(batch.count - 1u, TAPS - 2u - i, n));
    }
}

@compute @workgroup_size(THREADS)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    if id.x >= N {
        return;
    }
    var sum = bias_at(0u, id.x);
    for (var tap = 0u; tap < TAPS; tap++) {
        sum += w_at(id.x, tap) * earlier(id.y, TAPS - 1u - tap, id.x);
    }
    y_set(id.y, id.x, activation(ACTIVATION, sum));
    if batch.count == 1u {
        move_state(id.x);
    }
}

@compute @workgroup_size(THREADS)
fn advance(@builtin(global_invocation_id) id: vec3<u32>) {
    if id.x < N {
        move_state(id.x);
    }
}
