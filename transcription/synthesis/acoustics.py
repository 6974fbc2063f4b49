"""What an acoustic piano adds to its notes, and a sound font lacks.

Dampers land late, a string rings on through its next strike, open strings resonate under the
pedal, each string reaches the microphone by paths of its own, and keys and pedal make noises.
Those noises are most of what tells a listener that a key was released while the pedal was down.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable

import numpy as np
import scipy.signal
from numpy.typing import NDArray

from transcription.notes import MIN_PITCH, NUM_KEYS, Notes, hertz
from transcription.synthesis.pairs import SAMPLE_RATE, TAIL_SECS

Audio = NDArray[np.float32]
Play = Callable[[Notes], Audio]

# The shares of instruments that have each effect. A digital piano may have none.
_RINGING_SHARE, _RESONANT_SHARE, _NOISY_SHARE = 0.6, 0.75, 0.7
# The keys are dealt into this many groups, each with its own reflections inside the case.
_KEY_GROUPS, _REFLECTIONS, _REFLECTION_SECS = 4, 6, 0.008
_RESONANCE_SECS = 3
_DAMPED_SECS = 0.4  # How much of the resonance is kept after the pedal rises.


def play_acoustically(sounding: Notes, keys: Notes, play: Play, rng: np.random.Generator) -> Audio:
    """The sound of a performance on a random piano.

    Args:
        sounding: The notes, held by the pedal.
        keys: The same notes, ending where their keys were released.
        play: An instrument that plays bare notes.
        rng: Chooses the piano.
    """
    lags = rng.normal(rng.uniform(-0.01, 0.03), 0.01, len(sounding))
    ends = np.maximum(sounding.offset_secs + lags, sounding.onset_secs + 0.03)
    damped = dataclasses.replace(sounding, offset_secs=ends)
    layers = _ringing_layers(damped) if rng.random() < _RINGING_SHARE else [damped]
    audio = np.zeros(round((ends.max() + TAIL_SECS) * SAMPLE_RATE), np.float32)
    groups, strength = rng.integers(_KEY_GROUPS, size=128), rng.uniform(0, 0.3)
    for group in range(_KEY_GROUPS):
        delays = np.append(0, rng.uniform(0, _REFLECTION_SECS * SAMPLE_RATE, _REFLECTIONS))
        gains = np.append(1, rng.normal(0, strength, _REFLECTIONS))
        for layer in layers:
            if len(notes := layer.select(groups[layer.pitches] == group)):
                sound = play(notes)
                for delay, gain in zip(delays, gains / np.linalg.norm(gains), strict=True):
                    _add(audio, sound * np.float32(gain), int(delay))
    if rng.random() < _RESONANT_SHARE:
        audio += _resonance(audio, keys.pedal_secs, rng)
    if rng.random() < _NOISY_SHARE:
        audio += _action_noise(audio, keys, rng)
    return audio


def _ringing_layers(notes: Notes) -> list[Notes]:
    """Strikes of an undamped string in two alternating sets, each ringing through the other's."""
    notes = notes.select(np.lexsort((notes.onset_secs, notes.pitches)))
    ends, layer = notes.offset_secs.copy(), np.zeros(len(notes), bool)
    same_key = np.diff(notes.pitches) == 0
    for index in np.flatnonzero(same_key & (ends[:-1] > notes.onset_secs[1:] - 0.04)):
        ends[index] = notes.offset_secs[index + 1]
        layer[index + 1] = not layer[index]
    notes = dataclasses.replace(notes, offset_secs=ends)
    return [notes.select(~layer), notes.select(layer)]


