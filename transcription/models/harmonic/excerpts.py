"""Training examples: random stretches of cached pieces, changed afresh each time."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable

import numpy as np
import soxr
from numpy.typing import NDArray

from estimator_trainer import HParams
from transcription.data.featurizer import LabelledFrames
from transcription.data.stored import Stored
from transcription.models.harmonic.augmentation import record
from transcription.models.harmonic.defaults import part_names
from transcription.models.harmonic.labels import Playing, draw_labels, playing_of
from transcription.models.harmonic.surroundings import ROOM_ROWS, load_surroundings
from transcription.models.harmonic.tuning import stored_cents
from transcription.models.harmonic.waveform import (
    FRAMES_PER_SEC,
    HOP_SAMPLES,
    MARGIN_ROWS,
    with_tuning,
)

__all__ = ["draw_excerpt"]

_DETUNING_SEMITONES = 0.1
_NOISE_ALONE_SHARE = 0.12  # Of the excerpts that have noise.
# A velocity goes with this power of its note's amplitude.
_VELOCITY_EXPONENT = 0.4


def draw_excerpt(
    hparams: HParams, stored: Stored, rng: np.random.Generator, draw_another: Callable[[], Stored]
) -> LabelledFrames:
    """It has `MARGIN_ROWS` more rows of sound than of labels at either end."""
    lead_rows = ROOM_ROWS + MARGIN_ROWS
    num_rows = lead_rows + hparams.excerpt_frames + MARGIN_ROWS
    samples, player = _cut(hparams, stored, rng, num_rows)
    players, lead_secs = [player], lead_rows / FRAMES_PER_SEC
    if hparams.transform_audio:
        surroundings = load_surroundings(hparams.rooms_path, hparams.noise_path)
        if rng.random() < hparams.mix_share:
            other_samples, other = _cut(hparams, draw_another(), rng, num_rows)
            gain = 10 ** (rng.uniform(-12, 0) / 20)
            samples = samples + np.float32(gain) * other_samples
            players.append(_louder(other, gain))
        if rng.random() < hparams.noise_share:
            noise = surroundings.noise(rng, len(samples))
            if rng.random() < _NOISE_ALONE_SHARE:
                samples, players = noise, []
            else:
                samples = samples + np.float32(10 ** (rng.uniform(-26, 3) / 20)) * noise
        take = record(samples, rng, surroundings, hparams.reverb_share, hparams.soundboard_share)
        samples, players = take.samples, [_louder(x, take.gain) for x in players]
        lead_secs += take.delay_secs
    labels = draw_labels(
        [x.moved(lead_secs) for x in players], hparams.excerpt_frames, part_names(hparams)
    )
    rows = with_tuning(samples.reshape(num_rows, -1)[ROOM_ROWS:], 0)
    return LabelledFrames(rows, labels, hparams.excerpt_frames)


def _cut(
    hparams: HParams, stored: Stored, rng: np.random.Generator, num_rows: int
) -> tuple[NDArray[np.float32], Playing]:
    """A random stretch, played faster or slower to tune and transpose it, and its notes."""
    semitones, speed = 0, 2 ** (-stored_cents(stored, hparams.tuning_hz) / 1200)
    if hparams.transform_audio:
        most = hparams.max_transposition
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
    player = playing_of(stored.notes())
    return samples[: num_rows * HOP_SAMPLES], player.moved(start / FRAMES_PER_SEC, speed, semitones)


def _louder(player: Playing, gain: float) -> Playing:
    return dataclasses.replace(
        player, velocity_scale=player.velocity_scale * gain**_VELOCITY_EXPONENT
    )
