// y = activation(bias + a causal convolution of each of the N channels of x along the tokens, with TAPS weights).
// state holds the TAPS - 1 rows before the batch, oldest first. With SEVERAL it holds them for each of several
// sequences, and a row's pick says which.
//
// In main an invocation owns one channel of one token. Moving the state on must wait for all of them, so advance does
// it in a second launch; a single token needs none.
//
//! op convolve
//! grid main: groups(N, THREADS), T
//! grid advance: groups(N, THREADS), select(min(T - 1, 1), T, SEVERAL)

override N: u32;
override TAPS: u32;
override ACTIVATION: u32;
override SEVERAL: bool = false;

override THREADS: u32 = 128;

// Where a row's state starts.
fn place(t: u32) -> u32 {
    return select(0u, rows[t].pick * (TAPS - 1u), SEVERAL);
}

// The channel's value that many rows before row t: zero before the start of its sequence.
fn earlier(t: u32, back: u32, n: u32) -> f32 {
    if rows[t].slot - rows[t].first < back {
        return 0.0;
    }
    var within = min(t, back); // how far back the batch has the sequence
    while SEVERAL && place(t - within) != place(t) {
        within--;
    }
    if within == back {
        return x_at(t - back, n);
    }
    return state_at(place(t) + TAPS - 1u + within - back, n);
}

fn move_state(last: u32, n: u32) {
    for (var i = 0u; i < TAPS - 1u; i++) {
        state_set(place(last) + i, n, earlier(last, TAPS - 2u - i, n));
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
    if !SEVERAL && batch.count == 1u {
        move_state(0u, id.x);
    }
}

@compute @workgroup_size(THREADS)
fn advance(@builtin(global_invocation_id) id: vec3<u32>) {
    let t = select(batch.count - 1u, id.y, SEVERAL);
    if id.x < N && (t + 1u == batch.count || place(t + 1u) != place(t)) {
        move_state(t, id.x);
    }
}
