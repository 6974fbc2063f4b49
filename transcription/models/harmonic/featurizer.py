"""Pieces as examples. The cache holds waveforms, so that augmentation can work on real sound."""

from __future__ import annotations

import logging
from collections.abc import Callable, Mapping

import numpy as np

from estimator_trainer import HParams
from estimator_trainer.audio.sources import AudioSource
from transcription.data.featurizer import LabelledFrames, Shapes
from transcription.data.rows import Blocks, Rows
from transcription.data.stored import Stored
from transcription.models.harmonic.defaults import part_names
from transcription.models.harmonic.labels import draw_labels, label_shapes, playing_of
from transcription.models.harmonic.tuning import cents_of, estimate_cents, hertz_of, stored_cents
from transcription.models.harmonic.waveform import (
    FRAMES_PER_SEC,
    HOP_SAMPLES,
    ROW_SIZE,
    levelled_rows,
    with_tuning,
)
from transcription.sources.piece import Piece

__all__ = ["HarmonicFeaturizer"]

_log = logging.getLogger(__name__)


class HarmonicFeaturizer:
    """What only training needs is imported when it does: transcribing does without SciPy."""

    def __init__(self, hparams: HParams, training: bool = False) -> None:
        self._hparams, self._parts = hparams, part_names(hparams)
        self.shapes = Shapes((ROW_SIZE,), label_shapes(len(self._parts)))
        self.cache_key = {"featurizer": "harmonic", "version": 2}
        self.sustain: bool = hparams.apply_sustain
        self.excerpt_secs: float = hparams.excerpt_frames / FRAMES_PER_SEC
        if training and hparams.transform_audio:
            from transcription.models.harmonic.surroundings import load_surroundings

            # A wrong folder is named before any slow work.
            load_surroundings(hparams.rooms_path, hparams.noise_path)

    def prepare(self, piece: Piece) -> Mapping[str, Blocks]:
        rows = levelled_rows(piece.audio)
        return {
            "rows": (block[:, :HOP_SAMPLES].astype(np.float16) for block in rows.blocks()),
            "cents": np.array([estimate_cents(rows)]),
        }

    def spectrogram(self, path: AudioSource) -> Rows:
        rows = levelled_rows(path)
        if self._hparams.tuning_hz:
            cents = cents_of(self._hparams.tuning_hz)
        elif cents := estimate_cents(rows):
            _log.info("Following a tuning of A4 = %.0f Hz (%+d cents).", hertz_of(cents), cents)
        # Rounded as in the cache, so that evaluation scores the very notes that get written.
        return rows.changed(lambda block: with_tuning(block.astype(np.float16), cents))

    def whole(self, stored: Stored) -> LabelledFrames:
        rows = with_tuning(stored["rows"][:], stored_cents(stored, self._hparams.tuning_hz))
        player = playing_of(stored.notes())
        return LabelledFrames(rows, draw_labels([player], len(rows), self._parts))

    def excerpt(
        self, stored: Stored, rng: np.random.Generator, draw_another: Callable[[], Stored]
    ) -> LabelledFrames:
        from transcription.models.harmonic.excerpts import draw_excerpt

        return draw_excerpt(self._hparams, stored, rng, draw_another)
