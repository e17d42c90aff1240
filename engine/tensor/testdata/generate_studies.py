"""Writes what NumPy computes for study_test.go and large_test.go. Needs safetensors."""

import math
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import save_file

HERE = Path(__file__).parent
Array = NDArray[np.float64]
Arrays = dict[str, Array]

# Each formula, with the shapes of its operands.
EINSUMS: dict[str, list[tuple[int, ...]]] = {
    "thd,hdw->thw": [(3, 2, 5), (2, 5, 4)],
    "qhd, khd -> hqk": [(3, 2, 5), (4, 2, 5)],
    "td,td->t": [(3, 5), (3, 5)],
    "i,j->ji": [(3,), (4,)],
    "ij,ij->ij": [(3, 2), (3, 2)],
    "abc,cd->d": [(2, 3, 4), (4, 2)],
    "ab,cd,bc->ad": [(2, 3), (4, 5), (3, 4)],
    "ai,bi,ci->cab": [(2, 3), (4, 3), (2, 3)],
    "ii": [(4, 4)],
    "iji->ji": [(3, 2, 3)],
    "ba": [(2, 3)],
    "cb,bA": [(2, 3), (3, 4)],
    ",i->i": [(), (3,)],
    "...ij,...jk->...ik": [(2, 1, 3, 4), (5, 4, 2)],
    "i...j,j": [(2, 3, 4), (4,)],
    "ij,jk->ik": [(2, 0), (0, 3)],
    "hij,hjk->hki": [(1, 2, 1), (1, 1, 3)],
}


def pattern(*shape: int) -> Array:
    """Values that the tests make too, and float32 holds exactly, so that large inputs need not be stored."""
    i = np.arange(math.prod(shape))
    return np.asarray(((i * i * 31 + i * 17) % 2039 - 1019) / 256).reshape(shape)


def digest(x: Array) -> Array:
    """A few weighted sums, which any wrong or misplaced value changes."""
    i = np.arange(x.size)
    return np.bincount(i % 13, x.ravel() * (1 + i % 251)) / x.size


def log_softmax(x: Array, axis: int) -> Array:
    return np.asarray(x - np.logaddexp.reduce(x, axis=axis, keepdims=True))


def signs(rows: Array) -> Array:
    return np.asarray(np.sign(rows[np.arange(len(rows)), np.abs(rows).argmax(1)]))


def values() -> Arrays:
    x = pattern(3, 4, 5) * 3
    odd = np.resize([2, np.nan, -0.0, 0, -np.inf, 2, np.inf, -1, 1, np.nan, 0], (3, 9))
    bar = np.array([[2], [0], [np.nan]])
    indices = np.arange(30).reshape(3, 2, 5) * 3 % 7 - 4
    return {
        "odd": odd,
        "bar": bar,
        "indices": indices.astype(np.float64),
        "sqrt": np.sqrt(np.abs(x)),
        "square": x**2,
        "relu": np.maximum(odd, 0),
        "gelu": x * np.vectorize(math.erfc)(-x / math.sqrt(2)) / 2,
        "silu": x / (1 + np.exp(-x)),
        "sigmoid": 1 / (1 + np.exp(-x)),
        "sigmoid odd": 1 / (1 + np.exp(-odd)),
        "tanh": np.tanh(x),
        "less": 1.0 * (odd < bar),
        "less equal": 1.0 * (odd <= bar),
        "greater": 1.0 * (odd > bar),
        "greater equal": 1.0 * (odd >= 1),
        "equal": 1.0 * (odd == bar),
        "not equal": 1.0 * (odd != odd),
        "where": np.where(odd, bar, -7),
        "where stretched": np.where(bar, 5, odd),
        "sort": np.sort(odd, -1),
        "sort middle": np.sort(x, 1),
        "argsort": 1.0 * np.argsort(odd, -1, kind="stable"),
        "argsort middle": 1.0 * np.argsort(x, 1, kind="stable"),
        "gather": np.take_along_axis(x, indices, 1),
        "diagonal": x.diagonal(0, -2, -1),
        "diagonal above": x.diagonal(2, -2, -1),
        "diagonal below": x.diagonal(-3, -2, -1),
    }


