"""Standalone Keras on the files that tf-keras wrote, as `import keras` did in release 0.2.0.

Its unnamed layers count from `dense_1`, and tf-keras's from `dense`.
"""

import functools
import os
import re
from collections.abc import Callable
from typing import Any

from estimator_trainer.errors import UserError

_CURE = "Run with --with=keras==2.15.0, which makes `import keras` give tf.keras."
_FIRST_TF_KERAS = (2, 5)


def note_automatic_names(network: Any) -> None:
    """Gives each unnamed layer the attribute `_tf_keras_name`."""
    from estimator_trainer.checkpoints.keras_names import note_other_name
    from estimator_trainer.legacy.api.keras import name_in_tf_keras

    def noting(initialise: Callable[..., None]) -> Callable[..., None]:
        @functools.wraps(initialise)
        def initialise_and_note(self: Any, *args: Any, **kwargs: Any) -> None:
            given = args[0] if args else kwargs.get("name")
            initialise(self, *args, **kwargs)
            if not given:
                kind, number = name_in_tf_keras(type(self).__name__), int(self.name.split("_")[-1])
                self._tf_keras_name = f"{kind}_{number - 1}" if number > 1 else kind
                note_other_name(self.name, self._tf_keras_name)

        return initialise_and_note

    network.Layer.__init__ = noting(network.Layer.__init__)
    network.Network._base_init = noting(network.Network._base_init)
    load_weights = network.Network.load_weights

    @functools.wraps(load_weights)
    def load_or_explain(self: Any, filepath: Any, *args: Any, **kwargs: Any) -> None:
        if os.path.exists(f"{filepath}.index") and not os.path.isfile(filepath):
            raise UserError(f"{filepath} is a checkpoint of tf.keras, and not HDF5. {_CURE}")
        load_weights(self, filepath, *args, **kwargs)

    network.Network.load_weights = load_or_explain


def read_files_of_tf_keras(saving: Any) -> None:
    """Loading by name finds each layer's own weights, and a whole model is left to tf-keras."""
    load_by_name, load_model = saving.load_weights_from_hdf5_group_by_name, saving.load_model

    @functools.wraps(load_by_name)
    def load_by_stored_names(f: Any, layers: Any, *args: Any, **kwargs: Any) -> None:
        names = {layer: layer.name for layer in layers}
        try:
            for layer in layers if _is_from_tf_keras(f) else ():
                layer.name = getattr(layer, "_tf_keras_name", layer.name)
            load_by_name(f, layers, *args, **kwargs)
        finally:
            for layer, name in names.items():
                layer.name = name

    @functools.wraps(load_model)
    def load_either_model(filepath: Any, custom_objects: Any = None, compile: bool = True) -> Any:
        if not _is_model_of_tf_keras(saving.h5py, filepath):
            return load_model(filepath, custom_objects, compile)
        import tf_keras

        from estimator_trainer.logs import logger

        if any(isinstance(x, type) and _is_standalone(x) for x in (custom_objects or {}).values()):
            raise UserError(f"tf.keras saved {filepath}, and needs its own classes. {_CURE}")
        logger().warning(
            "tf.keras saved %s, so it loads as a model of tf.keras, which standalone Keras's "
            "layers and callbacks don't fit. %s",
            filepath,
            _CURE,
        )
        return tf_keras.models.load_model(filepath, custom_objects, compile)

    saving.load_weights_from_hdf5_group_by_name = load_by_stored_names
    saving.load_model = load_either_model


def _is_standalone(kind: type) -> bool:
    return any(base.__module__.startswith("keras.") for base in kind.__mro__)


def _is_model_of_tf_keras(h5py: Any, path: Any) -> bool:
    if not isinstance(path, str | os.PathLike):
        return False
    if not h5py.is_hdf5(path):
        return os.path.exists(os.path.join(path, "keras_metadata.pb"))
    with h5py.File(path, "r") as file:
        return _is_from_tf_keras(file)


def _is_from_tf_keras(group: Any) -> bool:
    version = re.findall(r"\d+", str(group.attrs.get("keras_version", "")))
    return tuple(map(int, version[:2])) >= _FIRST_TF_KERAS
