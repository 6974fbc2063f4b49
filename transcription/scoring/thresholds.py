"""Choosing a family's decoding thresholds on held-out pieces."""

from __future__ import annotations

import dataclasses
import logging
from collections.abc import Mapping, Sequence

import numpy as np

import estimator_trainer as et
from estimator_trainer.runs.figures import print_figures
from transcription.data.corpus import load_corpus
from transcription.metrics import labelled_notes, match_notes, mean_scores, piece_scores
from transcription.models.family import Family, Outputs
from transcription.models.runs import Model
from transcription.notes import Notes
from transcription.transcriber import Transcriber

_log = logging.getLogger(__name__)

_CANDIDATES = {
    "onset": (0.2, 0.25, 0.3, 0.35, 0.4, 0.45, 0.5, 0.55, 0.6, 0.65, 0.7),
    "frame": (0.1, 0.2, 0.3, 0.4, 0.5, 0.6),
    "offset": (0.3, 0.5, 0.7, 0.95),
}


def tune_thresholds(run: et.Run, model: Model, examples_path: str) -> None:
    """Chooses the decoding thresholds of the run's newest checkpoint, and stores them."""
    trained = dataclasses.replace(model, checkpoint=run.checkpoint().checkpoint)
    pieces = _held_out_outputs(trained, examples_path)
    chosen = choose_thresholds(model.family(), pieces)
    _log.info("Chosen on %s: %s", examples_path, ",".join(f"{k}={v}" for k, v in chosen.items()))
    run.amend(model.record(), chosen)
    _print_scores("after", model.family().with_hparams(chosen), pieces)


def print_held_out_scores(when: str, model: Model, examples_path: str) -> None:
    """Prints the model's F1 scores as `<when>/scores/*`."""
    _print_scores(when, model.family(), _held_out_outputs(model, examples_path))


def choose_thresholds(family: Family, pieces: Sequence[tuple[Outputs, Notes]]) -> dict[str, float]:
    """The onset threshold with the best note F1, then the others by note F1 with offsets.

    A threshold of 0 switches its output off, and stays as it is.
    """
    best: dict[str, float] = {}
    for head, candidates in _CANDIDATES.items():
        name = f"predict_{head}_threshold"
        if f"{head}_probs" in family.output_names and (present := family.hparams.get(name)):
            # The present value comes first, so that it stays unless another is better.
            options = [best | {name: value} for value in (present, *candidates)]
            best = max(options, key=lambda x: _mean_f1(family, x, pieces, head != "onset"))
    return best


def _mean_f1(
    family: Family,
    thresholds: Mapping[str, float],
    pieces: Sequence[tuple[Outputs, Notes]],
    with_offsets: bool,
) -> float:
    changed = family.with_hparams(thresholds)
    scores = []
    for outputs, labels in pieces:
        decoded = changed.notes([outputs])
        reference, estimate = labelled_notes(labels, decoded, with_offsets=with_offsets)
        hits = len(match_notes(reference, estimate, with_offsets=with_offsets))
        scores.append(2 * hits / max(len(reference) + len(estimate), 1))
    return float(np.mean(scores))


def _held_out_outputs(model: Model, examples_path: str) -> list[tuple[Outputs, Notes]]:
    """The network's outputs for each piece, and its true notes."""
    pieces = []
    with model.explaining_mismatch(), Transcriber(model) as transcriber:
        corpus = load_corpus(examples_path, transcriber.featurizer, split="validation")
        for example in map(corpus.whole, range(len(corpus))):
            spec, notes = example.for_scores()
            assert notes is not None
            pieces.append((transcriber.all_outputs(spec), notes))
    return pieces


def _print_scores(when: str, family: Family, pieces: list[tuple[Outputs, Notes]]) -> None:
    means = mean_scores([piece_scores(true, family.notes([outputs])) for outputs, true in pieces])
    names = [name for name in means if not name.endswith(("precision", "recall"))]
    print_figures({f"{when}/{name}": means[name] for name in names})
