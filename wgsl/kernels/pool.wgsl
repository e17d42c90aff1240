// y = a summary of each row's sequence up to that row, in one or more modes side by side, each as wide as x.
// MODES has three bits for each, the first lowest. Rows at which skipped is not zero do not count.
// state holds each value so far, and under it the weight of the rows that it counts.
//
// An invocation owns one value, and takes the rows in turn.
//
//! op pool
//! grid groups(N, THREADS)

override N: u32;
override W: u32;
override MODES: u32;

override THREADS: u32 = 64;

// As in graph.PoolMode. Those above MAX are sums.
const LAST = 1u;
const MAX = 2u;
const ROOT_MEAN = 4u;
const RISING_MEAN = 5u;

@compute @workgroup_size(THREADS)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    if id.x >= N {
        return;
    }
    let mode = (MODES >> (id.x / W * 3u)) & 7u;
    var value = state_at(0u, id.x);
    var total = state_at(1u, id.x);
    for (var t = 0u; t < batch.count; t++) {
        let index = rows[t].slot - rows[t].first;
        if index == 0u {
            value = 0.0;
            total = 0.0;
        }
        if skipped_at(t, 0u) == 0.0 {
            let x = x_at(t, id.x % W);
            let weight = select(1.0, f32(index + 1u), mode == RISING_MEAN);
            if mode > MAX {
                value += weight * x;
            } else if total == 0.0 || mode == LAST {
                value = x;
            } else if mode == MAX {
                // max may drop a NaN, which has to show.
                value = select(max(value, x), value + x, is_nan(value) || is_nan(x));
            }
            total += weight;
        }
        let divisor = select(total, sqrt(total), mode == ROOT_MEAN);
        y_set(t, id.x, select(value, value / max(divisor, 1.0), mode > MAX));
    }
    state_set(0u, id.x, value);
    state_set(1u, id.x, total);
}

fn is_nan(x: f32) -> bool {
    return (bitcast<u32>(x) & 0x7fffffffu) > 0x7f800000u;
}
