"""Pieces as examples. The cache holds waveforms, so that augmentation can work on real sound."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable, Mapping

import numpy as np
import soxr
from numpy.typing import NDArray

from estimator_trainer import HParams
from estimator_trainer.audio.sources import AudioSource
from transcription.data.featurizer import LabelledFrames, Shapes
from transcription.data.piece import Piece
from transcription.data.rows import Blocks, Rows
from transcription.data.stored import Stored
from transcription.models.harmonic.augmentation import ROOM_ROWS, record
from transcription.models.harmonic.labels import LABEL_SHAPES, draw_labels
from transcription.models.harmonic.waveform import (
    FRAMES_PER_SEC,
    HOP_SAMPLES,
    MARGIN_ROWS,
    levelled_rows,
)
from transcription.notes import Notes

__all__ = ["HarmonicFeaturizer"]

_DETUNING_SEMITONES = 0.08


class HarmonicFeaturizer:
    """A training example has `MARGIN_ROWS` more rows of sound than of labels at either end."""

    shapes = Shapes((HOP_SAMPLES,), LABEL_SHAPES)

    def __init__(self, hparams: HParams) -> None:
        self._hparams = hparams
        self.cache_key = {"featurizer": "harmonic", "version": 1}
        self.sustain: bool = hparams.apply_sustain
        self.excerpt_secs: float = hparams.excerpt_frames / FRAMES_PER_SEC

    def prepare(self, piece: Piece) -> Mapping[str, Blocks]:
        blocks = levelled_rows(piece.audio).blocks()
        return {"rows": (block.astype(np.float16) for block in blocks)}

    def spectrogram(self, source: AudioSource) -> Rows:
        # Rounded as in the cache, so that evaluation scores the very notes that get written.
        return levelled_rows(source).changed(
            lambda rows: rows.astype(np.float16).astype(np.float32)
        )

    def whole(self, stored: Stored) -> LabelledFrames:
        rows, notes = stored["rows"][:].astype(np.float32), stored.notes()
        return LabelledFrames(rows, draw_labels(notes, len(rows), len(notes.pedal_secs) > 0))

    def excerpt(
        self, stored: Stored, rng: np.random.Generator, draw_another: Callable[[], Stored]
    ) -> LabelledFrames:
        hparams = self._hparams
        lead_rows = ROOM_ROWS + MARGIN_ROWS
        num_rows = lead_rows + hparams.excerpt_frames + MARGIN_ROWS
        samples, notes = self._cut(stored, rng, num_rows)
        knows_pedal = len(notes.pedal_secs) > 0
        lead_secs = lead_rows / FRAMES_PER_SEC
        if hparams.transform_audio:
            if rng.random() < hparams.mix_share:
                other_samples, other_notes = self._cut(draw_another(), rng, num_rows)
                gain = 10 ** (rng.uniform(-12, 0) / 20)
                samples = samples + np.float32(gain) * other_samples
                # A piano's amplitude goes roughly with the square of the velocity.
                notes, knows_pedal = _joined(notes, other_notes, velocity_gain=gain**0.5), False
            samples, delay_secs = record(samples, rng, hparams.reverb_share)
            lead_secs += delay_secs
        labels = draw_labels(_moved(notes, lead_secs), hparams.excerpt_frames, knows_pedal)
        return LabelledFrames(
            samples.reshape(num_rows, -1)[ROOM_ROWS:], labels, hparams.excerpt_frames
        )

    def _cut(
        self, stored: Stored, rng: np.random.Generator, num_rows: int
    ) -> tuple[NDArray[np.float32], Notes]:
        """A random stretch, played faster or slower by a few semitones, and the piece's notes."""
        semitones, speed = 0, 1.0
        if self._hparams.transform_audio:
            most = self._hparams.max_transposition
            semitones = int(rng.integers(-most, most + 1))
            speed = 2 ** ((semitones + rng.normal(0, _DETUNING_SEMITONES)) / 12)
        rows, needed = stored["rows"], math.ceil(num_rows * speed) + 1
        # It may overhang either end, so that first and last notes are seen as often as others.
        start = int(rng.integers(-needed // 2, max(len(rows) - needed // 2, 0)))
        found = rows[max(start, 0) : start + needed].astype(np.float32)
        before = max(-start, 0)
        samples = np.pad(found, ((before, needed - before - len(found)), (0, 0))).ravel()
        if speed != 1:
            samples = soxr.resample(samples, speed, 1, "MQ")
        notes = _moved(stored.notes(), start / FRAMES_PER_SEC, speed)
        heard = (notes.offset_secs > 0) & (notes.onset_secs < num_rows / FRAMES_PER_SEC)
        notes = dataclasses.replace(notes, pitches=notes.pitches + semitones).select(heard)
        return samples[: num_rows * HOP_SAMPLES], notes


def _moved(notes: Notes, start_secs: float, speed: float = 1) -> Notes:
    return dataclasses.replace(
        notes,
        onset_secs=(notes.onset_secs - start_secs) / speed,
        offset_secs=(notes.offset_secs - start_secs) / speed,
        pedal_secs=(notes.pedal_secs - start_secs) / speed,
    )


def _joined(first: Notes, second: Notes, velocity_gain: float) -> Notes:
    return Notes(
        np.concatenate([first.onset_secs, second.onset_secs]),
        np.concatenate([first.offset_secs, second.offset_secs]),
        np.concatenate([first.pitches, second.pitches]),
        np.concatenate([first.velocities, (second.velocities * velocity_gain).astype(np.int64)]),
    )
