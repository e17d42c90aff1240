"""Writes small picture files of every kind, and what Pillow makes of each: python generate.py"""

from pathlib import Path

import numpy as np
from PIL import Image, ImageOps
from safetensors.numpy import save_file

HERE = Path(__file__).parent
ORIENTATION = 0x0112


def main() -> None:
    random = np.random.default_rng(0)
    colour = Image.fromarray(random.integers(40, 216, (7, 10, 3), dtype=np.uint8))
    clear = colour.copy()
    clear.putalpha(colour.getchannel("G"))
    deep = random.integers(0, 1 << 16, (7, 10), dtype=np.uint16)

    colour.convert("L").save(HERE / "grey.png")
    colour.quantize(8).save(HERE / "palette.png", transparency=3)
    clear.save(HERE / "alpha.png")
    clear.convert("LA").save(HERE / "grey_alpha.png")
    Image.fromarray(deep).save(HERE / "deep.png")
    colour.convert("L").save(HERE / "grey.jpg")
    colour.convert("CMYK").save(HERE / "cmyk.jpg")
    colour.save(HERE / "chroma_420.jpg", quality=95, subsampling="4:2:0")
    colour.save(HERE / "chroma_422_progressive.jpg", quality=95, subsampling="4:2:2", progressive=True)
    for orientation in range(2, 9):
        exif = Image.Exif()
        exif.endian = "<>"[orientation % 2]
        exif[ORIENTATION] = orientation
        colour.save(HERE / f"turned_{orientation}.{'png' if orientation == 7 else 'jpg'}", exif=exif, subsampling=0)

    levels: dict[str, np.ndarray] = {}
    for file in sorted([*HERE.glob("*.png"), *HERE.glob("*.jpg")]):
        upright = ImageOps.exif_transpose(Image.open(file)).convert("RGBA")
        levels[file.name] = np.asarray(Image.alpha_composite(Image.new("RGBA", upright.size, "white"), upright))[
            ..., :3
        ]
    levels["deep.png"] = np.dstack([deep / 257] * 3)  # Pillow's conversion clips 16 bits, and does not scale them
    grey = Image.open(HERE / "grey.png").convert("F")
    levels["resized"] = np.dstack([np.asarray(grey.resize((4, 11), Image.Resampling.BILINEAR))] * 3)
    planes = {name: np.ascontiguousarray(x.transpose(2, 0, 1), np.float32) for name, x in levels.items()}
    save_file(planes, HERE / "expected.safetensors")


if __name__ == "__main__":
    main()
