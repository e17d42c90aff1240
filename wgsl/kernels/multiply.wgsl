// The products of derivatives and of training, in f32: y [M, N] = a b, with the sum over a depth.
// a is x, whose rows are the batch's RUNS runs for each token, and b is w [K, N], or with TRANSPOSED wᵀ.
// With OUTER, a is xᵀ [M, runs], and w has a row for each of those runs too.
// A w that is too large to bind comes in parts, each of ENTRIES rows from FIRST, and y is their sum.
//
// A workgroup owns 64 × 64 of y, and an invocation 8 × 8. Both factors pass through workgroup memory 16 deep.
//
//! op multiply
//! grid groups(N, 64), groups(select(T * RUNS, M, OUTER), 64)

override M: u32;
override N: u32;
override RUNS: u32;
override FIRST: u32;
override ENTRIES: u32;
override TRANSPOSED: bool;
override OUTER: bool;

var<workgroup> slabs: array<array<array<f32, 64>, 16>, 2>; // [factor][depth][row of a, or column of b]

// The invocation's share of eight depths of a factor: one line of all of them, or eight lines of one.
fn publish(factor: u32, depth: u32, id: u32, along: bool, values: mat2x4<f32>) {
    var eight = values;
    for (var i = 0u; i < 8u; i++) {
        slabs[factor][depth + select(id / 8u, i, along)][select(id % 8u * 8u + i, id, along)] = eight[i / 4u][i % 4u];
    }
}

fn four(factor: u32, depth: u32, at: u32) -> vec4<f32> {
    return vec4(slabs[factor][depth][at], slabs[factor][depth][at + 1u], slabs[factor][depth][at + 2u], slabs[factor][depth][at + 3u]);
}

@compute @workgroup_size(64)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) id: u32) {
    let height = select(batch.count * RUNS, M, OUTER);
    let deep = select(ENTRIES, batch.count * RUNS, OUTER);
    let top = group.y * 64u;
    let left = group.x * 64u;
    let row = id / 8u * 8u;
    let column = id % 8u * 8u;

    var sums: array<mat2x4<f32>, 8>;
    for (var start = 0u; start < deep; start += 16u) {
        for (var half = 0u; half < 2u; half++) {
            let d = start + half * 8u;
            var a = mat2x4<f32>();
            var b = mat2x4<f32>();
            if OUTER && d + id / 8u < deep && top + column < height {
                a = x_at8(d + id / 8u, top + column);
            } else if !OUTER && d < deep && top + id < height {
                a = x_at8(top + id, FIRST + d);
            }
            if TRANSPOSED && d < deep && left + id < N {
                b = w_at8(left + id, d);
            } else if !TRANSPOSED && d + id / 8u < deep && left + column < N {
                b = w_at8(d + id / 8u, left + column);
            }
            publish(0u, half * 8u, id, !OUTER, a);
            publish(1u, half * 8u, id, TRANSPOSED, b);
        }
        workgroupBarrier();
        for (var d = 0u; d < 16u; d++) {
            var a = mat2x4(four(0u, d, row), four(0u, d, row + 4u));
            let b = mat2x4(four(1u, d, column), four(1u, d, column + 4u));
            for (var i = 0u; i < 8u; i++) {
                sums[i] += b * a[i / 4u][i % 4u];
            }
        }
        workgroupBarrier();
    }

    for (var i = 0u; i < 8u; i++) {
        if top + row + i < height && left + column < N {
            if FIRST > 0u {
                sums[i] += y_at8(top + row + i, left + column);
            }
            y_set8(top + row + i, left + column, sums[i]);
        }
    }
}
