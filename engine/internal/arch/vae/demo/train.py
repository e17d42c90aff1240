"""Trains the demo VAE, a small AutoencoderKL, and prints its PSNR on photographs that it has not seen.

    python train.py OUT_FOLDER [--seconds 105]

It needs torch, diffusers, scikit-image and matplotlib, and takes the stated time on a CUDA GPU.
README.md credits the photographs.
"""

import argparse
import time
from collections.abc import Callable, Iterable

import numpy as np
import torch
from diffusers import AutoencoderKL
from matplotlib import cbook
from PIL import Image
from skimage import data
from torch.nn import functional

CROP = 80
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
PHOTOGRAPHS = ["coffee", "chelsea", "rocket", "immunohistochemistry", "retina", "hubble_deep_field"]
GREY_PHOTOGRAPHS = ["camera", "coins", "brick", "grass", "gravel", "text"]


def planes(pixels: np.ndarray) -> torch.Tensor:
    """Turns bytes [H, W] or [H, W, 3] into [1, 3, H, W], from -1 to 1."""
    x = torch.from_numpy(np.atleast_3d(pixels).copy()).to(DEVICE).permute(2, 0, 1) / 127.5 - 1
    return x.expand(3, -1, -1)[None]


def uniform(low: float, high: float, *shape: int) -> torch.Tensor:
    return torch.rand(shape, device=DEVICE) * (high - low) + low


