"""Pieces as examples. The cache holds waveforms, so that augmentation can work on real sound."""

from __future__ import annotations

import dataclasses
import logging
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
from transcription.models.harmonic.augmentation import record
from transcription.models.harmonic.labels import LABEL_SHAPES, Playing, draw_labels, relative_touch
from transcription.models.harmonic.surroundings import ROOM_ROWS, Surroundings, load_surroundings
from transcription.models.harmonic.tuning import cents_of, estimate_cents, hertz_of
from transcription.models.harmonic.waveform import (
    FRAMES_PER_SEC,
    HOP_SAMPLES,
    MARGIN_ROWS,
    ROW_SIZE,
    levelled_rows,
    with_tuning,
)

__all__ = ["HarmonicFeaturizer"]

_log = logging.getLogger(__name__)

_DETUNING_SEMITONES = 0.1
_NOISE_ALONE_SHARE = 0.12  # Of the excerpts that have noise.
# A velocity goes with this power of its note's amplitude.
_VELOCITY_EXPONENT = 0.4


class HarmonicFeaturizer:
    """A training example has `MARGIN_ROWS` more rows of sound than of labels at either end."""

    shapes = Shapes((ROW_SIZE,), LABEL_SHAPES)

    def __init__(self, hparams: HParams, training: bool = False) -> None:
        self._hparams = hparams
        self.cache_key = {"featurizer": "harmonic", "version": 2}
        self.sustain: bool = hparams.apply_sustain
        self.excerpt_secs: float = hparams.excerpt_frames / FRAMES_PER_SEC
        if training and hparams.transform_audio:
            self._surroundings()  # A wrong folder is named before any slow work.

    def prepare(self, piece: Piece) -> Mapping[str, Blocks]:
        rows = levelled_rows(piece.audio)
        return {
            "rows": (block[:, :HOP_SAMPLES].astype(np.float16) for block in rows.blocks()),
            "cents": np.array([estimate_cents(rows)]),
        }

    def spectrogram(self, path: AudioSource) -> Rows:
        rows = levelled_rows(path)
        cents = self._given_cents()
        if cents is None:
            cents = estimate_cents(rows)
            if cents:
                _log.info("Following a tuning of A4 = %.0f Hz (%+d cents).", hertz_of(cents), cents)
        # Rounded as in the cache, so that evaluation scores the very notes that get written.
        return rows.changed(lambda block: with_tuning(block.astype(np.float16), cents))

    def whole(self, stored: Stored) -> LabelledFrames:
        rows = with_tuning(stored["rows"][:], self._cents(stored))
        return LabelledFrames(rows, draw_labels([self._playing(stored)], len(rows)))

    def excerpt(
        self, stored: Stored, rng: np.random.Generator, draw_another: Callable[[], Stored]
    ) -> LabelledFrames:
        hparams = self._hparams
        lead_rows = ROOM_ROWS + MARGIN_ROWS
        num_rows = lead_rows + hparams.excerpt_frames + MARGIN_ROWS
        samples, player = self._cut(stored, rng, num_rows)
        players, lead_secs = [player], lead_rows / FRAMES_PER_SEC
        if hparams.transform_audio:
            if rng.random() < hparams.mix_share:
                other_samples, other = self._cut(draw_another(), rng, num_rows)
                gain = 10 ** (rng.uniform(-12, 0) / 20)
                samples = samples + np.float32(gain) * other_samples
                players.append(_louder(other, gain))
            if rng.random() < hparams.noise_share:
                noise = self._surroundings().noise(rng, len(samples))
                if rng.random() < _NOISE_ALONE_SHARE:
                    samples, players = noise, []
                else:
                    samples = samples + np.float32(10 ** (rng.uniform(-26, 3) / 20)) * noise
            take = record(samples, rng, self._surroundings(), hparams.reverb_share)
            samples, players = take.samples, [_louder(x, take.gain) for x in players]
            lead_secs += take.delay_secs
        labels = draw_labels([x.moved(lead_secs) for x in players], hparams.excerpt_frames)
        rows = with_tuning(samples.reshape(num_rows, -1)[ROOM_ROWS:], 0)
        return LabelledFrames(rows, labels, hparams.excerpt_frames)

    def _given_cents(self) -> float | None:
        return cents_of(self._hparams.tuning_hz) if self._hparams.tuning_hz else None

    def _cents(self, stored: Stored) -> float:
        given = self._given_cents()
        return float(stored["cents"][:][0]) if given is None else given

    def _surroundings(self) -> Surroundings:
        return load_surroundings(self._hparams.rooms_path, self._hparams.noise_path)

    def _playing(self, stored: Stored) -> Playing:
        notes = stored.notes()
        return Playing(
            notes,
            touch=relative_touch(notes) if self._hparams.network_version > 1 else 1,
            knows_pedal=len(notes.pedal_secs) > 0,
            knows_touch=len(notes) > 0 and bool(np.ptp(notes.velocities)),
        )

    def _cut(
        self, stored: Stored, rng: np.random.Generator, num_rows: int
    ) -> tuple[NDArray[np.float32], Playing]:
        """A random stretch, played faster or slower to tune and transpose it, and its notes."""
        semitones, speed = 0, 2 ** (-self._cents(stored) / 1200)
        if self._hparams.transform_audio:
            most = self._hparams.max_transposition
            semitones = int(rng.integers(-most, most + 1))
            speed *= 2 ** ((semitones + rng.normal(0, _DETUNING_SEMITONES)) / 12)
        rows, needed = stored["rows"], math.ceil(num_rows * speed) + 1
        # It may overhang either end, so that first and last notes are seen as often as others.
        start = int(rng.integers(-needed // 2, max(len(rows) - needed * 3 // 4, 0)))
        found = rows[max(start, 0) : start + needed].astype(np.float32)
        before = max(-start, 0)
        samples = np.pad(found, ((before, needed - before - len(found)), (0, 0))).ravel()
        if speed != 1:
            samples = soxr.resample(samples, speed, 1, "MQ")
        player = self._playing(stored).moved(start / FRAMES_PER_SEC, speed, semitones)
        return samples[: num_rows * HOP_SAMPLES], player


def _louder(player: Playing, gain: float) -> Playing:
    return dataclasses.replace(player, touch=player.touch * gain**_VELOCITY_EXPONENT)
