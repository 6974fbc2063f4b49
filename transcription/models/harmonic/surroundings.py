"""What surrounds a piano: rooms, and sounds that are not notes. Synthetic, or from users' files."""

from __future__ import annotations

import functools
import logging
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import scipy.fft
import soxr
from numpy.typing import NDArray

from estimator_trainer.audio.decode import AUDIO_SUFFIXES, audio_info, read_audio
from estimator_trainer.data.files import find_files
from estimator_trainer.errors import UserError
from transcription.models.harmonic.waveform import HOP_SAMPLES, LEVEL, SAMPLE_RATE

__all__ = ["ROOM_ROWS", "Surroundings", "load_surroundings"]

_log = logging.getLogger(__name__)

Rng = np.random.Generator
Samples = NDArray[np.float32]
# Recordings by folder. Each folder is drawn equally often, so many short files don't swamp others.
Library = tuple[tuple[NDArray[np.float16], ...], ...]

# The length of a room's response.
ROOM_ROWS = 38
_ROOM_SAMPLES = ROOM_ROWS * HOP_SAMPLES
_DIRECT_SAMPLES = 40  # The direct sound's part of a response.
_NUM_SYNTHETIC_ROOMS = 96
# Where there are recordings, the shares of rooms and of noises that are taken from them.
_REAL_ROOM_SHARE, _REAL_NOISE_SHARE = 0.65, 0.7
_MAX_HOURS = 10


class Surroundings(NamedTuple):
    rooms: Library = ()
    noises: Library = ()

    def echoes(self, rng: Rng) -> Samples:
        """A room's response without its direct sound, of unit energy."""
        if self.rooms and rng.random() < _REAL_ROOM_SHARE:
            folder = self.rooms[rng.integers(len(self.rooms))]
            return folder[rng.integers(len(folder))].astype(np.float32)
        return _synthetic_echoes(int(rng.integers(_NUM_SYNTHETIC_ROOMS)))

    def noise(self, rng: Rng, size: int) -> Samples:
        """`size` samples that hold no notes, about as loud as the music."""
        if self.noises and rng.random() < _REAL_NOISE_SHARE:
            return _recorded_noise(self.noises[rng.integers(len(self.noises))], rng, size)
        make = (_metronome, _metronome, _claps, _bumps)[rng.integers(4)]
        return _levelled(make(rng, size))


@functools.lru_cache(1)
def load_surroundings(rooms_path: str, noise_path: str) -> Surroundings:
    """Reads a folder of impulse responses and one of noises. Either name may be empty."""
    return Surroundings(
        _load(rooms_path, "rooms_path", _aligned_echoes), _load(noise_path, "noise_path", _levelled)
    )


def _load(place: str, hparam: str, prepare: Callable[[Samples], Samples]) -> Library:
    if not place:
        return ()
    path = Path(place).expanduser()
    folders: dict[Path, list[NDArray[np.float16]]] = defaultdict(list)
    secs = 0.0
    for file in [path] if path.is_file() else find_files(path, AUDIO_SUFFIXES):
        try:
            secs += audio_info(file).secs
            if secs > _MAX_HOURS * 3600:
                break
            samples = prepare(read_audio(file, SAMPLE_RATE))
        except UserError as error:
            _log.warning("Skipped: %s", error)
            continue
        if samples.any():
            folders[file.parent].append(samples.astype(np.float16))
        else:
            _log.warning("Skipped: %s has no sound to use.", file)
    if secs > _MAX_HOURS * 3600:
        raise UserError(f"{hparam}={place} holds over {_MAX_HOURS} hours: name a part of it.")
    if not folders:
        raise UserError(f"{hparam}={place} has no usable audio: name a folder of recordings.")
    _log.info("%s: %d recordings.", place, sum(map(len, folders.values())))
    return tuple(map(tuple, folders.values()))


def _aligned_echoes(response: Samples) -> Samples:
    if not response.any():
        return response
    direct = np.argmax(np.abs(response) >= 0.5 * np.abs(response).max())
    echoes = response[direct : direct + _ROOM_SAMPLES].copy()
    echoes[:_DIRECT_SAMPLES] = 0
    # A hall that is cut off would end with a click.
    echoes *= np.minimum(np.linspace(5, 0, _ROOM_SAMPLES), 1)[: len(echoes)]
    return echoes / max(float(np.linalg.norm(echoes)), 1e-20)


