"""Times VAE decoding against diffusers on one GPU, with random weights at released shapes, and checks that both agree.

    go build -o bin/vae ./benchmarks/vae && python benchmarks/vae.py bin/vae

It needs torch and diffusers.
diffusers' times leave the picture on the GPU; the engine's include bringing it to the host.
"""

import argparse
import json
import statistics
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

import torch
from diffusers import AutoencoderDC, AutoencoderKL
from safetensors.torch import load_file, save_file

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
# For the path `exact`, and for the default one, which rounds its factors to f16 where there are tensor cores.
TOLERANCES = {"exact_error": 1e-3, "decode_error": 5e-3, "encode_error": 5e-3}


def stable_diffusion() -> Any:
    """The shape of stabilityai/sd-vae-ft-mse."""
    return AutoencoderKL(
        down_block_types=("DownEncoderBlock2D",) * 4,
        up_block_types=("UpDecoderBlock2D",) * 4,
        block_out_channels=(128, 256, 512, 512),
        layers_per_block=2,
    )


def sana() -> Any:
    """The shape of mit-han-lab/dc-ae-f32c32-sana-1.0-diffusers."""
    kinds = ("ResBlock",) * 3 + ("EfficientViTBlock",) * 3
    return AutoencoderDC(
        encoder_block_types=kinds,
        decoder_block_types=kinds,
        upsample_block_type="interpolate",
        downsample_block_type="Conv",
        scaling_factor=0.41407,
    )


MODELS = {"sd": (stable_diffusion, 8), "sana": (sana, 32)}


def allow_tf32(allowed: bool) -> None:
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = allowed


def write_case(vae: Any, scale: int, size: str, file: Path) -> None:
    """Writes what diffusers gives in strict f32, for a size such as 512x384."""
    width, height = map(int, size.split("x"))
    allow_tf32(False)
    latents = torch.randn(1, vae.config.latent_channels, height // scale, width // scale, device=DEVICE)
    picture = torch.rand(1, 3, height, width, device=DEVICE) * 2 - 1
    encoded = vae.encode(picture)[0]
    tensors = {
        "decoder.input": latents,
        "decoder.output": vae.decode(latents / vae.config.scaling_factor).sample,
        "encoder.input": picture,
        "encoder.output": (encoded if isinstance(encoded, torch.Tensor) else encoded.mean) * vae.config.scaling_factor,
    }
    save_file({name: x[0].contiguous() for name, x in tensors.items()}, file)


def milliseconds(vae: Any, latents: torch.Tensor) -> float:
    times = []
    for _ in range(6):
        start = time.perf_counter()
        vae.decode(latents).sample[0, 0, 0, 0].item()
        times.append(1e3 * (time.perf_counter() - start))
    return statistics.median(times[1:])


def time_diffusers(folder: Path, kind: Any, file: Path) -> list[float]:
    """Returns the times in strict f32, with tf32, and in f16."""
    vae, latents = kind.from_pretrained(folder).to(DEVICE), load_file(file, DEVICE)["decoder.input"][None]
    times = []
    for tf32, dtype in ((False, torch.float32), (True, torch.float32), (True, torch.float16)):
        allow_tf32(tf32)
        times.append(milliseconds(torch.nn.Module.to(vae, dtype), latents.to(dtype)))
    return times


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("engine", help="the program built from benchmarks/vae")
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--sizes", nargs="+", default=["512x512", "1024x1024", "608x352"])
    parser.add_argument("--profile", action="store_true", help="print the engine's time for each op")
    arguments = parser.parse_args()
    torch.manual_seed(0)
    print("| VAE | Size | dopplernb ms | GB | On exact | diffusers f32 | tf32 | f16 ", end="")
    print("| Error on exact | Decode error | Encode error |")
    print("|---" * 11 + "|")
    results = []
    for name in arguments.models:
        make, scale = MODELS[name]
        with tempfile.TemporaryDirectory() as temporary, torch.device(DEVICE):
            folder, vae = Path(temporary) / "vae", make().eval()
            vae.save_pretrained(folder)
            files = [Path(temporary) / f"{size}.safetensors" for size in arguments.sizes]
            for size, file in zip(arguments.sizes, files, strict=True):
                write_case(vae, scale, size, file)
            lines = subprocess.check_output([arguments.engine, folder, *files], text=True).splitlines()
            for file, ours in zip(files, map(json.loads, lines), strict=True):
                theirs = " | ".join(f"{ms:.1f}" for ms in time_diffusers(folder, type(vae), file))
                times = f"{ours['milliseconds']:.1f} | {ours['bytes'] / 1e9:.2f} | {ours['exact_milliseconds']:.1f}"
                errors = " | ".join(f"{ours[key]:.0e}" for key in TOLERANCES)
                print(f"| {name} | {file.stem} | {times} | {theirs} | {errors} |", flush=True)
                results.append(ours)
    print(f"\ndopplernb on {results[0]['device']}; torch {torch.__version__}")
    if arguments.profile:
        print("\n\n".join(ours["profile"] for ours in results))
    if not all(ours[key] <= tolerance for ours in results for key, tolerance in TOLERANCES.items()):
        raise SystemExit(f"an error is above its tolerance: {TOLERANCES}")


if __name__ == "__main__":
    main()