def decompositions() -> Arrays:
    tall, wide, targets = pattern(40, 6), pattern(4, 7), pattern(40, 2)
    results: Arrays = {}
    for name, x in {"tall": tall, "wide": wide}.items():
        u, s, vt = np.linalg.svd(x, full_matrices=False)
        results |= {f"{name} u": u * signs(vt), f"{name} s": s, f"{name} vt": vt * signs(vt)[:, None]}
        centred = x - x.mean(0)
        _, s, vt = np.linalg.svd(centred, full_matrices=False)
        components = (vt * signs(vt)[:, None])[:2]
        results |= {
            f"{name} scores": centred @ components.T,
            f"{name} components": components,
            f"{name} explained": (s**2 / (s**2).sum())[:2],
        }
    # Each row sums to zero, as after a layer norm. In float32 it does so only nearly.
    dependent = tall - tall.mean(1, keepdims=True)
    return results | {
        "tall fit": np.linalg.lstsq(tall, targets)[0],
        "wide fit": np.linalg.lstsq(wide, pattern(4))[0],
        "dependent fit": np.linalg.lstsq(dependent, targets, rcond=1e-10)[0],
        "lopsided fit": np.linalg.lstsq(pattern(3000, 3) * [4096, 1, 0.25], pattern(3000))[0],
        "zero fit": np.linalg.lstsq(0 * wide, pattern(4))[0],
    }


def large() -> Arrays:
    x, long = pattern(3, 331, 173), pattern(2, 140003)
    results = {
        "matmul": pattern(521, 70) @ pattern(70, 139),
        "matmul deep": pattern(7, 2100) @ pattern(2100, 67),
        "matmul batched": pattern(2, 1, 13, 64) @ pattern(3, 64, 75),
        "matmul one right": x @ pattern(1, 173, 9),
        "matmul column": x @ pattern(173),
        "sub": pattern(331, 1) - x,
        "div": x / (np.abs(pattern(173)) + 1),
        "where": np.where(x > 0, pattern(173), pattern(3, 1, 1)),
        "exp": np.exp(x),
        "transpose": x.swapaxes(1, 2),
        "transpose ends": x.swapaxes(0, 2),
        "transpose rows": x.swapaxes(0, 1),
        "take": x.take([330, 0, -2] * 40, 1),
        "slice": x[..., 5:-9],
        "sum": x.sum(1),
        "std": x.std((0, 2)),
        "long mean": long.mean(1),
        "long std": long.std(1),
        "long max": (long + np.arange(140003) / 1024).max(1),
        "long min": (long - np.arange(140003) / 1024).min(1),
        "softmax": np.exp(log_softmax(x, 1)),
        "log softmax": log_softmax(x, -1),
        "sort": np.sort(x, 1),
        "argsort": 1.0 * np.argsort(x, 1, kind="stable"),
        "top": 1.0 * np.argsort(-x, kind="stable")[..., :5],
    }
    shapes = {f"{name} shape": np.array(y.shape, np.float64) for name, y in results.items()}
    return shapes | {name: digest(y) for name, y in results.items()}


def einsums() -> Arrays:
    results = {}
    for formula, shapes in EINSUMS.items():
        operands = [pattern(*shape) + i for i, shape in enumerate(shapes)]
        results[f"{formula}|result"] = np.einsum(formula, *operands)
        results |= {f"{formula}|{i}": x for i, x in enumerate(operands)}
    return results


if __name__ == "__main__":
    (HERE / "studies").mkdir(exist_ok=True)
    for group in (values, decompositions, large, einsums):
        arrays = {name: np.array(x, np.float32, order="C") for name, x in group().items()}
        save_file(arrays, str(HERE / "studies" / f"{group.__name__}.safetensors"))
