// The gated delta rule over a whole batch in one launch. A row of x is q [KEY_HEADS, DK], k [KEY_HEADS, DK] and
// v [H, DV]; state is [H, DK, DV]. graph.DeltaRule gives the mathematics.
//
// The columns of a head's state never mix. A workgroup owns COLUMNS of them, and keeps them in registers while it walks
// the tokens; LANES invocations share a column. The output is worked out from the state before the update,
// as qᵀS + (q·k) × correction, so that one exchange a token serves all five sums.
//
// With SEVERAL there is a state for each of several sequences, and a row's pick says which. Each is walked by the
// workgroups of its first row.
//
//! op delta_rule
//! grid groups(DV, COLUMNS), H, select(1, T, SEVERAL)
//! tune COLUMNS 4 8 16 32
//! tune LANES 4 8 16 32

override H: u32;
override KEY_HEADS: u32;
override DK: u32;
override DV: u32;
override SEVERAL: bool = false;

override COLUMNS: u32 = 16;
override LANES: u32 = 8;

const SHARE: u32 = (DK + LANES - 1u) / LANES;

// Two of each, used in turn, so that one barrier a token is enough.
var<workgroup> products: array<array<vec2<f32>, (LANES * COLUMNS)>, 2>; // (qᵀS, kᵀS)
var<workgroup> lengths: array<array<vec3<f32>, LANES>, 2>;            // (q·q, k·k, q·k)

fn softplus(x: f32) -> f32 {
    let small = exp(-abs(x));
    return max(x, 0.0) + select(log(1.0 + small), small * (1.0 - small * (0.5 - small * (1.0 / 3.0 - small * 0.25))), small < 0.05);
}

fn place(t: u32) -> u32 {
    return select(0u, rows[t].pick, SEVERAL);
}

@compute @workgroup_size(LANES * COLUMNS)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) id: u32) {
    if group.z > 0u && place(group.z - 1u) == place(group.z) {
        return;
    }
    let head = group.y;
    let stored = (place(group.z) * H + head) * DK;
    let lane = id / COLUMNS;
    let owns = group.x * COLUMNS + id % COLUMNS < DV;
    let column = min(group.x * COLUMNS + id % COLUMNS, DV - 1u);
    let query = head / (H / KEY_HEADS) * DK + lane * SHARE;
    let rate = exp(log_rate_at(0u, head));

    var own: array<f32, SHARE>;
    var keys: array<f32, SHARE>;
    for (var i = 0u; i < SHARE; i++) {
        if DK % LANES == 0u || lane * SHARE + i < DK {
            own[i] = state_at(stored + lane * SHARE + i, column);
        }
    }
    for (var t = group.z; t < batch.count && place(t) == place(group.z); t++) {
        let fade = exp(-rate * softplus(decay_at(t, head) + step_bias_at(0u, head)));
        let strength = logistic(strength_at(t, head));
        let value = x_at(t, 2u * KEY_HEADS * DK + head * DV + column);
        let starts = rows[t].slot == rows[t].first;
        var product = vec2(0.0);
        var length = vec3(0.0);
        for (var i = 0u; i < SHARE; i++) {
            if DK % LANES == 0u || lane * SHARE + i < DK {
                let both = vec2(x_at(t, query + i), x_at(t, KEY_HEADS * DK + query + i));
                keys[i] = both.y;
                own[i] = select(own[i] * fade, 0.0, starts);
                product += both * own[i];
                length += both.xyx * both.xyy;
            }
        }
        if LANES > 1u {
            products[t % 2u][id] = product;
            if id % COLUMNS == 0u {
                lengths[t % 2u][lane] = length;
            }
            workgroupBarrier();
            product = vec2(0.0);
            length = vec3(0.0);
            for (var i = 0u; i < LANES; i++) {
                product += products[t % 2u][i * COLUMNS + id % COLUMNS];
                length += lengths[t % 2u][i];
            }
        }
        let scales = inverseSqrt(length.xy + 1e-6);
        let correction = strength * (value - product.y * scales.y) * scales.y;
        for (var i = 0u; i < SHARE; i++) {
            own[i] += keys[i] * correction;
        }
        if lane == 0u && owns {
            y_set(t * H + head, column, (product.x + length.z * correction) * scales.x * inverseSqrt(f32(DK)));
        }
    }
    for (var i = 0u; i < SHARE; i++) {
        if owns && lane * SHARE + i < DK {
            state_set(stored + lane * SHARE + i, column, own[i]);
        }
    }
}
