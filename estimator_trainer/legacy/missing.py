"""What to say about a name of the old TensorFlow that we lack, or a module that is not installed.

Advice is given only where it is known to be right. Otherwise the fact stands alone.
"""

import difflib
from collections.abc import Iterable

from estimator_trainer.errors import NO_BOOSTED_TREES
from estimator_trainer.legacy import python2
from estimator_trainer.legacy.check import originals

_NEEDS_TPU = "It needs a TPU; TPUEstimator runs here with use_tpu=False."
_PROBABILITY = "It moved to the package tensorflow-probability."

# By a name, or the module that it is in, without "tensorflow.". The longest match counts.
ADVICE: dict[str, str] = {
    "contrib.bayesflow": _PROBABILITY,
    "contrib.distributions": _PROBABILITY,
    "contrib.factorization": "For k-means and Gaussian mixtures, use scikit-learn.",
    "contrib.ffmpeg": "tf.audio.decode_wav reads WAV; convert other audio first.",
    "contrib.gan": "It moved to the package tensorflow-gan.",
    "contrib.integrate": "The package tensorflow-probability has solvers, in tfp.math.ode.",
    "contrib.memory_stats": "Use tf.compat.v2.config.experimental.get_memory_info.",
    "contrib.optimizer_v2": "tf.train has the same optimizers.",
    "contrib.quantize": "Train in floats, and quantise the export with tf.lite.TFLiteConverter.",
    "contrib.saved_model.load_keras_model": "Use tf.keras.models.load_model.",
    "contrib.saved_model.save_keras_model": "Use tf.keras.models.save_model.",
    "contrib.tensor_forest": "Use the forests of scikit-learn.",
    "contrib.tfprof.ProfileContext": "Add a tf.train.ProfilerHook.",
    "contrib.tpu": _NEEDS_TPU,
    "estimator.tpu": _NEEDS_TPU,
    "tpu": _NEEDS_TPU,
    "data.experimental.CheckpointInputPipelineHook": (
        "Add tf.data.experimental.make_saveable_from_iterator to the SAVEABLE_OBJECTS collection."
    ),
    "data.experimental.StatsAggregator": "Profile the input with tf.profiler.",
    "data.experimental.bytes_produced_stats": "Profile the input with tf.profiler.",
    "data.experimental.latency_stats": "Profile the input with tf.profiler.",
    "keras.experimental.export_saved_model": "Use tf.keras.models.save_model.",
    "keras.experimental.load_from_saved_model": "Use tf.keras.models.load_model.",
    "keras.mixed_precision.experimental": "Use tf.compat.v2.keras.mixed_precision.",
    "keras.utils.multi_gpu_model": "Build the model under tf.distribute.MirroredStrategy.",
}

# The name on PyPI of libraries that old programs often import.
_DISTRIBUTIONS = {
    "bs4": "beautifulsoup4",
    "cv2": "opencv-python-headless",
    "gin": "gin-config",
    "googleapiclient": "google-api-python-client",
    "past": "future",
    "png": "pypng",
    "skimage": "scikit-image",
    "sonnet": "dm-sonnet",
    "tree": "dm-tree",
    "zmq": "pyzmq",
    **{
        name: name.replace("_", "-")
        for name in """future gensim gym imageio imgaug keras_bert lxml matplotlib mesh_tensorflow
        networkx nltk pycocotools regex seaborn sentencepiece sox sympy tabulate tensor2tensor
        tensorflow_datasets tensorflow_gan tensorflow_hub tensorflow_probability tensorlayer
        tensorpack tflearn""".split()  # noqa: SIM905
    },
}


def message(module: str, name: str, generation: int, known: Iterable[str]) -> str:
    """One line that says that `module` lacks `name`, and what to use if that is known."""
    return f"{module}.{name} is not available. {_advice(module, name, generation, known)}".strip()


def module_message(imported: str, absent: str) -> str:
    """One line that says that `imported` can't be had, since `absent` is not installed."""
    is_itself = f"{imported}.".startswith(f"{absent}.")
    fact = f"No module named {absent!r}" + ("." if is_itself else f", which {imported} imports.")
    if python2.is_python2(ModuleNotFoundError(name=absent)):
        return f"{fact} {python2.ADVICE}"
    if absent in _DISTRIBUTIONS:
        return f"{fact} Add --with={_DISTRIBUTIONS[absent]}."
    return fact if "." in absent else f"{fact} If it is a library, add it with --with."


def _advice(module: str, name: str, generation: int, known: Iterable[str]) -> str:
    """Programs probe with `hasattr`, so the originals' names load only if there is advice."""
    full_name = f"{module}.{name}"
    if module == "tensorflow" and generation == 2 and _is_of_version_1(name):
        return "It belongs to TensorFlow 1: leave out --tensorflow=2."
    if module == "tensorflow" and generation == 1 and _is_of_version_2(name):
        return "It belongs to TensorFlow 2: run the program with --tensorflow=2."
    if name.lower().replace("_", "").startswith("boostedtrees"):
        return NO_BOOSTED_TREES
    near = difflib.get_close_matches(name[:100], list(known), n=1, cutoff=0.9)
    if near and originals.lacked(full_name, generation):
        return f"Did you mean {near[0]!r}?"
    path = full_name.removeprefix("tensorflow.").removeprefix("compat.v1.")
    while path and path not in ADVICE:
        path = path.rpartition(".")[0]
    return ADVICE[path] if path and not originals.lacked(full_name, generation) else ""


def _is_of_version_1(name: str) -> bool:
    import tensorflow as tf

    return name in ("contrib", "examples") or hasattr(tf.compat.v1, name)


def _is_of_version_2(name: str) -> bool:
    import tensorflow as tf

    return hasattr(tf, name) and originals.had(f"tensorflow.{name}", 2)
