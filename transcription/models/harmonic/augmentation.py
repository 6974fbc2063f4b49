"""Training examples: random excerpts, given a random room, noise, microphone and codec.

Room, equaliser and hiss are all applied in one pair of FFTs, which keeps them to a few percent of
a training step.
"""

from __future__ import annotations

import dataclasses
import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy.fft
import soxr
from numpy.typing import NDArray

from estimator_trainer import HParams
from transcription.data.featurizer import LabelledFrames
from transcription.data.stored import Stored
from transcription.models.harmonic.defaults import part_names
from transcription.models.harmonic.labels import Playing, draw_labels, playing_of
from transcription.models.harmonic.surroundings import ROOM_ROWS, Surroundings, load_surroundings
from transcription.models.harmonic.waveform import (
    FRAMES_PER_SEC,
    HOP_SAMPLES,
    LEVEL,
    MARGIN_ROWS,
    SAMPLE_RATE,
    stored_cents,
    with_tuning,
)

Samples = NDArray[np.float32]

_OCTAVES = np.linspace(0, 8.4, 64)  # Above 25 Hz: where equaliser curves are drawn.
_MIDDLE_OCTAVE = 4.3  # 500 Hz.
# Labels tell when the piano played, and a microphone that hears mostly the room is far from it.
# So the network learns to place notes earlier, by up to this time multiplied by the room's share.
_FAR_SECS = 0.028
# The shares of takes that get each of a phone's faults.
_NARROW_SHARE, _COMPRESSED_SHARE, _OVERLOADED_SHARE, _CODED_SHARE = 0.15, 0.1, 0.08, 0.15
_CODEC_BAND_BINS = 8
_SOUNDBOARD_SECS, _SOUNDBOARD_DB_PER_OCTAVE = 0.06, -1.6

_DETUNING_SEMITONES = 0.1
_NOISE_ALONE_SHARE = 0.12  # Of the excerpts that have noise.
# A velocity goes with this power of its note's amplitude.
_VELOCITY_EXPONENT = 0.4


class Take(NamedTuple):
    """An excerpt as a microphone recorded it."""

    samples: Samples
    #: How long the sound is taken to have travelled: its notes are that much earlier.
    delay_secs: float
    #: By how much the middle frequencies' amplitude was multiplied.
    gain: float