def _resonance(audio: Audio, pedal_secs: NDArray[np.float64], rng: np.random.Generator) -> Audio:
    """What all the strings pick up during each press, and the brush of the rising dampers."""
    strings = _open_strings(rng)
    brush = _level(audio) * _gain(rng.uniform(-40, -15)) * np.hanning(SAMPLE_RATE // 10)
    damping = np.exp(-np.arange(0, _DAMPED_SECS, 1 / SAMPLE_RATE) / rng.uniform(0.04, 0.1))
    echo, pedalled_energy = np.zeros_like(audio), 0.0
    for down, up in np.rint(pedal_secs * SAMPLE_RATE).astype(int):
        pedalled = audio[down:up].copy()
        if len(pedalled) > len(brush):
            pedalled_energy += float(pedalled @ pedalled)
            pedalled[: len(brush)] += rng.normal(0, rng.uniform(0.3, 1.5), len(brush)) * brush
            ringing = scipy.signal.fftconvolve(pedalled, strings)[: len(pedalled) + len(damping)]
            ringing[len(pedalled) :] *= damping
            _add(echo, ringing, down)
    balance = (pedalled_energy / max(float(echo @ echo), 1e-20)) ** 0.5
    return echo * np.float32(balance * _gain(rng.uniform(-22, -7)))


def _open_strings(rng: np.random.Generator) -> Audio:
    """The impulse response of every string's first partials."""
    size = _RESONANCE_SECS * SAMPLE_RATE
    number = np.arange(1, 13)
    pitches = MIN_PITCH + np.arange(NUM_KEYS) + rng.normal(0, 0.05, NUM_KEYS)
    hz = np.outer(hertz(pitches), number * np.sqrt(1 + 3e-4 * number**2)).ravel()
    hz = hz[hz < 0.45 * SAMPLE_RATE]
    weights = np.exp(2j * np.pi * rng.random(len(hz))) * hz / np.hypot(hz, 120) / (1 + hz / 1500)
    spectrum = np.zeros(size // 2 + 1, complex)
    np.add.at(spectrum, np.rint(hz * _RESONANCE_SECS).astype(int), weights)
    decay = np.exp(-np.arange(size) / SAMPLE_RATE / rng.uniform(0.5, 1.1))
    return (np.fft.irfft(spectrum) * decay).astype(np.float32)


def _action_noise(audio: Audio, keys: Notes, rng: np.random.Generator) -> Audio:
    """Keys that hit their bed and fall back, and the pedal's thuds."""
    noise, level = np.zeros_like(audio), _level(audio)
    force = keys.velocities / keys.velocities.mean()
    presses = np.ones(len(keys.pedal_secs))
    # When, how hard, the range of loudness against the music in dB, and the highest tone in Hz.
    for times, forces, quietest, loudest, top_hz in (
        (keys.onset_secs + 0.003, force**1.5, -30, -8, 1500),
        (keys.offset_secs + rng.uniform(0.01, 0.05), force**0.5, -40, -18, 2500),
        (keys.pedal_secs[:, 0], presses, -38, -14, 400),
        (keys.pedal_secs[:, 1] + 0.03, presses, -34, -10, 400),
    ):
        gain = level * _gain(rng.uniform(quietest, loudest))
        knocks = _knocks(rng, top_hz * rng.uniform(0.25, 1))
        for secs, strength in zip(times, forces, strict=True):
            knock = knocks[rng.integers(len(knocks))] * gain * strength * _gain(rng.normal(0, 3))
            _add(noise, knock, round(secs * SAMPLE_RATE))
    return noise


def _knocks(rng: np.random.Generator, cutoff_hz: float) -> NDArray[np.float64]:
    """[knocks, samples]: dull, decaying noises whose loud start has an RMS of about 1."""
    secs = np.arange(SAMPLE_RATE // 5) / SAMPLE_RATE
    band = scipy.signal.butter(rng.integers(1, 3), [35, cutoff_hz], "band", fs=SAMPLE_RATE)
    noise = scipy.signal.lfilter(*band, rng.standard_normal((12, len(secs))))
    return noise / noise.std() * np.exp(-secs / rng.uniform(0.012, 0.045))


def _add(audio: Audio, sound: NDArray[np.floating], start: int) -> None:
    place = audio[max(start, 0) :][: len(sound)]
    place += sound[: len(place)]


def _level(audio: Audio) -> float:
    return float(audio.std())


def _gain(decibels: float) -> float:
    return 10 ** (decibels / 20)
