"""Turn a photograph from HWC into CHW, apply a gamma curve, check both and save the picture."""

import argparse
import math
from contextlib import suppress
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

import cupyops

from ..._backends.cupy import arrays as cupy_arrays
from ..._runtime.driver import runtime
from ..bench.timing import seconds_per_call, settle, settle_accelerated
from .files import check_writable, replacing

_BATCH_BYTES = 256 << 20


def _gamma(text: str) -> float:
    """A number, or one over another."""
    numerator, slash, denominator = text.partition("/")
    with suppress(ValueError, ZeroDivisionError):
        if 0 < (gamma := float(numerator) / float(denominator if slash else 1)) < math.inf:
            return gamma
    raise argparse.ArgumentTypeError(f"{text} is no positive number, such as 0.5 or 1/2.2")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "image",
        nargs="?",
        type=Path,
        help="a picture, or a .npy array of shape (H, W) or (H, W, C); "
        "default: NASA's public-domain portrait of Eileen Collins, from scikit-image",
    )
    parser.add_argument("--gamma", type=_gamma, default="1/2.2", help="default: %(default)s")
    parser.add_argument("--output", type=Path, default=Path("cupyops-demo.png"), metavar="FILE")


def _read(path: Path | None) -> np.ndarray:
    from PIL import Image, ImageOps

    if path is None:
        from skimage import data

        return np.asarray(data.astronaut())
    if path.suffix.lower() == ".npy":
        try:
            return np.asarray(np.load(path))
        except (ValueError, EOFError) as error:
            raise ValueError(f"{path} is not a .npy file of numbers") from error
    with Image.open(path) as stored:
        upright = ImageOps.exif_transpose(stored)
        if upright.mode in ("L", "F") or upright.mode.startswith("I"):
            return np.asarray(upright)
        return np.asarray(upright.convert("RGBA" if upright.has_transparency_data else "RGB"))


def _in_unit_range(pixels: np.ndarray) -> np.ndarray:
    """float32 HWC values from 0 to 1."""
    if pixels.ndim not in (2, 3) or not pixels.size or pixels.shape[2:] > (4,):
        raise ValueError(
            f"expected shape (H, W) or (H, W, C) with 1 to 4 channels, not {pixels.shape}"
        )
    if pixels.dtype.kind not in "buif":
        raise ValueError(f"expected real pixel values, not {pixels.dtype}")
    if not np.isfinite(pixels).all() or pixels.min() < 0:
        raise ValueError("pixel values must be finite and not negative")
    return (np.atleast_3d(pixels) / _white_of(pixels)).astype(np.float32)


def _white_of(pixels: np.ndarray) -> float:
    """A mask of 0 and 1 has no scale of its own, and a filter may take floats past theirs."""
    brightest = float(pixels.max())
    if brightest <= 1:
        return 1
    if pixels.dtype.kind == "f":
        return 255 if 127 < brightest <= 255 else brightest
    return next((level for level in (255, 65535) if brightest <= level), brightest)


def _print_speed(image: Any, gamma: float) -> None:
    cupy = runtime().cupy
    batch = cupy.empty((max(_BATCH_BYTES // image.nbytes, 1), *image.shape), image.dtype)
    cupyops.copyto(batch, image)
    rivals = {
        "transpose": (
            lambda: cupyops.transpose(batch, (0, 3, 1, 2)),
            lambda: batch.transpose(0, 3, 1, 2).copy(),
        ),
        "power": (lambda: cupyops.power(batch, gamma), lambda: cupy.power(batch, gamma)),
    }
    print(f"Speed on a batch of {len(batch)}:")
    for name, calls in rivals.items():
        settle(calls[0])
        ours, theirs = (2 * batch.nbytes / seconds_per_call(call) / 1e9 for call in calls)
        print(f"  {name:<10}{ours:6.0f} GB/s   CuPy {theirs:6.0f} GB/s   {ours / theirs:.1f}x")
    if min(image.shape[:2]) > 2:
        _print_fusing(batch)


def _sharpened(x: Any) -> Any:
    """Each pixel of a batch of pictures moves away from its four neighbours."""
    neighbours = x[:, 2:, 1:-1] + x[:, :-2, 1:-1] + x[:, 1:-1, 2:] + x[:, 1:-1, :-2]
    return (3 * x[:, 1:-1, 1:-1] - 0.5 * neighbours).clip(0, 1)


def _print_fusing(batch: Any) -> None:
    written, fused = (
        partial(function, batch) for function in (_sharpened, cupyops.fuse(_sharpened))
    )
    if not bool((settle_accelerated(fused) == written()).all()):
        raise RuntimeError("the fused function's result differs from CuPy's")
    before, after = (1e3 * seconds_per_call(call) for call in (written, fused))
    print(f"  sharpening: {before:.2f} ms as written, {after:.2f} ms fused, with equal results")


def run(arguments: argparse.Namespace) -> None:
    if not find_spec("PIL") or not (arguments.image or find_spec("skimage")):
        raise RuntimeError("the demo needs two more packages: pip install pillow scikit-image")
    from PIL import Image

    gamma = arguments.gamma
    check_writable(arguments.output)
    image = _in_unit_range(_read(arguments.image))
    try:
        index = runtime().current_device()
    except RuntimeError as error:
        source, place = image, f"the host, with NumPy. {error}"
    else:
        name = runtime().cupy.cuda.runtime.getDeviceProperties(index)["name"].decode()
        source, place = cupy_arrays.upload(image), f"{name} (cuda:{index}), with cupyops' kernels."

    planes = cupyops.transpose(source, (2, 0, 1))
    curved = cupyops.power(planes, gamma)
    if source is not image:
        planes, curved = cupy_arrays.download(planes), cupy_arrays.download(curved)
    if not np.array_equal(planes, image.transpose(2, 0, 1)):
        raise RuntimeError("the transpose differs from NumPy's")
    if not np.allclose(curved, planes.astype(float) ** float(np.float32(gamma)), 2**-22, 2**-149):
        raise RuntimeError("the power differs from NumPy's")
    print(f"HWC {image.shape} -> CHW {planes.shape}: equal to NumPy's")
    print(f"gamma {gamma:.4g}: matches NumPy's float64 result")

    if len(planes) in (2, 4):
        curved[-1] = planes[-1]  # alpha is not a brightness
    picture = cupyops.transpose(np.rint(curved * 255), (1, 2, 0), dtype=np.uint8)
    with replacing(arguments.output) as unfinished:
        Image.fromarray(picture[..., 0] if len(planes) == 1 else picture).save(unfinished)
    print(f"Saved {arguments.output}\nRan on {place}")
    if source is not image:
        _print_speed(source, gamma)
