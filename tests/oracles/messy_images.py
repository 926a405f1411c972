"""Writes one image of each awkward kind, with the pixels that Pillow decodes from it.

tests/data/fixtures/images is the output of: messy_images.py FOLDER
"""

import io
import pickle
import struct
import sys
import zlib
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps


def picture(height: int, width: int, channels: int) -> np.ndarray:
    """Waves and a little noise, with no symmetry that could hide a wrong turn."""
    y, x, c = np.indices((height, width, channels))
    waves = 128 + 100 * np.sin(x * (c + 1) / 7 + y * y / (40 + 9 * height) + c)
    return (waves + np.random.default_rng(0).integers(0, 20, waves.shape)).astype(np.uint8)


def encode(image: Image.Image, kind: str, **options: Any) -> bytes:
    out = io.BytesIO()
    image.save(out, kind, **options)
    return out.getvalue()


def rgb_png(pixels: np.ndarray, interlaced: bool) -> bytes:
    """For the kinds that Pillow reads but does not write: 16-bit colour, and interlaced."""

    def chunk(body: bytes) -> bytes:
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    adam7 = [(0, 8, 0, 8), (0, 8, 4, 8), (4, 8, 0, 4), (0, 4, 2, 4), (2, 4, 0, 2), (0, 2, 1, 2)]
    passes = [*adam7, (1, 2, 0, 1)] if interlaced else [(0, 1, 0, 1)]
    rows = [b"\0" + row.tobytes() for y, dy, x, dx in passes for row in pixels[y::dy, x::dx]]
    height, width, _ = pixels.shape
    header = struct.pack(">IIBBBBB", width, height, 8 * pixels.itemsize, 2, 0, 0, interlaced)
    chunks = [b"IHDR" + header, b"IDAT" + zlib.compress(b"".join(rows)), b"IEND"]
    return b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, chunks))


def as_ycck(cmyk: bytes) -> bytes:
    """The same coefficients, which the Adobe marker now says are YCCK."""
    transform = cmyk.index(b"Adobe") + 11
    return cmyk[:transform] + b"\2" + cmyk[transform + 1 :]


def turned(orientation: int, byte_order: str) -> Image.Exif:
    exif = Image.Exif()
    exif.endian = byte_order
    exif[0x010F] = "a tag before the orientation"
    exif[0x0112] = orientation
    return exif


def messy_images(height: int, width: int) -> dict[str, bytes]:
    pixels = picture(height, width, 4)
    rgba = Image.fromarray(pixels)
    rgb = rgba.convert("RGB")
    grey = rgb.convert("L")
    cmyk = encode(Image.frombytes("CMYK", rgb.size, pixels.tobytes()), "JPEG")
    deep = pixels[..., :3].astype(np.uint16) * 256 + pixels[..., 3:]
    images = {
        "baseline.jpg": encode(rgb, "JPEG"),
        "unsubsampled.jpg": encode(rgb, "JPEG", subsampling=0),
        "progressive.jpg": encode(rgb, "JPEG", progressive=True),
        "grey.jpg": encode(grey, "JPEG"),
        "cmyk.jpg": cmyk,
        "ycck.jpg": as_ycck(cmyk),
        "tiny.jpg": encode(rgb.crop((0, 0, 1, 1)), "JPEG"),
        "jpeg-inside.png": encode(rgb, "JPEG"),
        "png-inside.JPEG": encode(rgb, "PNG"),
        "grey.png": encode(grey, "PNG"),
        "grey-alpha.png": encode(rgba.convert("LA"), "PNG"),
        "grey-1-bit.png": encode(grey.convert("1"), "PNG"),
        "grey-16-bit.png": encode(Image.fromarray(deep[..., 0]), "PNG"),
        "alpha.png": encode(rgba, "PNG"),
        "palette.png": encode(rgb.quantize(16), "PNG"),
        "palette-alpha.png": encode(rgb.quantize(40), "PNG", transparency=3),
        "16-bit.png": rgb_png(deep.astype(">u2"), interlaced=False),
        "interlaced.png": rgb_png(pixels[..., :3], interlaced=True),
        "turned-6.png": encode(rgb, "PNG", exif=turned(6, ">")),
    }
    frames: dict[str, Any] = {"save_all": True, "append_images": [ImageOps.invert(rgb)]}
    images |= {
        "lossy.webp": encode(rgb, "WEBP"),
        "alpha.webp": encode(rgba, "WEBP", lossless=True),
        "frames.webp": encode(rgb, "WEBP", lossless=True, **frames),
        "turned-6.webp": encode(rgb, "WEBP", exif=turned(6, "<")),
        "lzw.tif": encode(rgb, "TIFF", compression="tiff_lzw"),
        "alpha.tif": encode(rgba, "TIFF"),
        "fax.tif": encode(grey.convert("1"), "TIFF", compression="group4"),
        "palette.tif": encode(rgb.quantize(16), "TIFF"),
        "grey-16-bit.tif": encode(Image.fromarray(deep[..., 0]), "TIFF"),
        "turned-3.tif": encode(rgb, "TIFF", exif=turned(3, "<")),
        "colour.bmp": encode(rgb, "BMP"),
        "palette.bmp": encode(rgb.quantize(16), "BMP"),
        "frames.gif": encode(rgb, "GIF", **frames),
        "1-bit.pbm": encode(grey.convert("1"), "PPM"),
        "grey.pgm": encode(grey, "PPM"),
        "colour.ppm": encode(rgb, "PPM"),
    }
    for turn in range(2, 9):
        images[f"turned-{turn}.jpg"] = encode(rgb, "JPEG", exif=turned(turn, "<>"[turn % 2]))
    return images


def pillow_decode(data: bytes) -> Image.Image:
    image = ImageOps.exif_transpose(Image.open(io.BytesIO(data)))
    if image.mode == "I;16":  # convert() would clip these to white rather than scale them
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    return image.convert("RGBA").convert("RGB")


def main(folder: Path) -> None:
    images = messy_images(13, 19)
    expected: dict[str, Any] = {"names": list(images)}
    for name, data in images.items():
        (folder / name).write_bytes(data)
        expected[name] = np.asarray(pillow_decode(data))
    source = pillow_decode(images["png-inside.JPEG"])
    for name, size in {"shrunk": (7, 5), "enlarged": (41, 20)}.items():
        expected[name] = np.asarray(source.resize(size, Image.Resampling.BILINEAR))
    expected["luma"] = np.asarray(source.convert("L"))[..., None]
    (folder / "pillow.pickle").write_bytes(pickle.dumps(expected, protocol=4))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
