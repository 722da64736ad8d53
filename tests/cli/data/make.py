#!/usr/bin/env python3
"""Write the files in this folder with NumPy, ONNX and Pillow, as users' files are written."""

import os
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper
from PIL import ExifTags, Image, ImageOps

COUNT = np.arange(24).reshape(2, 3, 4)
X = np.array([[1, -2, 3], [-4, 5, -6]], np.float32)
Y = np.array([10, 20, 30], np.float32)


def write_npy_files() -> None:
    for name, array, version in [
        ("version_1", COUNT.astype("<f4"), 1),
        ("version_2", COUNT.astype("u1"), 2),
        ("version_3", COUNT.astype("<f2"), 3),
        ("big_endian", COUNT.astype(">i8"), 1),
        ("fortran_big_endian", np.asfortranarray(COUNT.astype(">f8")), 1),
    ]:
        with Path(f"{name}.npy").open("wb") as file:
            np.lib.format.write_array(file, array, (version, 0))


def write_archives() -> None:
    np.savez("named.npz", y=Y, x=X, notes=np.array(["not an input"]))
    np.savez_compressed("positional.npz", X, Y)
    np.savez("misnamed.npz", a=X, b=Y)
    # With no room in the plain records, every size and offset goes into the zip64 ones.
    zipfile.ZIP64_LIMIT = 0  # type: ignore[attr-defined]
    np.savez_compressed("zip64.npz", x=X, y=Y)


def write_tensor_protos() -> None:
    Path("x.pb").write_bytes(numpy_helper.from_array(X, "x").SerializeToString())
    Path("y.pb").write_bytes(numpy_helper.from_array(Y, "y").SerializeToString())
    for name in ["FLOAT", "DOUBLE", "FLOAT16", "BFLOAT16", "INT8", "INT64", "UINT32"]:
        values = [0, 1, 100] if name == "UINT32" else [0, 1, -100]
        tensor = helper.make_tensor("", getattr(TensorProto, name), [3], values)
        Path(f"typed_{name.lower()}.pb").write_bytes(tensor.SerializeToString())


def write_pictures() -> None:
    # Six flat blocks, which JPEG keeps almost exactly. Each file shows them in this order.
    blocks = np.array([[0, 50, 100], [150, 200, 250]], np.uint8)
    upright = Image.fromarray(np.kron(blocks, np.ones((8, 8), np.uint8)))
    for orientation in range(1, 9):
        stored = upright.copy()
        stored.getexif()[ExifTags.Base.Orientation] = {6: 8, 8: 6}.get(orientation, orientation)
        stored = ImageOps.exif_transpose(stored)
        exif = Image.Exif()
        exif[ExifTags.Base.Orientation] = orientation
        stored.save(f"orientation_{orientation}.jpg", exif=exif, quality=100, optimize=True)
        if orientation == 6:
            stored.save("orientation_6.png", exif=exif)
    upright.convert("RGB").save("progressive.jpg", progressive=True, quality=100)
    upright.convert("CMYK").save("cmyk.jpg", quality=100, optimize=True)
    upright.convert("RGB").quantize(6).save("palette.png")
    Image.fromarray(np.asarray(upright).astype(np.uint16) * 257).save("grey_16.png")
    Image.fromarray(np.array([[[255, 51, 0, 255], [0, 0, 0, 0]]], np.uint8)).save("alpha.png")


def write_resized_pictures() -> None:
    """Noise is where a filter that aliases or rounds otherwise goes most wrong."""
    random = np.random.default_rng(0)
    noise = Image.fromarray(random.integers(0, 256, (30, 41, 3), np.uint8))
    noise.save("noise.png")
    noise.save("noise.jpg")
    translucent = Image.fromarray(random.integers(0, 256, (11, 9, 4), np.uint8))
    translucent.save("translucent.png")

    bilinear, bicubic = Image.Resampling.BILINEAR, Image.Resampling.BICUBIC
    pictures = {
        # The sizes and crops of torchvision's Resize and CenterCrop, with odd margins.
        "bilinear": noise.resize((17, 13), bilinear).crop((4, 2, 12, 10)),
        "bicubic": noise.resize((20, 15), bicubic).crop((6, 4, 14, 12)),
        "enlarged": noise.resize((64, 47), bicubic).crop((28, 20, 36, 28)),
        "stretched": noise.resize((8, 33), bilinear),
        "flattened": noise.resize((39, 8), bicubic),
        "grey": noise.convert("L").resize((8, 8), bicubic),
        "jpeg": Image.open("noise.jpg").resize((8, 8), bicubic),
        "translucent": translucent.resize((8, 8), bicubic),
    }
    arrays: dict[str, Any] = {name: np.asarray(picture) for name, picture in pictures.items()}
    np.savez_compressed("resized.npz", **arrays)


if __name__ == "__main__":
    os.chdir(Path(__file__).parent)
    write_npy_files()
    write_archives()
    write_tensor_protos()
    write_pictures()
    write_resized_pictures()