def record(
    samples: Samples,
    rng: np.random.Generator,
    surroundings: Surroundings,
    reverb_share: float,
    soundboard_share: float,
) -> Take:
    """`samples` through a random microphone, and for shares of the calls a soundboard and a room.

    The echoes of the end wrap round, and spoil the first `ROOM_ROWS` rows.
    """
    size = len(samples)
    spectrum = scipy.fft.rfft(samples)
    if soundboard_share and rng.random() < soundboard_share:
        spectrum *= _soundboard(rng, size)
    delay_secs = 0.0
    if rng.random() < reverb_share:
        wet = 1 / (1 + 10 ** (rng.uniform(-12, 10) / 10))  # The room's share of the power.
        echoes = surroundings.echoes(rng)
        room = scipy.fft.rfft(echoes, size)
        spectrum *= np.float32((1 - wet) ** 0.5) + np.float32(wet**0.5) * room
        # A dot product this long would wake BLAS's threads, whose spinning halves the step rate.
        mean_echo_secs = float(np.sum(np.square(echoes) * np.arange(len(echoes)))) / SAMPLE_RATE
        delay_secs = wet * min(0.6 * mean_echo_secs, _FAR_SECS)

    gain_db = rng.uniform(-7, 7)
    colour_db = _curve(rng, 8, 4) + rng.normal(0, 2, len(_OCTAVES)) + _tilt(rng.normal(0, 1.2))
    colour_db += gain_db - colour_db[24:44].mean()
    # Small pianos and microphones lose the bass, so low notes must be known by their partials.
    colour_db -= 12 * np.maximum(rng.uniform(-1, 3.6) - _OCTAVES, 0)
    if rng.random() < _NARROW_SHARE:
        colour_db -= 60 * np.maximum(_OCTAVES - rng.uniform(7, 8.2), 0)
    spectrum *= _gains(colour_db, size)

    noise_db = _curve(rng, 6, 4) + _tilt(-rng.uniform(1, 6)) + rng.uniform(-70, -28)
    start = rng.integers(size // 2)
    spectrum += _white_noise(size)[start : start + len(spectrum)] * _gains(noise_db, size)
    samples = scipy.fft.irfft(spectrum, size)
    for share, fault in (
        (_COMPRESSED_SHARE, _compressed),
        (_OVERLOADED_SHARE, _overloaded),
        (_CODED_SHARE, _coded),
    ):
        if rng.random() < share:
            samples = fault(samples, rng)
    return Take(samples, delay_secs, 10 ** (gain_db / 20))


def _soundboard(rng: np.random.Generator, size: int) -> NDArray[np.complex64]:
    """What sets real pianos apart from sound fonts: uneven partials, and a weaker treble."""
    secs = np.arange(0, _SOUNDBOARD_SECS, 1 / SAMPLE_RATE)
    ringing = rng.standard_normal(len(secs)) * np.exp(-secs / rng.uniform(0.003, 0.015))
    ringing *= rng.uniform(0.2, 0.9) / np.linalg.norm(ringing)
    ringing[0] += 1
    response = (ringing / np.linalg.norm(ringing)).astype(np.float32)
    return scipy.fft.rfft(response, size) * _gains(_tilt(_SOUNDBOARD_DB_PER_OCTAVE), size)


def _compressed(samples: Samples, rng: np.random.Generator) -> Samples:
    """An automatic gain, which ducks at once and recovers slowly."""
    levels = np.log(samples.reshape(-1, HOP_SAMPLES).std(axis=1) + 0.05 * LEVEL)
    recovery = rng.uniform(0.02, 0.15) * np.arange(len(levels))
    held = np.maximum.accumulate(levels + recovery) - recovery
    gains = np.exp(rng.uniform(0.3, 0.8) * (held.mean() - held))
    rows = np.arange(len(samples)) / HOP_SAMPLES - 0.5
    return samples * np.interp(rows, np.arange(len(gains)), gains).astype(np.float32)


def _overloaded(samples: Samples, rng: np.random.Generator) -> Samples:
    ceiling = np.float32(np.abs(samples).max() * rng.uniform(0.4, 1.2) + 1e-9)
    return ceiling * np.tanh(samples / ceiling)


def _coded(samples: Samples, rng: np.random.Generator) -> Samples:
    """What lossy codecs do: round short spectra, in steps that grow with each band's level."""
    half = HOP_SAMPLES // 2
    taper = np.sin(np.pi * (np.arange(HOP_SAMPLES, dtype=np.float32) + 0.5) / HOP_SAMPLES)
    halves = samples.reshape(-1, half)
    spectra = scipy.fft.dct(np.hstack([halves, np.roll(halves, -1, 0)]) * taper, norm="ortho")
    bands = spectra.reshape(len(spectra), -1, _CODEC_BAND_BINS)
    levels = np.sqrt(np.square(bands).mean(axis=2, keepdims=True))
    masked = levels.max(axis=1, keepdims=True) * 10 ** rng.uniform(-3, -1.8)
    steps = levels * rng.uniform(0.2, 0.9) + masked + 1e-12
    rounded = (np.rint(bands / steps) * steps).reshape(spectra.shape)
    windows = scipy.fft.idct(rounded, norm="ortho") * taper
    return (windows[:, :half] + np.roll(windows[:, half:], 1, 0)).ravel().astype(np.float32)


def _curve(rng: np.random.Generator, points: int, deviation_db: float) -> NDArray[np.float64]:
    knots = np.linspace(0, _OCTAVES[-1], points)
    return np.interp(_OCTAVES, knots, rng.normal(0, deviation_db, points))


def _tilt(db_per_octave: float) -> NDArray[np.float64]:
    return db_per_octave * (_OCTAVES - _MIDDLE_OCTAVE)


def _gains(curve_db: NDArray[np.float64], size: int) -> NDArray[np.float32]:
    return np.interp(_octaves(size), _OCTAVES, 10 ** (curve_db / 20)).astype(np.float32)


@functools.cache
def _octaves(size: int) -> NDArray[np.float64]:
    return np.log2(np.maximum(np.fft.rfftfreq(size, 1 / SAMPLE_RATE) / 25, 1))


@functools.cache
def _white_noise(size: int) -> NDArray[np.complex64]:
    """Any run of these values is the spectrum of `size` samples of noise at `LEVEL`."""
    values = np.random.default_rng(0).normal(0, LEVEL * (size / 2) ** 0.5, 2 * size + 2)
    return values.astype(np.float32).view(np.complex64)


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
