"""A model set against a data set: what the evaluator and the one-shot test share."""

from __future__ import annotations

import functools
import logging
import os
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

import estimator_trainer as et
from estimator_trainer.audio.decode import read_audio
from transcription.data.corpus import load_corpus
from transcription.data.input_fn import make_input_fn
from transcription.models.model_fn import PieceListener, make_model_fn
from transcription.models.runs import Model
from transcription.notes import Notes

__all__ = ["Scoring"]

_log = logging.getLogger(__name__)

_REPORT_SAMPLE_RATE = 16000
_PEDAL_CONVENTIONS = {
    True: "True notes last while the sustain pedal holds them (apply_sustain=true)",
    False: "True notes end when the key is released (apply_sustain=false)",
}


class Scoring:
    """Pieces go through one at a time, because padding would change a network's outputs."""

    def __init__(self, model: Model, examples_path: str, split: str, num_batches: int | None):
        hp = model.hparams
        self._model, self._graph, self._examples_path = model, model.graph(), examples_path
        self._corpus = load_corpus(examples_path, self._graph.family.featurizer(), split=split)
        self.input_fn = make_input_fn(self._corpus, batch_size=1, training=False)
        #: As many pieces as `num_batches` of the original's batches held, or `None` for all.
        self.num_pieces = (num_batches or 0) * hp.get("eval_batch_size", hp.batch_size) or None
        self._truncation = None
        for name in ("truncated_length", "truncated_length_secs"):
            if hp.get(name):
                self._truncation = f"{name}={hp.get(name)} cuts each piece; 0 scores whole pieces."
                _log.info("%s", self._truncation)

    def estimator(self, on_piece: PieceListener | None = None) -> et.Estimator:
        checkpoint = str(self._model.checkpoint)
        return et.Estimator(
            make_model_fn(self._graph, on_piece),
            os.path.dirname(checkpoint) or os.curdir,
            et.RunConfig(session_config=self._graph.session_config(training=False)),
            aliases=self._graph.aliases(checkpoint),
        )

    def write_report(self, path: str, pieces: Sequence[tuple[str, Notes, Notes]]) -> None:
        """`pieces` is what the estimator's listener heard."""
        from transcription.report import ScoredPiece, write_report

        scored = [
            ScoredPiece(*piece, functools.partial(self._audio, index))
            for index, piece in enumerate(pieces)
        ]
        facts = {
            "Checkpoint": str(self._model.checkpoint),
            "Data": self._examples_path,
            "Pedal": _PEDAL_CONVENTIONS[self._corpus.featurizer.sustain],
            **({"Length": self._truncation} if self._truncation else {}),
        }
        write_report(path, scored, title=f"Test of {self._model.config.name}", facts=facts)
        _log.info("The report is %s.", path)

    def _audio(self, index: int) -> NDArray[np.float32]:
        source = self._corpus.audio(index)
        if source is None:  # Preprocessed records hold none.
            return np.zeros(0, np.float32)
        return read_audio(source, _REPORT_SAMPLE_RATE)
