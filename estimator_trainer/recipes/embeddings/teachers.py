"""Frozen networks that map a batch of 16 kHz audio to one named output, on NumPy arrays."""

import threading
import warnings
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from estimator_trainer.errors import UserError, did_you_mean, import_extra
from estimator_trainer.recipes.embeddings.frontend import (
    BANDS,
    PATCH_FRAMES,
    SAMPLE_RATE,
    patches_of,
)

Floats = NDArray[np.float32]
Teacher = Callable[[Floats], Floats]
"""[batch, samples] to [batch, ...]."""

# Each output's tensor in the int8 YAMNet, and its shape. The maps are named as VGGish's are.
_YAMNET = {
    "pool1": (65, (48, 32, 64)),
    "pool2": (69, (24, 16, 128)),
    "pool3": (73, (12, 8, 256)),
    "pool4": (85, (6, 4, 512)),
    "embedding": (90, (1024,)),
    "scores": (93, (521,)),
}
_LOADING_ERRORS = (
    OSError,
    ValueError,
    TypeError,
    LookupError,
    AttributeError,
    ImportError,
    tf.errors.OpError,
)


def load_teacher(path: str, output_key: str) -> Teacher:
    """The output `output_key` of the SavedModel folder or YAMNet's `.tflite` file at `path`.

    Call it outside any graph.
    """
    if Path(path).is_dir():
        return _SavedModelTeacher(path, output_key)
    if Path(path).is_file():
        return _Yamnet(path, output_key)
    raise UserError(
        f"There is no teacher at {path}. Download it, and name its SavedModel folder or YAMNet's "
        ".tflite file."
    )


def load_saved_model(path: str | Path) -> Any:
    """The SavedModel at `path`. For the slots of a Keras 2 optimizer, TensorFlow needs tf-keras."""
    try:
        return tf.saved_model.load(str(path))
    except _LOADING_ERRORS as error:
        raise UserError(f"{path} can't be loaded as a SavedModel: {_reason(error)}") from None


class _SavedModelTeacher:
    """Uses the default signature, or else calls the model with the audio and its rate."""

    def __init__(self, path: str, output_key: str) -> None:
        self._path, self._key = path, output_key
        self._model = load_saved_model(path)

    def __call__(self, audio: Floats) -> Floats:
        try:
            outputs = self._outputs(tf.constant(audio))
        except _LOADING_ERRORS as error:
            raise UserError(
                f"The teacher {self._path} doesn't take audio shaped {list(audio.shape)} and a "
                f"sample rate: {_reason(error)}"
            ) from None
        if isinstance(outputs, list | tuple):  # Named as a signature would name them.
            outputs = {f"output_{index}": output for index, output in enumerate(outputs)}
        elif not isinstance(outputs, Mapping):
            outputs = {"embedding": outputs}
        _check_key(self._key, outputs, self._path)
        result = np.asarray(outputs[self._key], np.float32)
        if result.shape[:1] != audio.shape[:1]:
            raise UserError(
                f"The teacher's output {self._key!r} has the shape {list(result.shape)} for "
                f"{len(audio)} clips. Choose one with a row for each clip."
            )
        return result

    def _outputs(self, audio: tf.Tensor) -> Any:
        signature = self._model.signatures.get(tf.saved_model.DEFAULT_SERVING_SIGNATURE_DEF_KEY)
        if signature is None:
            return self._model(audio, SAMPLE_RATE)
        inputs = signature.structured_input_signature[1]
        rates = {
            name: tf.constant(SAMPLE_RATE, spec.dtype)
            for name, spec in inputs.items()
            if spec.shape.rank == 0 or spec.dtype.is_integer
        }
        return signature(**dict.fromkeys(inputs, audio) | rates)


class _Yamnet:
    """Audio longer than a second gives the mean over its patches, as a student's does."""

    def __init__(self, path: str, output_key: str) -> None:
        _check_key(output_key, _YAMNET, path)
        litert = import_extra("ai_edge_litert.interpreter", "litert")
        self._lock = threading.Lock()
        self._index, self._shape = _YAMNET[output_key]
        try:
            # It warns of the memory that inner tensors take, and we need them.
            with warnings.catch_warnings(action="ignore"):
                self._interpreter = litert.Interpreter(path, experimental_preserve_all_tensors=True)
            self._interpreter.allocate_tensors()
            tensors = {tensor["index"]: tensor for tensor in self._interpreter.get_tensor_details()}
        except (ValueError, RuntimeError):
            tensors = {}
        expected = [(0, (PATCH_FRAMES, BANDS)), *_YAMNET.values()]
        if any(
            index not in tensors or tuple(tensors[index]["shape"][-len(shape) :]) != shape
            for index, shape in expected
        ):
            raise UserError(
                f"{path} is not yamnet_spectra_in.tflite. Any other teacher must be a SavedModel "
                "folder."
            )
        self._scale, self._zero = tensors[self._index]["quantization"]

    def __call__(self, audio: Floats) -> Floats:
        with self._lock:
            return np.stack([np.mean(list(map(self._run, clip)), 0) for clip in patches_of(audio)])

    def _run(self, patch: Floats) -> Floats:
        self._interpreter.set_tensor(0, patch[None])
        self._interpreter.invoke()
        values = self._interpreter.get_tensor(self._index).reshape(self._shape).astype(np.float32)
        return (values - self._zero) * (self._scale or 1)


def _check_key(key: str, known: Iterable[str], path: str) -> None:
    if key not in known:
        raise UserError(
            f"The teacher {path} has no output {key!r}, only {', '.join(known)}."
            f"{did_you_mean(key, known)}"
        )


def _reason(error: Exception) -> str:
    """TensorFlow's messages start with a stack or a dump of the input, and end with the cause."""
    lines = [line.strip() for line in str(error).splitlines() if line.strip(" \t")]
    causes = [line for line in lines if not line.startswith("[[")] or [repr(error)]
    return causes[-1 if isinstance(error, tf.errors.OpError) else 0].partition("Received")[0][:200]
