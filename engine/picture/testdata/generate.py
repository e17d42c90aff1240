"""Writes small picture files of every kind, and what Pillow makes of each: python generate.py"""

import struct
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, PngImagePlugin
from safetensors.numpy import save_file

HERE = Path(__file__).parent
ORIENTATION = 0x0112
XMP = '<x:xmpmeta><rdf:Description tiff:Orientation="6"/></x:xmpmeta>'


def turned(orientation: int) -> Image.Exif:
    exif = Image.Exif()
    exif[ORIENTATION] = orientation
    return exif


def other_formats(colour: Image.Image, clear: Image.Image) -> None:
    colour.save(HERE / "lossless.webp", lossless=True)
    colour.save(HERE / "lossy.webp", quality=90)
    clear.save(HERE / "lossless_alpha.webp", lossless=True)
    clear.save(HERE / "lossy_alpha.webp", quality=90)
    inset = Image.new("RGBA", (16, 13))
    inset.paste(clear, (4, 2))
    inset.save(HERE / "animated.webp", save_all=True, append_images=[inset.rotate(180)])
    colour.save(HERE / "colour.bmp")
    colour.quantize(8).save(HERE / "palette.bmp")
    colour.convert("1").save(HERE / "bits.bmp")
    # Pillow writes neither of these. Each pixel's fourth byte is zero, and is not its opacity.
    pixels = colour.tobytes("raw", "BGRX")
    masks = struct.pack("<III", 0xFF0000, 0xFF00, 0xFF)
    for name, size, compression, rest in [("padded", 124, 0, bytes(84)), ("masks", 40, 3, masks)]:
        header = struct.pack("<IiiHHI20x", size, 10, -7, 1, 32, compression) + rest
        start = 14 + len(header)
        (HERE / f"{name}.bmp").write_bytes(b"BM" + struct.pack("<I4xI", start + len(pixels), start) + header + pixels)
    colour.save(HERE / "lzw.tiff", compression="tiff_lzw")
    clear.save(HERE / "alpha.tiff")
    for zero in (0, 1):
        colour.convert("1").save(HERE / f"fax_{zero}.tiff", compression="group4", tiffinfo={262: zero})
    colour.save(HERE / "planes.tif", tiffinfo={284: 2})


def other_orientations(colour: Image.Image) -> None:
    for orientation in (3, 5, 8):
        colour.save(HERE / f"turned_{orientation}.tiff", exif=turned(orientation))
    colour.save(HERE / "turned_6.webp", exif=turned(6), lossless=True)
    colour.save(HERE / "xmp.webp", xmp=XMP.encode(), lossless=True)
    colour.save(HERE / "xmp.tiff", tiffinfo={700: XMP.replace("6", "2").encode()})
    colour.save(HERE / "xmp.jpg", xmp=b"<tiff:Orientation>8</tiff:Orientation>", subsampling=0)
    colour.save(HERE / "exif_over_xmp.jpg", xmp=XMP.encode(), exif=turned(1), subsampling=0)
    jpeg = (HERE / "turned_6.jpg").read_bytes()
    (HERE / "filled.jpg").write_bytes(jpeg.replace(b"\xff\xe1", b"\xff\xff\xff\xe1", 1))
    for name, kind, value in [("long", 4, 6), ("rational", 5, 26)]:
        exif = b"Exif\0\0MM\0*" + struct.pack(">IHHHIIIII", 8, 1, ORIENTATION, kind, 1, value, 0, 12, 2)
        colour.save(HERE / f"{name}.jpg", exif=exif, subsampling=0)
    profile = turned(5).tobytes()
    for suffix, compressed in [("", False), ("_zipped", True)]:
        info = PngImagePlugin.PngInfo()
        info.add_itxt("XML:com.adobe.xmp", XMP, zip=compressed)
        colour.save(HERE / f"xmp{suffix}.png", pnginfo=info)
        info = PngImagePlugin.PngInfo()
        lines = profile.hex("\n", -18)
        info.add_text("Raw profile type exif", f"\nexif\n{len(profile):8}\n{lines}\n", zip=compressed)
        colour.save(HERE / f"raw_profile{suffix}.png", pnginfo=info)
    colour.save(HERE / "prefixed.webp", exif=b"Exif\0\0" + profile, lossless=True)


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
    other_formats(colour, clear)
    other_orientations(colour)

    levels: dict[str, np.ndarray] = {}
    for file in sorted(file for kind in ["png", "jpg", "webp", "bmp", "tiff"] for file in HERE.glob(f"*.{kind}")):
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
