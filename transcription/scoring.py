"""A model set against a data set: what the evaluator and the one-shot test share."""

from __future__ import annotations

import functools
import logging
import os
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

import estimator_trainer as et
from transcription.data.corpus import load_corpus
from transcription.data.input_fn import make_input_fn
from transcription.models.model_fn import PieceListener, make_model_fn
from transcription.models.runs import Model
from transcription.notes import Notes
from transcription.report import ScoredPiece
from transcription.report.excerpt import audible
from transcription.scorecards import PEDAL_CONVENTIONS, write_scorecard

__all__ = ["Scoring"]

_log = logging.getLogger(__name__)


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

    def write_scorecard(self, folder: str, pieces: Sequence[tuple[str, Notes, Notes]]) -> None:
        """Writes the report and each piece's scores. `pieces` is what the listener heard."""
        model = self._model
        scored = [
            ScoredPiece(*piece, functools.partial(self._audio, index))
            for index, piece in enumerate(pieces)
        ]
        facts = {
            "Checkpoint": str(model.checkpoint),
            "Data": self._examples_path,
            "Pedal": PEDAL_CONVENTIONS[self._corpus.featurizer.sustain],
        }
        if self._truncation:
            facts["Length"] = self._truncation
        settings = {"config": model.config.name, **model.hparams.values()}
        title = f"Test of {model.config.name}"
        write_scorecard(folder, scored, title=title, facts=facts, settings=settings)

    def _audio(self, index: int) -> NDArray[np.float32]:
        return audible(self._corpus.audio(index))
