"""Where each module of the old TensorFlow finds its names today.

A place is a dotted path. `v1` and `v2` are the two public APIs; `contrib`, `python` and `estimator`
are `tensorflow.contrib`, `tensorflow.python` and `tensorflow.python.estimator`. A place that has no
row takes its name from its parent's sources, so only what differs from today is listed.
"""

import functools
import sys
from types import ModuleType

FOREIGN_PACKAGES = frozenset({*sys.stdlib_module_names, "absl", "google", "numpy", "six"})

EMPTY = ModuleType("empty")
"""The source of an old package whose every name has a row of its own."""

_ET = "estimator_trainer"
_OWN = "estimator_trainer.legacy"
_PYTHON = "tensorflow.python"
_KERAS = "tf_keras.src"
_CUDNN_OPS = "contrib.cudnn_rnn.python.ops.cudnn_rnn_ops"
_ONLY_ROWS = (f"{_OWN}.layout:EMPTY",)
_V1_ESTIMATOR = (f"{_ET}.canned.v1", _ET)
_CELLS = (
    f"{_KERAS}.layers.rnn.legacy_cells",
    f"{_KERAS}.layers.rnn.legacy_cell_wrappers",
    f"{_PYTHON}.ops.rnn_cell_impl",
)

# A place, and its sources as `pkgutil.resolve_name` takes them. Earlier sources win.
_ROWS: dict[str, tuple[str, ...]] = {
    "v1": ("tensorflow.compat.v1",),
    "v1.estimator": _V1_ESTIMATOR,
    "v1.estimator.tpu": (f"{_OWN}.tpu",),
    "v1.keras": ("tf_keras.api._v1.keras",),
    "v1.keras.experimental": (
        "tf_keras.api._v1.keras.experimental",
        f"{_KERAS}.optimizers.schedules.learning_rate_schedule",
    ),
    "v1.keras.experimental.PeepholeLSTMCell": (f"{_OWN}.api.recurrent:PeepholeLSTMCell",),
    "v1.keras.estimator": _ONLY_ROWS,
    "v1.keras.estimator.model_to_estimator": (f"{_ET}.keras_models:model_to_estimator_v1",),
    "v1.config.experimental_list_devices": (f"{_OWN}.dropped:experimental_list_devices",),
    "v1.pywrap_tensorflow": (f"{_PYTHON}.pywrap_tensorflow", f"{_PYTHON}.client.pywrap_tf_session"),
    "v1.tpu.CrossShardOptimizer": (f"{_OWN}.tpu:CrossShardOptimizer",),
    "v2": ("tensorflow",),
    "v2.enable_v2_behavior": ("tensorflow.compat.v1:enable_v2_behavior",),
    "v2.estimator": (_ET,),
    "v2.keras": ("tf_keras.api._v2.keras",),
    "v2.keras.estimator": _ONLY_ROWS,
    "v2.keras.estimator.model_to_estimator": (f"{_ET}:model_to_estimator",),
    "compat": ("tensorflow:compat",),
    "contrib": (f"{_OWN}.contrib",),
    f"{_CUDNN_OPS}.CudnnGRU": (f"{_OWN}.contrib.cudnn_rnn:_FlatGRU",),
    f"{_CUDNN_OPS}.CudnnLSTM": (f"{_OWN}.contrib.cudnn_rnn:_FlatLSTM",),
    "core": ("tensorflow.core",),
    "compiler": ("tensorflow.compiler",),
    "tools": ("tensorflow.tools",),
    "examples": _ONLY_ROWS,
    "examples.tutorials": _ONLY_ROWS,
    "examples.tutorials.mnist": _ONLY_ROWS,
    "tensorflow_estimator": _ONLY_ROWS,
    "tensorflow_estimator.python": _ONLY_ROWS,
    # The private modules.
    "estimator": (f"{_OWN}.estimator_internals", *_V1_ESTIMATOR, f"{_ET}.export"),
    "estimator.canned": (f"{_OWN}.canned_internals", *_V1_ESTIMATOR),
    "estimator.head": (_ET, f"{_OWN}.canned_internals"),
    "estimator.early_stopping": (f"{_ET}.experimental",),
    "estimator.hooks": (f"{_ET}.experimental", _ET),
    "estimator.tpu": (f"{_OWN}.tpu",),
    "python": (_PYTHON, f"{_PYTHON}.ops"),
    "python.autograph.core.naming": (f"{_PYTHON}.autograph.pyct.naming",),
    "python.autograph.pyct.compiler": (f"{_PYTHON}.autograph.pyct.loader",),
    "python.debug": (f"{_PYTHON}.debug",),
    "python.feature_column.dense_features": (f"{_KERAS}.feature_column.dense_features",),
    "python.framework.ops": (f"{_PYTHON}.framework.ops", f"{_OWN}.dropped"),
    "python.framework.tensor_shape": (f"{_PYTHON}.framework.tensor_shape", f"{_OWN}.dropped"),
    "python.framework.type_spec": (
        f"{_PYTHON}.framework.type_spec",
        f"{_PYTHON}.framework.type_spec_registry",
    ),
    "python.keras.engine": (f"{_KERAS}.engine", "tf_keras.api._v1.keras.layers", "tf_keras"),
    "python.keras.optimizer_v2": (f"{_KERAS}.optimizers.legacy", f"{_KERAS}.optimizers.schedules"),
    "python.keras.utils.tf_utils": (
        f"{_KERAS}.utils.tf_utils",
        f"{_KERAS}.utils.control_flow_util",
    ),
    "python.layers": (f"{_KERAS}.legacy_tf_layers", f"{_PYTHON}.layers"),
    "python.layers.layers": ("tensorflow.compat.v1:layers",),
    "python.layers.base": (f"{_KERAS}.legacy_tf_layers.base", "tensorflow.compat.v1:layers"),
    "python.ops.rnn_cell": _CELLS,
    "python.ops.rnn_cell_impl": _CELLS,
    "python.ops.rnn_cell_wrapper_impl": _CELLS,
    "python.ops.summary_op_util": (
        f"{_PYTHON}.ops.summary_op_util",
        f"{_PYTHON}.distribute.summary_op_util",
    ),
    "python.ops.variables": (
        f"{_PYTHON}.ops.variables",
        f"{_PYTHON}.ops.variable_v1",
        f"{_PYTHON}.ops.ref_variable",
    ),
    "python.pywrap_tensorflow": (f"{_PYTHON}.pywrap_tensorflow", "tensorflow.compat.v1:train"),
    "python.pywrap_tensorflow.TF_TryEvaluateConstant_wrapper": (f"{_OWN}.dropped:try_evaluate",),
    "python.tpu.tpu_config": (f"{_OWN}.tpu",),
    "python.tpu.tpu_estimator": (f"{_OWN}.tpu",),
    "python.training.checkpointable": (f"{_PYTHON}.trackable",),
    "python.training.tracking": (f"{_PYTHON}.trackable", f"{_PYTHON}.checkpoint"),
    "python.training.tracking.tracking": (f"{_PYTHON}.trackable.autotrackable",),
    "python.training.tracking.util": (f"{_PYTHON}.checkpoint.checkpoint",),
    "python.training.training_ops": (f"{_PYTHON}.ops.gen_training_ops",),
    "python.util.nest": (f"{_PYTHON}.util.nest", f"{_OWN}.dropped"),
}

