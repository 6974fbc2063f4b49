"""Process-wide set-up for TensorFlow. Commands and the launcher do this; importing never does."""

import atexit
import contextlib
import ctypes
import gc
import importlib.util
import logging
import os
import platform
import sys
from collections.abc import Iterator

from estimator_trainer.cpu import may_use_nvidia_gpu, usable_cores, visible_cores
from estimator_trainer.errors import UserError
from estimator_trainer.logs import logger

__all__ = ["has_tensorflow", "keep_freed_memory", "log_device", "start_tensorflow"]

# From glibc's malloc.h.
_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8

# TensorFlow imports these for Keras if it can, which takes as long as all the rest of it.
_EXTRAS = ("keras.src.optimizers", "scipy.sparse", "pandas")


def has_tensorflow() -> bool:
    """Whether it is installed. The skinny distribution does without."""
    return importlib.util.find_spec("tensorflow") is not None


def start_tensorflow(log: str, onednn: bool = False) -> None:
    """Imports TensorFlow, set up for a command.

    Args:
        log: The command's `--log`. Unless that is DEBUG, TensorFlow's own messages are hidden.
        onednn: Whether to switch oneDNN on where TensorFlow would leave it off.
    """
    if "tensorflow" in sys.modules:
        return
    if not has_tensorflow():
        raise UserError(f"This needs TensorFlow. {_how_to_get_tensorflow()}")
    quiet = log != "DEBUG"
    if quiet:
        os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    if onednn and platform.machine() in ("x86_64", "AMD64"):
        os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
    # Without this, the first session's thread count holds for all later ones.
    os.environ.setdefault("TF_OVERRIDE_GLOBAL_THREADPOOL", "1")
    if usable_cores() < visible_cores():  # TensorFlow knows nothing of a container's quota.
        os.environ.setdefault("TF_NUM_INTRAOP_THREADS", str(usable_cores()))
    keep_freed_memory()
    # The import makes a million objects that are never freed, so garbage collection is wasted.
    gc.disable()
    try:
        with _extras_hidden(), _stderr_silenced() if quiet else contextlib.nullcontext():
            import tensorflow  # noqa: F401
    finally:
        gc.freeze()
        gc.enable()
    atexit.register(gc.freeze)  # Or the exit would take graphs apart, op by op.
    logging.getLogger("tensorflow").setLevel("ERROR" if quiet else "DEBUG")
    logging.getLogger("tensorflow").propagate = False
    # Otherwise absl gives the root logger a handler that would repeat our lines.
    logging.getLogger().addHandler(logging.NullHandler())


def log_device() -> None:
    """Says what TensorFlow computes on, and warns of an NVIDIA GPU that it cannot use."""
    import tensorflow as tf

    gpus = tf.config.get_visible_devices("GPU")
    names = [tf.config.experimental.get_device_details(g).get("device_name", g.name) for g in gpus]
    if names:
        logger().info("Computing on the GPU: %s.", ", ".join(names))
        return
    logger().info("Computing on the CPU, with %d cores.", usable_cores())
    if may_use_nvidia_gpu():
        logger().warning(
            "TensorFlow cannot use this machine's NVIDIA GPU. To get CUDA's libraries: "
            "pip install 'estimator-trainer[gpu]'. --log=DEBUG shows what is missing."
        )


def keep_freed_memory() -> None:
    """Stops glibc from unmapping each large tensor and faulting its pages in again next step."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)
        # Other arenas map blocks over 64 MB afresh whatever the settings above say.
        libc.mallopt(_M_ARENA_MAX, 1)


def _how_to_get_tensorflow() -> str:
    if (platform.system(), platform.machine()) == ("Darwin", "x86_64"):
        return "It has no release for Intel Macs. Use Linux, or an arm64 Python on Apple silicon."
    return "Install estimator-trainer, the full distribution."


@contextlib.contextmanager
def _extras_hidden() -> Iterator[None]:
    hidden = [name for name in _EXTRAS if name not in sys.modules]
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]
    try:
        yield
    finally:
        for name in hidden:
            del sys.modules[name]


@contextlib.contextmanager
def _stderr_silenced() -> Iterator[None]:
    """TensorFlow's C++ writes some lines before it reads its log level."""
    sys.stderr.flush()
    saved = os.dup(2)
    try:
        with open(os.devnull, "w") as nowhere:
            os.dup2(nowhere.fileno(), 2)
            yield
    finally:
        os.dup2(saved, 2)
        os.close(saved)
