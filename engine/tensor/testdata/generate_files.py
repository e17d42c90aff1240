"""Writes files as PyTorch, NumPy and safetensors save them, and in expected.json what PyTorch says they hold."""

import argparse
import json
import os
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import save_file

HERE = Path(__file__).parent / "files"


class Command:
    """Unpickling one would run a program."""

    def __reduce__(self) -> tuple[Any, ...]:
        return os.system, ("touch ran",)


def main() -> None:
    HERE.mkdir(exist_ok=True)
    base = torch.arange(24.0).reshape(2, 3, 4) - 5
    kinds = ["float16", "bfloat16", "float32", "float64", "int8", "int16", "int32", "int64", "uint8", "bool"]
    plain = {kind: base.to(getattr(torch, kind)).clone() for kind in kinds}
    plain |= {"scalar": torch.tensor(2.5), "empty": torch.zeros(0, 3, dtype=torch.int64)}
    unsigned = {kind: base.abs().to(getattr(torch, kind)) for kind in ["uint16", "uint32", "uint64"]}
    noted = base.clone()
    vars(noted)["note"] = "an attribute"
    views = {
        "permuted": base.permute(2, 0, 1),
        "row": base[1, 2],
        "stepped": plain["float16"][:, 1:, ::2],
        "expanded": torch.arange(3).expand(2, -1),
        "parameter": torch.nn.Parameter(base),
        "noted": noted,
    }
    torch.save(plain | views | unsigned, HERE / "zip.pt")
    torch.save(plain | views, HERE / "protocol5.pt", pickle_protocol=5)
    torch.save(plain | views, HERE / "legacy.bin", _use_new_zipfile_serialization=False)
    with (
        zipfile.ZipFile(HERE / "zip.pt") as source,
        zipfile.ZipFile(HERE / "repacked.pt", "w", zipfile.ZIP_DEFLATED) as target,
    ):
        for name in source.namelist():
            target.writestr(name, source.read(name))
    save_file(plain | unsigned, HERE / "kinds.sft")
    arrays: dict[str, Any] = {name: x.numpy() for name, x in plain.items() if name != "bfloat16"}
    np.savez(HERE / "stored.npz", **arrays)
    np.savez_compressed(HERE / "compressed.npz", **arrays)
    everything = plain | views | unsigned
    expected = {name: {"shape": x.shape, "values": x.double().flatten().tolist()} for name, x in everything.items()}
    (HERE / "expected.json").write_text(json.dumps(expected) + "\n")

    torch.save(base, HERE / "one.pt")
    np.savez(HERE / "one.npz", base.numpy())
    save_file({"latent_tensor": base, "latent_format_version_0": torch.tensor([])}, HERE / "one.latent")
    layer = torch.nn.Linear(2, 1)
    training = {"state_dict": layer.state_dict(), "moments": [{(0, 1): base}], "loss": np.float64(0.5)}
    torch.save(training | {"args": argparse.Namespace(rate=0.1), "device": torch.device("cpu")}, HERE / "training.ckpt")

    large = torch.tensor([2**24, 2**24 + 1, -(2**24) - 1, 2**40, 2**63 - 1])
    torch.save(large, HERE / "large.pt")
    save_file({"ids": large}, HERE / "large.safetensors")
    np.save(HERE / "large.npy", large.numpy())
    np.savez(HERE / "large.npz", ids=large.numpy())

    torch.save({"x": base, "y": Command()}, HERE / "command.pt")
    torch.save(layer, HERE / "module.pt")
    torch.save(base.to_sparse(), HERE / "sparse.pt")
    torch.save(base.to(torch.complex64), HERE / "complex.pt")
    torch.save(base.to(torch.complex64).conj().imag, HERE / "negated.pt")
    torch.save(torch.zeros(1).expand(1 << 20, 1 << 20), HERE / "vast.pt")
    np.savez(HERE / "objects.npz", x=np.array([{}]))
    np.savez(HERE / "labelled.npz", names=np.array(["a", "b"]), x=base.numpy(), settings=np.array([{}]))

    grid = base.numpy()
    layouts = {"plain": grid, "fortran": np.asfortranarray(grid), "big": grid.astype(">i2"), "empty": np.zeros(0)}
    mixed = layouts | {"tensor": base, "rng": ("MT19937", np.array([200, 70000], np.uint32))}
    torch.save(mixed, HERE / "numpy.pt")
    torch.save(mixed, HERE / "numpy5.pt", pickle_protocol=5)
    torch.save(mixed, HERE / "numpy.bin", _use_new_zipfile_serialization=False)
    torch.save(np.array([base, None], dtype=object), HERE / "objects.pt")


if __name__ == "__main__":
    main()
