"""What to say about a name of the old TensorFlow that we lack."""

from collections.abc import Iterable

from estimator_trainer.errors import NO_BOOSTED_TREES, did_you_mean

_NEEDS_TPU = "It needs a TPU. Run the program with use_tpu=False."
_PROBABILITY = "Use the package tensorflow-probability."

# By a name, or the module that it is in, without "tensorflow.". The longest match counts.
ADVICE: dict[str, str] = {
    "contrib.bayesflow": _PROBABILITY,
    "contrib.distributions": _PROBABILITY,
    "contrib.distributions.bijectors": _PROBABILITY,
    "contrib.eager": "Use tf.keras.Model and tf.train.Checkpoint.",
    "contrib.factorization": "Cluster with scikit-learn.",
    "contrib.ffmpeg": "Decode WAV with tf.audio.decode_wav, and convert other formats first.",
    "contrib.gan": "Install the package tensorflow-gan, and import tensorflow_gan.",
    "contrib.graph_editor": "Rebuild the graph with tf.import_graph_def and its input_map.",
    "contrib.integrate": _PROBABILITY,
    "contrib.layers": "Use tf.feature_column for columns, and tf.layers for layers.",
    "contrib.learn": "Use tf.estimator.",
    "contrib.memory_stats": "Use tf.compat.v2.config.experimental.get_memory_info.",
    "contrib.model_pruning": "Use the package tensorflow-model-optimization.",
    "contrib.opt": "Use an optimizer of tf.train.",
    "contrib.optimizer_v2": "Use the optimizer of the same name in tf.train.",
    "contrib.quantize": "Train in floats, and quantise the export with tf.lite.TFLiteConverter.",
    "contrib.saved_model": "Use tf.keras.models.save_model and load_model.",
    "contrib.tensor_forest": "Use the forests of scikit-learn.",
    "contrib.tfprof.ProfileContext": "Add a tf.train.ProfilerHook.",
    "contrib.training": "Batch and resample with tf.data.",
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
    "keras.utils.HDF5Matrix": "Read the file with h5py.",
    "keras.utils.multi_gpu_model": "Build the model under tf.distribute.MirroredStrategy.",
    "keras.wrappers": "Use the package scikeras.",
    "python": "It was private to TensorFlow: look for a public name in tf.compat.v1.",
}


def message(module: str, name: str, generation: int, known: Iterable[str]) -> str:
    """One line that says that `module` lacks `name`, and what to use."""
    return f"{module}.{name} is not available. {_advice(module, name, generation, known)}"


def _advice(module: str, name: str, generation: int, known: Iterable[str]) -> str:
    if module == "tensorflow" and generation == 2 and _is_of_version_1(name):
        return "It belongs to TensorFlow 1: leave out --tensorflow=2."
    if module == "tensorflow" and generation == 1 and _is_of_version_2(name):
        return "It belongs to TensorFlow 2: run the program with --tensorflow=2."
    path = f"{module}.{name}".removeprefix("tensorflow.").removeprefix("compat.v1.")
    if path in ADVICE:
        return ADVICE[path]
    if name.lower().replace("_", "").startswith("boostedtrees"):
        return NO_BOOSTED_TREES
    if guess := did_you_mean(name, known):
        return guess.strip()
    while path := path.rpartition(".")[0]:
        if path in ADVICE:
            return ADVICE[path]
    return "docs/old-programs/legacy.md in estimator-trainer lists what there is, and what to use."


def _is_of_version_1(name: str) -> bool:
    import tensorflow as tf

    return name in ("contrib", "examples") or hasattr(tf.compat.v1, name)


def _is_of_version_2(name: str) -> bool:
    import tensorflow as tf

    return hasattr(tf, name)
