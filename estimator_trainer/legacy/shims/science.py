"""Names and arguments that SciPy, scikit-learn and the image libraries have dropped."""

import functools
from typing import Any

from estimator_trainer.legacy import libraries
from estimator_trainer.legacy.shims import add


def restore_scipy(scipy: Any) -> None:
    """`scipy` had all of NumPy's names, and the complex forms of `sqrt`, `log` and the like."""
    import numpy as np

    find_submodule = scipy.__getattr__

    def find(name: str) -> Any:
        if name == "misc":
            return __import__("scipy.misc").misc
        try:
            return find_submodule(name)
        except AttributeError:
            if name.startswith("_") or not hasattr(np, name):
                raise
        return getattr(np.emath if name in np.emath.__all__ else np, name)

    scipy.__getattr__ = find


def restore_scipy_signal(signal: Any) -> None:
    for name in signal.windows.__all__:
        add(signal, name, getattr(signal.windows, name))
    add(signal, "hanning", signal.windows.hann)


def restore_scipy_integrate(integrate: Any) -> None:
    add(integrate, "cumtrapz", integrate.cumulative_trapezoid)
    add(integrate, "trapz", integrate.trapezoid)


def restore_one_hot_encoder(preprocessing: Any) -> None:
    initialise = preprocessing.OneHotEncoder.__init__

    @functools.wraps(initialise)
    def old(encoder: Any, **options: Any) -> None:
        if "sparse" in options:
            options["sparse_output"] = options.pop("sparse")
        initialise(encoder, **options)

    preprocessing.OneHotEncoder.__init__ = old


def restore_pillow(image: Any) -> None:
    if (libraries.pinned_major("pillow") or 7) < 7:
        resize = image.Image.resize
        resize.__defaults__ = (image.Resampling.NEAREST, *resize.__defaults__[1:])
    # Pillow 9.5 has these and the methods below, but no release for Python 3.12 or later.
    for old, new in ("ANTIALIAS", "LANCZOS"), ("CUBIC", "BICUBIC"), ("LINEAR", "BILINEAR"):
        add(image, old, image.Resampling[new])


def restore_pillow_fonts(fonts: Any) -> None:
    for font in fonts.ImageFont, fonts.FreeTypeFont:
        add(font, "getsize", lambda self, text: self.getbbox(text)[2:])


def restore_pillow_drawing(drawing: Any) -> None:
    def textsize(self: Any, text: str, font: Any = None) -> tuple[int, int]:
        return self.textbbox((0, 0), text, font)[2:]

    add(drawing.ImageDraw, "textsize", textsize)


def restore_skimage_warps(transform: Any) -> None:
    """A boolean mask was interpolated as floats, like any other image."""

    def taking_masks(warp: Any) -> Any:
        @functools.wraps(warp)
        def old(image: Any, *args: Any, **options: Any) -> Any:
            is_mask = getattr(image, "dtype", None) == "bool"
            return warp(image.astype(float) if is_mask else image, *args, **options)

        return old

    for name in "rescale", "resize", "rotate", "warp":
        setattr(transform, name, taking_masks(getattr(transform, name)))


def restore_imageio_floats(pillow: Any) -> None:
    """An image of floats was scaled to bytes as it was written."""
    from imageio.core.util import image_as_uint

    if not hasattr(pillow, "PillowPlugin"):  # A release that still does so.
        return
    write = pillow.PillowPlugin.write

    @functools.wraps(write)
    def old(plugin: Any, ndimage: Any, **options: Any) -> Any:
        if hasattr(ndimage, "dtype") and ndimage.dtype.kind == "f":
            ndimage = image_as_uint(ndimage, bitdepth=8)
        return write(plugin, ndimage, **options)

    pillow.PillowPlugin.write = old
