// y = the softmax of the N logits x at the CHOSEN ids, over those alone if NORMALISE, times each expert's scale if SCALED.
//
// An invocation owns one chosen expert.
//
//! op route_weights
//! grid groups(CHOSEN, THREADS), T

override N: u32;
override CHOSEN: u32;
override NORMALISE: bool;
override SCALED: bool;

fn logit(t: u32, i: u32) -> f32 {
    if NORMALISE {
        return x_at(t, expert_index(ids_at(t, i), N));
    }
    return x_at(t, i);
}

override THREADS: u32 = 8;

@compute @workgroup_size(THREADS)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    if id.x >= CHOSEN {
        return;
    }
    var top = LOWEST;
    for (var i = 0u; i < select(N, CHOSEN, NORMALISE); i++) {
        top = max(top, logit(id.y, i));
    }
    var total = 0.0;
    for (var i = 0u; i < select(N, CHOSEN, NORMALISE); i++) {
        total += exp(logit(id.y, i) - top);
    }
    let expert = expert_index(ids_at(id.y, id.x), N);
    y_set(id.y, id.x, exp(x_at(id.y, expert) - top) / total * select(1.0, scale_at(0u, expert), SCALED));
}