def photograph_crops(count: int) -> torch.Tensor:
    """Crops at five sizes. Colour photographs count three times, and the first three of them twice that."""
    names = PHOTOGRAPHS[:3] * 3 + PHOTOGRAPHS * 3 + GREY_PHOTOGRAPHS
    pictures = {name: planes(getattr(data, name)()) for name in set(names)}
    crops = []
    for name in names:
        for shrink in (1.0, 0.8, 0.62, 0.48, 0.33):
            size = [max(CROP, round(side * shrink)) for side in pictures[name].shape[2:]]
            x = functional.interpolate(pictures[name], size, mode="bicubic", antialias=True)[0]
            windows = x.unfold(1, CROP, 1).unfold(2, CROP, 1)
            top, left = (torch.randint(n, (max(1, count // len(names) // 5),)) for n in windows.shape[1:3])
            crops.append(windows[:, top, left].transpose(0, 1))
    return torch.cat(crops)


def collages(crops: torch.Tensor, count: int) -> torch.Tensor:
    """Lays ovals and bars over each other, from large to small, each tinted and filled with a photograph's texture."""
    axis = torch.arange(CROP, device=DEVICE, dtype=torch.float32)
    x = crops[torch.randint(len(crops), (count,))]
    layers, softness = uniform(2, 60, count, 1, 1, 1), uniform(0.8, 2.5, count, 1, 1, 1)
    saturation = uniform(0, 0.8, count, 1, 1, 1)
    for layer in range(60):
        across, down = axis - uniform(0, CROP, count, 1, 1, 1), axis[:, None] - uniform(0, CROP, count, 1, 1, 1)
        angle, radius = uniform(0, np.pi, count, 1, 1, 1), uniform(0.1, 1, count, 1, 1, 1) * 70 / (1 + layer) ** 0.5
        u = (across * angle.cos() + down * angle.sin()).abs()
        v = (down * angle.cos() - across * angle.sin()).abs()
        narrow = radius * uniform(0.05, 1, count, 1, 1, 1) + 0.4
        reach = torch.hypot(u / radius, v / narrow).clamp_min(1e-6)
        oval = (1 - reach) * reach / torch.hypot(u / radius**2, v / narrow**2).clamp_min(1e-6)
        depth = oval if layer % 2 else torch.minimum(radius - u, narrow - v)
        cover = (depth / softness + 0.5).clamp(0, 1) * (layer < layers)
        texture = crops[torch.randint(len(crops), (count,))]
        texture = (texture - texture.mean((2, 3), keepdim=True)) * uniform(0, 1, count, 1, 1, 1)
        tint = uniform(-0.9, 0.9, count, 1, 1, 1) + saturation * uniform(-1, 1, count, 3, 1, 1)
        x = torch.lerp(x, (tint + texture).clamp(-1, 1), cover)
    return x


def augment(x: torch.Tensor) -> torch.Tensor:
    """Mirrors, recolours and splices a batch. It never waits for the host, so it can be a part of a CUDA graph."""
    count = len(x)

    def sometimes(changed: torch.Tensor, same: torch.Tensor, share: float) -> torch.Tensor:
        return torch.where(uniform(0, 1, count, 1, 1, 1) < share, changed, same)

    x = sometimes(x.flip(3), x, 0.5)
    x = sometimes(x.flip(2), x, 0.5)
    x = sometimes(x.transpose(2, 3), x, 0.5)
    x = sometimes(x.flip(1), x, 0.3)
    x = sometimes(x.roll(1, 1), x, 0.15)
    x = sometimes(-x, x, 0.15)
    mean = x.mean((1, 2, 3), keepdim=True)
    x = mean + (x - mean) * uniform(0.7, 1.7, count, 1, 1, 1)
    x = (x + uniform(-0.25, 0.25, count, 1, 1, 1) + uniform(-0.1, 0.1, count, 3, 1, 1)).clamp(-1, 1)
    for axis in (2, 3):  # a whole picture has unlike parts, which its group norms see together
        x = sometimes(torch.cat([x.chunk(2, axis)[0], x.roll(axis, 0).chunk(2, axis)[1]], axis), x, 0.25)
    return x.contiguous()


class Muon:
    """Momentum, made orthogonal by Newton-Schulz steps (Jordan et al. 2024). Weights of one shape are done together."""

    def __init__(self, weights: Iterable[torch.Tensor], rate: torch.Tensor) -> None:
        self.rate = rate
        self.groups: dict[torch.Size, list[torch.Tensor]] = {}
        for weight in weights:
            self.groups.setdefault(weight.shape, []).append(weight)
        self.momenta = [torch.zeros(len(g), s[0], s[1:].numel(), device=DEVICE) for s, g in self.groups.items()]

    @torch.no_grad()
    def step(self) -> None:
        for group, momentum in zip(self.groups.values(), self.momenta, strict=True):
            gradient = torch.stack([weight.grad.flatten(1) for weight in group if weight.grad is not None])
            x = gradient.lerp(momentum.lerp_(gradient, 0.05), 0.95)
            x = x / (x.norm(dim=(1, 2), keepdim=True) + 1e-12)
            for _ in range(5):
                square = x @ x.mT
                x = torch.baddbmm(x, torch.baddbmm(square, square, square, beta=-4.775, alpha=2.0315), x, beta=3.4445)
            for weight, update in zip(group, x * (self.rate * 0.2 * x.shape[2] ** 0.5), strict=True):
                weight.sub_(update.view_as(weight))


def replayable(step: Callable[[], None]) -> Callable[[], None]:
    """Records a step as a CUDA graph, since launching its small kernels one by one takes longer than running them."""
    stream = torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        for _ in range(3):
            step()
    torch.cuda.current_stream().wait_stream(stream)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        step()
    return graph.replay


def train(vae: AutoencoderKL, pool: torch.Tensor, batch: int, seconds: float, graph: bool) -> None:
    rate, error = torch.tensor(1e-5, device=DEVICE), torch.zeros((), device=DEVICE)
    inner = [p for p in vae.parameters() if p.ndim == 4 and min(p.shape[:2]) >= 32 and p.shape[2] == 3]
    outer = [p for p in vae.parameters() if all(p is not q for q in inner)]
    muon, adam = Muon(inner, rate), torch.optim.Adam(outer, rate, (0.9, 0.99), capturable=DEVICE == "cuda", fused=True)

    def step() -> None:
        vae.zero_grad()
        x = augment(pool[torch.randint(len(pool), (batch,), device=DEVICE)])
        posterior = vae.encode(x).latent_dist
        decoded = vae.decode(posterior.mean + posterior.std * torch.randn_like(posterior.mean)).sample
        errors = (decoded - x).square().mean((1, 2, 3))
        # The root keeps busy crops from drowning out smooth ones.
        (errors.add(1e-4).sqrt().mean() + 3e-4 * posterior.kl().mean() / posterior.mean[0].numel()).backward()
        torch.nn.utils.clip_grad_norm_(vae.parameters(), 1.0)
        muon.step()
        adam.step()
        error.lerp_(errors.mean().detach(), 0.02)

    run, start, steps = replayable(step) if graph else step, time.monotonic(), 0
    while (done := (time.monotonic() - start) / seconds) < 1:
        rate.fill_(2e-3 * min((steps + 1) / 150, 1, (1 - done) / 0.8))
        run()
        steps += 1
        if steps % 10 == 0 and (squares := error.item()) and steps % 1000 == 0:  # reading it holds the host back
            print(f"step {steps}: {10 * np.log10(4 / squares):.2f} dB", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out")
    parser.add_argument("--seconds", type=float, default=105)
    parser.add_argument("--crops", type=int, default=16000, help="of photographs, and as many collages")
    parser.add_argument("--batch", type=int, default=16)
    parser.add_argument("--no-graph", action="store_true")
    arguments = parser.parse_args()
    torch.manual_seed(0)
    torch.backends.cudnn.benchmark = True
    torch.set_float32_matmul_precision("high")

    # No attention and few groups: both see a whole picture, and what they learn from crops carries over badly.
    vae = AutoencoderKL(
        down_block_types=("DownEncoderBlock2D",) * 3,
        up_block_types=("UpDecoderBlock2D",) * 3,
        block_out_channels=(32, 64, 80),
        latent_channels=8,
        norm_num_groups=8,
        mid_block_add_attention=False,
        sample_size=256,
    ).to(DEVICE)
    crops = photograph_crops(arguments.crops)
    pool = torch.cat([crops, collages(crops, arguments.crops)])
    train(vae, pool, arguments.batch, arguments.seconds, DEVICE == "cuda" and not arguments.no_graph)

    with torch.no_grad():
        deviation = vae.encode(pool[:: max(1, len(pool) // 256)]).latent_dist.mean.std().item()
        vae.register_to_config(scaling_factor=round(1 / deviation, 4))
        vae.half().save_pretrained(arguments.out)
        vae.float()  # what is measured is what was saved
        hopper = np.asarray(Image.open(cbook.get_sample_data("grace_hopper.jpg")))
        for name, pixels in {"astronaut": data.astronaut(), "grace_hopper": hopper}.items():
            x = planes(pixels)
            squares = (vae(x).sample.clamp(-1, 1) - x).square().mean().item()
            print(f"{name}, never trained on: {10 * np.log10(4 / squares):.2f} dB")


if __name__ == "__main__":
    main()