# A place that is another place, or an attribute of one.
_LINKS: dict[str, tuple[str, ...]] = {
    "compat.v1": ("v1",),
    "compat.v2": ("v2",),
    "examples.tutorials.mnist.input_data": ("contrib", "learn", "datasets", "mnist"),
    "estimator.keras": ("v1.keras.estimator",),
    "estimator.keras_lib": ("v1.keras.estimator",),
    "python.estimator": ("estimator",),
    "python.keras.estimator": ("v1.keras.estimator",),
    "tensorflow_estimator.python.estimator": ("estimator",),
    "v2.initializers": ("v2.keras", "initializers"),
    "v2.losses": ("v2.keras", "losses"),
    "v2.metrics": ("v2.keras", "metrics"),
    "v2.optimizers": ("v2.keras", "optimizers"),
    **{
        f"{api}.{package}": (package,)
        for api in ("v1", "v2")
        for package in ("compat", "compiler", "core", "python", "tools")
    },
}

_ESTIMATOR_MODULES = """estimator estimator_lib export export_lib export_output exporter extenders
    gc inputs mode_keys model_fn numpy_io pandas_io run_config training util""".split()  # noqa: SIM905


@functools.cache
def rows(generation: int) -> dict[str, tuple[str, ...]]:
    """Each place that has sources of its own."""
    version = (f"{_OWN}.behaviour:VERSION_{generation}",)
    keras_version = (f"{_OWN}.behaviour:KERAS_VERSION_{generation}",)
    own: dict[str, tuple[str, ...]] = {
        "v1.VERSION": version,
        "python.keras": (f"tf_keras.api._v{generation}.keras", _KERAS),
        "python.keras.__version__": keras_version,
    }
    for api in "v1", "v2":
        own[f"{api}.__version__"] = own[f"{api}.version.VERSION"] = version
        own[f"{api}.keras.__version__"] = keras_version
    if generation == 1:  # Standalone Keras has the same classes, which work with any model.
        own["v1.keras.wrappers"] = ("keras.wrappers",)
        own["v1.keras.utils.HDF5Matrix"] = ("keras.utils:HDF5Matrix",)
    return _ROWS | own


@functools.cache
def links(generation: int) -> dict[str, tuple[str, ...]]:
    """Each place that stands for another: a row, then the attributes to follow from it."""
    own = {"tensorflow_estimator.estimator": (f"v{generation}.estimator",)}
    if generation == 1:  # Programs tell the generations apart by whether these are there.
        own |= {"v1.contrib": ("contrib",), "v1.examples": ("examples",)}
    return _LINKS | own


def root_place(package: str, generation: int) -> str:
    """The place of one of `imports.OLD_PACKAGES`."""
    if package in ("tensorflow", "tensorflow_core"):
        return f"v{generation}"
    return "python.keras" if package == "keras" else package


def shown_name(place: str, generation: int) -> str:
    """The name under which a program knows `place`."""
    root, dot, rest = place.partition(".")
    if root == f"v{generation}":
        return f"tensorflow{dot}{rest}"
    if root == "tensorflow_estimator":
        return place
    parent = {"v1": "compat.", "v2": "compat.", "estimator": "python."}.get(root, "")
    return f"tensorflow.{parent}{place}"


def is_flattened(place: str) -> bool:
    """Whether the old modules here were cut up differently: each sees its parent's names too."""
    if place.startswith("contrib."):
        return "python" in place.split(".")
    return place.startswith(("estimator", "python.keras."))


def was_a_module(place: str) -> bool:
    """Whether a name that no source has is, by its place, one of those old modules."""
    parts = place.split(".")
    if not parts[-1].islower() or parts[-1].startswith("_"):
        return False
    if parts[0] == "contrib" and len(parts) > 2 and parts[2] == "python":
        # As in contrib.rnn.python.ops.lstm_ops. Two packages had a level more.
        return len(parts) <= (6 if parts[1] in ("learn", "slim") else 5)
    if parts[0] == "estimator":
        is_in_package = len(parts) == 3 and parts[1] in ("canned", "head", "hooks", "tpu")
        return is_in_package or parts[-1] in _ESTIMATOR_MODULES
    return False
