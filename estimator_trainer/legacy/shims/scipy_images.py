"""The image functions that SciPy had until 1.2, on Pillow as they were then."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from estimator_trainer.legacy.shims import add

_FILTERS = {
    "nearest": Image.Resampling.NEAREST,
    "lanczos": Image.Resampling.LANCZOS,
    "bilinear": Image.Resampling.BILINEAR,
    "bicubic": Image.Resampling.BICUBIC,
    "cubic": Image.Resampling.BICUBIC,
}


def restore_misc(misc: Any) -> None:
    from scipy import special

    for function in bytescale, fromimage, imread, imresize, imrotate, imsave, toimage:
        add(misc, function.__name__, function)
    for name in "comb", "factorial", "factorial2", "logsumexp":
        add(misc, name, getattr(special, name))


def restore_ndimage(ndimage: Any) -> None:
    add(ndimage, "imread", imread)


def bytescale(
    data: NDArray[Any], cmin: Any = None, cmax: Any = None, high: int = 255, low: int = 0
) -> NDArray[np.uint8]:
    """Stretches `cmin` to `cmax`, by default the data's own range, over `low` to `high`."""
    if data.dtype == np.uint8:
        return data
    darkest = data.min() if cmin is None else cmin
    span = (data.max() if cmax is None else cmax) - darkest
    stretched = (data - darkest) * (float(high - low) / (span or 1)) + low
    return (stretched.clip(low, high) + 0.5).astype(np.uint8)


def toimage(
    arr: Any,
    high: int = 255,
    low: int = 0,
    cmin: Any = None,
    cmax: Any = None,
    *,
    mode: str | None = None,
    channel_axis: int | None = None,
) -> Image.Image:
    """Anything but bytes is stretched over the whole range, except in the modes F, I and 1."""
    values = np.asarray(arr)
    if values.ndim == 2 and mode in ("F", "1"):
        return Image.fromarray(values.astype(np.float32) if mode == "F" else values > high)
    if values.ndim == 2 and mode == "I":
        darkest = values.min() if cmin is None else cmin
        span = (values.max() if cmax is None else cmax) - darkest
        return Image.fromarray(((values * 1.0 - darkest) * (high - low) / span + low).astype("i4"))
    if values.ndim == 3 and {3, 4} & set(values.shape):
        if channel_axis is None:
            channel_axis = values.shape.index(3 if 3 in values.shape else 4)
        values = np.moveaxis(values, channel_axis, -1)
        mode = mode or ("RGB" if values.shape[-1] == 3 else "RGBA")
    elif values.ndim != 2:
        raise ValueError(f"An image has 2 axes, or 3 with 3 or 4 channels, not {values.shape}.")
    pixels = bytescale(values, cmin, cmax, high, low)
    return Image.frombytes(mode or "L", pixels.shape[1::-1], pixels.tobytes())


def fromimage(im: Image.Image, flatten: bool = False, mode: str | None = None) -> NDArray[Any]:
    if mode is None and im.mode == "P":
        mode = "RGBA" if "transparency" in im.info else "RGB"
    image = im.convert(mode) if mode else im
    if flatten or image.mode == "1":
        image = image.convert("F" if flatten else "L")
    return np.array(image)


def imread(name: Any, flatten: bool = False, mode: str | None = None) -> NDArray[Any]:
    with Image.open(name) as image:
        return fromimage(image, flatten, mode)


def imsave(name: Any, arr: Any, format: str | None = None) -> None:
    toimage(arr, channel_axis=2).save(name, format)


def imresize(arr: Any, size: Any, interp: str = "bilinear", mode: str | None = None) -> Any:
    """`size` is a height and a width, a float factor, or an integer percentage."""
    image = toimage(arr, mode=mode)
    if np.isscalar(size):
        factor: Any = size / 100 if isinstance(size, int | np.integer) else size
        size = int(image.height * factor), int(image.width * factor)
    return fromimage(image.resize((size[1], size[0]), _FILTERS[interp]))


def imrotate(arr: Any, angle: float, interp: str = "bilinear") -> NDArray[Any]:
    return fromimage(toimage(arr).rotate(angle, _FILTERS[interp]))