@functools.lru_cache(_NUM_SYNTHETIC_ROOMS)
def _synthetic_echoes(index: int) -> Samples:
    """A few reflections, then decaying noise."""
    rng = np.random.default_rng(index)
    secs = np.arange(_ROOM_SAMPLES) / SAMPLE_RATE
    decay_secs = np.exp(rng.uniform(np.log(0.2), np.log(2.2)))  # To -60 dB.
    noise = rng.standard_normal(_ROOM_SAMPLES)
    hz = np.fft.rfftfreq(_ROOM_SAMPLES, 1 / SAMPLE_RATE)
    highness = np.clip(np.log2(np.maximum(hz, 1) / 500) / 3.5, 0, 1)
    treble = np.fft.irfft(np.fft.rfft(noise) * highness)
    echoes = (noise - treble) * 1e-3 ** (secs / decay_secs)
    echoes += treble * 1e-3 ** (secs / (decay_secs * rng.uniform(0.35, 0.9)))
    echoes *= np.clip((secs - rng.uniform(0.002, 0.02)) / rng.uniform(0.002, 0.03), 0, 1)
    echoes /= np.linalg.norm(echoes)
    reflections = (rng.uniform(0.002, 0.04, 8) * SAMPLE_RATE).astype(int)
    echoes[reflections] += rng.normal(0, rng.uniform(0, 0.25), len(reflections))
    return (echoes / np.linalg.norm(echoes)).astype(np.float32)


def _recorded_noise(folder: tuple[NDArray[np.float16], ...], rng: Rng, size: int) -> Samples:
    """Recordings one after another. Playing them faster turns men's voices into others'."""
    speed = np.exp(rng.uniform(-0.2, 0.55))
    samples = np.zeros(int(size * speed) + HOP_SAMPLES, np.float32)
    position = 0
    while position < len(samples):
        recording = folder[rng.integers(len(folder))]
        part = recording[rng.integers(max(len(recording) - len(samples), 0) + 1) :]
        part = part[: len(samples) - position]
        samples[position : position + len(part)] = part
        position += len(part) + int(rng.exponential(0.1 * SAMPLE_RATE))
    return soxr.resample(samples, speed, 1, "LQ")[:size]


def _metronome(rng: Rng, size: int) -> Samples:
    """Even ticks or beeps."""
    secs = np.arange(SAMPLE_RATE // 8) / SAMPLE_RATE
    hz = np.exp(rng.uniform(np.log(400), np.log(4000), (rng.choice([1, 1, 2, 5]), 1)))
    tick = np.sin(2 * np.pi * hz * secs).sum(axis=0) * np.exp(-secs / rng.uniform(0.003, 0.03))
    tick += rng.choice([0, 1]) * rng.standard_normal(len(secs)) * np.exp(-secs / 0.003)
    period = int(rng.uniform(0.25, 1.2) * SAMPLE_RATE)
    strikes = np.zeros(size)
    strikes[rng.integers(min(period, size)) :: period] = 1
    return _convolved(strikes, tick)


def _claps(rng: Rng, size: int) -> Samples:
    """From a few clicks to applause."""
    hands = [_knocks(rng, size, rng.choice([0.5, 4, 30]), (600, 4000), 0.008) for _ in range(3)]
    return np.sum(hands, axis=0)


def _bumps(rng: Rng, size: int) -> Samples:
    """Steps, doors and a knocked microphone."""
    return _knocks(rng, size, 1, (40, 700), 0.05)


def _knocks(
    rng: Rng, size: int, per_sec: float, hz_range: tuple[float, float], longest_secs: float
) -> Samples:
    secs = np.arange(SAMPLE_RATE // 4) / SAMPLE_RATE
    hz = np.maximum(np.fft.rfftfreq(len(secs), 1 / SAMPLE_RATE), 1)
    centre = np.exp(rng.uniform(*np.log(hz_range)))
    resonance = 1 / np.hypot(1, rng.uniform(0.5, 5) * (hz / centre - centre / hz))
    knock = np.fft.irfft(np.fft.rfft(rng.standard_normal(len(secs))) * resonance)
    knock *= np.exp(-secs / (longest_secs * rng.uniform(0.3, 1)))
    strikes = np.zeros(size)
    count = 1 + rng.poisson(per_sec * size / SAMPLE_RATE)
    strikes[rng.integers(size, size=count)] = rng.lognormal(0, 0.5, count)
    return _convolved(strikes, knock)


def _convolved(strikes: NDArray[np.float64], sound: NDArray[np.float64]) -> Samples:
    strokes, tone = (scipy.fft.rfft(x.astype(np.float32), len(strikes)) for x in (strikes, sound))
    return scipy.fft.irfft(strokes * tone, len(strikes))


def _levelled(samples: Samples) -> Samples:
    rows = np.pad(samples, (0, -len(samples) % HOP_SAMPLES)).reshape(-1, HOP_SAMPLES)
    amplitudes = np.sqrt(np.mean(np.square(rows), axis=1))
    return samples * np.float32(LEVEL * amplitudes.sum() / max(amplitudes @ amplitudes, 1e-30))
