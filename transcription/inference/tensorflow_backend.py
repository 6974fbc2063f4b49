"""A checkpoint, run by TensorFlow."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import ClassVar

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

import estimator_trainer as et
from estimator_trainer.errors import UserError
from transcription.models.family import Outputs
from transcription.models.graph import FamilyGraph
from transcription.models.model_fn import make_model_fn
from transcription.models.runs import Model


class CheckpointBackend:
    """The graph is built and restored once, for any number of chunks of any length."""

    has_own_threads = True
    _first_process: ClassVar[int | None] = None

    def __init__(self, model: Model) -> None:
        CheckpointBackend._first_process = self._first_process or os.getpid()
        self._refuse_fork()
        graph = model.graph()
        frame_shape = graph.family.featurizer().shapes.spec
        self._predictor = _restore(model, graph, {"spec": tf.TensorSpec((1, None, *frame_shape))})

    def outputs(self, spec: NDArray[np.float32]) -> Outputs:
        self._refuse_fork()
        batch = self._predictor({"spec": spec[np.newaxis]})
        return {name: values[0] for name, values in batch.items()}

    def close(self) -> None:
        if os.getpid() == self._first_process:
            self._predictor.close()

    def _refuse_fork(self) -> None:
        """TensorFlow's threads stay behind in the parent, and a child would wait for them."""
        if os.getpid() != self._first_process:
            raise UserError(
                "This model runs on TensorFlow, which can't work in a process that was forked "
                'after it started. Use threads, or multiprocessing.get_context("spawn").'
            )


def audio_predictor(model: Model) -> et.Predictor:
    """The model as it is exported: from mono samples, in ops that TFLite has."""
    return _restore(model, model.graph(portable=True), {"audio": tf.TensorSpec([None])})


def _restore(
    model: Model, graph: FamilyGraph, signature: Mapping[str, tf.TensorSpec]
) -> et.Predictor:
    checkpoint = str(model.checkpoint)
    with model.explaining_mismatch():
        return et.Predictor(
            make_model_fn(graph),
            signature,
            checkpoint,
            config=et.RunConfig(session_config=graph.session_config(training=False)),
            aliases=graph.aliases(checkpoint),
        )
