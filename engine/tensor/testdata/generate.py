"""Writes what NumPy computes for the tensor tests, and .npy files in the forms that people save. Needs safetensors."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import save_file

HERE = Path(__file__).parent
Array = NDArray[np.float64]


def log_softmax(x: Array, axis: int) -> Array:
    return np.asarray(x - np.logaddexp.reduce(x, axis=axis, keepdims=True))


def operations() -> None:
    random = np.random.default_rng(0)
    shapes = {"a": (3, 4, 5), "b": (4, 1), "c": (2, 1, 5, 3), "v": (5,), "wide": (2, 101)}
    inputs = {name: random.standard_normal(shape).astype(np.float32) for name, shape in shapes.items()}
    a, b, c, v, wide = (x.astype(np.float64) for x in inputs.values())
    put, put_number, spliced = a.copy(), a.copy(), a.copy()
    put[:, -2], put_number[..., 1], spliced[:, -3:-1] = v, 7, a[:, :2]
    results = {
        "add": a + b,
        "sub": b - v,
        "mul": a * 2.5,
        "div": v / a,
        "abs log": np.log(np.abs(a)),
        "exp pow": np.exp(a) ** 0.5,
        "clamp": a.clip(-0.5, 1),
        "map": np.tanh(a),
        "transpose": a.swapaxes(0, -1),
        "reshape": a.reshape(2, -1, 3),
        "unsqueeze": np.expand_dims(a, -2),
        "select": a[:, -1],
        "take": a.take([4, -5, 4], axis=-1),
        "slice": a[:, 1:-1],
        "put": put,
        "put number": put_number,
        "splice": spliced,
        "concat": np.concatenate([a, a[:, :1]], axis=1),
        "stack": np.stack([v, -v]),
        "matmul": a @ c,
        "matmul row": v @ c,
        "matmul column": a @ v,
        "dot": v @ v,
        "sum": a.sum(),
        "sum outer": a.sum((0, 2)),
        "mean": a.mean(1),
        "std": a.std(0),
        "norm": np.linalg.norm(a, axis=-1),
        "max": a.max(1),
        "min": a.min((-1, -2)),
        "softmax": np.exp(log_softmax(a, 1)),
        "log softmax": log_softmax(a * 1024, -1),
        "top values": -np.sort(-wide)[:, :7],
        "top indices": np.argsort(-wide)[:, :7],
        "argmax": a.argmax(-1),
    }
    arrays = {name: np.array(x, np.float32, order="C") for name, x in (inputs | results).items()}
    save_file(arrays, str(HERE / "numpy.safetensors"))


def files() -> None:
    folder = HERE / "npy"
    folder.mkdir(exist_ok=True)
    signed = np.arange(24).reshape(2, 3, 4) - 5
    for kind in ["<f2", "<f4", "<f8", ">f2", ">f4", ">f8", "i1", "<i2", "<i4", ">i4", "<i8"]:
        np.save(folder / f"signed-{kind.replace('<', '').replace('>', 'big-')}.npy", signed.astype(kind))
    np.save(folder / "signed-fortran.npy", np.asfortranarray(signed, np.float32))
    for version in (2, 3):
        with (folder / f"signed-version{version}.npy").open("wb") as file:
            np.lib.format.write_array(file, signed.astype(np.float32), version=(version, 0))
    np.save(folder / "unsigned.npy", np.array([0, 200, 255], np.uint8))
    np.save(folder / "boolean.npy", np.array([True, False]))
    np.save(folder / "scalar.npy", np.float64(1.5))
    np.save(folder / "empty.npy", np.zeros((0, 3), np.float32))
    np.save(folder / "complex.npy", np.zeros(2, np.complex64))
    np.save(folder / "record.npy", np.zeros(2, [("a", "f4")]))


if __name__ == "__main__":
    operations()
    files()
