"""Pieces for players: who plays which lines on which sound, and how they are mixed."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import scipy.fft
from numpy.typing import NDArray

from estimator_trainer.errors import UserError
from transcription.data.bends import BEND_STEP_SECS, BentNotes
from transcription.notes import Notes
from transcription.synthesis.arrangements import (
    LONGEST_NOTE_SECS,
    Line,
    Song,
    guitar_strings,
    melody,
    part,
)
from transcription.synthesis.expression import CURVE_RATE, Manner, Played, gestures, wander
from transcription.synthesis.fluidsynth import FluidSynth
from transcription.synthesis.instruments import Family, Instrument
from transcription.synthesis.pairs import SAMPLE_RATE, TAIL_SECS
from transcription.synthesis.patterns import drum_pattern
from transcription.synthesis.sampler import TONE_SECS, Sampler
from transcription.synthesis.singer import sing
from transcription.synthesis.tones import ModelledTones

__all__ = ["Stock", "Stocked", "perform"]

Rng = np.random.Generator
Samples = NDArray[np.float32]

_SUSTAINED: tuple[Family, ...] = ("bowed", "wind", "organ")
_UNISON_SECS = 0.07  # Two players who start one pitch this close together make one note.
_USUAL_VELOCITY, _VELOCITY_EXPONENT = 75, 0.4


class Stocked(NamedTuple):
    """An instrument and its sound. Without a `synth` it is modelled, afresh for each piece."""

    instrument: Instrument
    synth: FluidSynth | None


class Stock(NamedTuple):
    """What the players can choose from."""

    instruments: Sequence[Stocked]
    drum_kits: Sequence[FluidSynth] = ()

    def draw(self, rng: Rng, families: Sequence[Family], pitch: int | None = None) -> Stocked:
        """One of the `families`, and if possible one that is at home around `pitch`."""
        found = [x for x in self.instruments if x.instrument.family in families]
        if not found:
            raise UserError(
                f"These --players need a {' or '.join(families)} instrument: add a General MIDI "
                "font, or 'modelled', to --sound_fonts."
            )
        if pitch is not None:
            at_home = [
                x for x in found if x.instrument.lowest + 6 <= pitch <= x.instrument.highest - 8
            ]
            found = at_home or found
        weights = np.array([x.instrument.weight for x in found])
        return found[rng.choice(len(found), p=weights / weights.sum())]


class _Part(NamedTuple):
    #: `None` is a singer.
    stocked: Stocked | None
    lines: list[Line]
    leads: bool = False


def perform(rng: Rng, players: str, stock: Stock, secs: float) -> tuple[Samples, BentNotes]:
    """About `secs` of a new piece for one kind of `players`, and its notes."""
    parts = _ARRANGERS[players](rng, stock, secs)
    size = round((secs + LONGEST_NOTE_SECS + TAIL_SECS) * SAMPLE_RATE)
    audio, played = np.zeros(size, np.float32), []
    for each in parts:
        track = np.zeros(size, np.float32)
        gain = 10 ** (rng.normal(3 * each.leads - len(each.lines) / 2, 2.5) / 20)
        played += [x._replace(level=x.level * gain) for x in _play(rng, each, track)]
        audio += np.float32(gain) * _coloured(rng, track)
    if players == "band" and stock.drum_kits:
        kit = stock.drum_kits[int(rng.integers(len(stock.drum_kits)))]
        drums = kit.play(drum_pattern(rng, secs))
        gain = 10 ** rng.uniform(-0.7, 0) * audio.std() / max(drums.std(), 1e-9)
        audio[: len(drums)] += gain * drums[:size]
    notes = _labels(played)
    return audio[: round((notes.offset_secs.max(initial=0) + TAIL_SECS) * SAMPLE_RATE)], notes


def _solo(rng: Rng, stock: Stock, secs: float) -> list[_Part]:
    return [_tune(rng, Song.draw(rng, secs, (4,)), stock.draw(rng, _SUSTAINED))]


def _ensemble(rng: Rng, stock: Stock, secs: float) -> list[_Part]:
    song = Song.draw(rng, secs, (1, 1, 1, 1, 2))
    centres = np.array([50, 59, 65, 71]) + rng.integers(-2, 3, 4) + round(rng.normal(0, 3))
    chosen = sorted(rng.choice(4, rng.choice([2, 3, 4, 4, 4, 4]), replace=False))
    parts = [
        _Part(
            stock.draw(rng, _SUSTAINED, centres[i]), [part(rng, song, centres[i], is_bass=i == 0)]
        )
        for i in chosen
    ]
    if rng.random() < 0.3:
        parts[-1] = _tune(rng, song, stock.draw(rng, _SUSTAINED, 76))
    return parts


def _guitar(rng: Rng, stock: Stock, secs: float) -> list[_Part]:
    song, guitar = Song.draw(rng, secs, (2, 4, 4)), stock.draw(rng, ["guitar"])
    if rng.random() < 0.3:
        return [_tune(rng, song, guitar)]
    return [_Part(guitar, guitar_strings(rng, song))]


def _bass(rng: Rng, stock: Stock, secs: float) -> list[_Part]:
    return [_tune(rng, Song.draw(rng, secs, (4,)), stock.draw(rng, ["bass"]))]


def _voice(rng: Rng, stock: Stock, secs: float) -> list[_Part]:
    return [_sung(rng, Song.draw(rng, secs, (4,)))]


def _band(rng: Rng, stock: Stock, secs: float) -> list[_Part]:
    song, backing = Song.draw(rng, secs, (2, 4, 4)), stock.draw(rng, ["guitar", "struck", "organ"])
    if backing.instrument.family == "guitar":
        chords = guitar_strings(rng, song)
    else:
        lowest, pulse = max(backing.instrument.lowest + 7, 55), rng.choice([0, 0.5, 1, 2])
        chords = [part(rng, song, lowest + step, pulse=pulse) for step in (0, 6, 12)]
    bass = part(rng, song, int(rng.integers(35, 44)), is_bass=True, pulse=rng.choice([0.5, 1, 2]))
    parts = [_Part(backing, chords), _Part(stock.draw(rng, ["bass"]), [bass])]
    if rng.random() < 0.5:
        return [*parts, _sung(rng, song)]
    return [*parts, _tune(rng, song, stock.draw(rng, [*_SUSTAINED, "guitar", "struck"], 70))]


_ARRANGERS: dict[str, Callable[[Rng, Stock, float], list[_Part]]] = {
    "solo": _solo,
    "ensemble": _ensemble,
    "guitar": _guitar,
    "bass": _bass,
    "voice": _voice,
    "band": _band,
}


def _tune(rng: Rng, song: Song, stocked: Stocked) -> _Part:
    _, lowest, highest, _ = stocked.instrument
    start = int(rng.integers(lowest, highest - 20))
    return _Part(stocked, [melody(rng, song, start, start + 21, 0.09)], leads=True)


def _sung(rng: Rng, song: Song) -> _Part:
    lowest = int(rng.integers(42, 54) if rng.random() < 0.45 else rng.integers(54, 65))
    return _Part(None, [melody(rng, song, lowest, lowest + 16, 0.16)], leads=True)


def _play(rng: Rng, each: _Part, track: Samples) -> list[Played]:
    if each.stocked is None:
        return sing(rng, each.lines[0], track)
    instrument, synth = each.stocked
    if synth is None:
        sampler = Sampler(ModelledTones(rng, plucked=instrument.family not in _SUSTAINED).tone)
    else:
        tone_of = functools.partial(_font_tone, synth, int(rng.integers(50, 125)))
        sampler = Sampler(tone_of, sample_shift=int(rng.integers(-3, 4)))
    manner = Manner.draw(rng, instrument.family, leads=each.leads)
    return [x for line in each.lines for x in sampler.play(gestures(rng, line, manner), track)]


def _font_tone(synth: FluidSynth, velocity: int, key: int) -> Samples:
    note = Notes(np.zeros(1), np.array([TONE_SECS]), np.array([key]), np.array([velocity]))
    return synth.play(note)[: round(TONE_SECS * SAMPLE_RATE)]


def _coloured(rng: Rng, track: Samples) -> Samples:
    """The track at the same power, through another body and from another place in the room."""
    size = scipy.fft.next_fast_len(len(track), real=True)
    octaves = np.log2(np.maximum(np.fft.rfftfreq(size, 1 / SAMPLE_RATE) / 25, 1))
    curve_db = 3 * wander(rng, 400, 45) + rng.uniform(0, 3.5) * wander(rng, 400, 3)
    gains = np.interp(octaves, np.linspace(0, 8.4, 400), 10 ** (curve_db / 20)).astype(np.float32)
    coloured = scipy.fft.irfft(scipy.fft.rfft(track, size) * gains)[: len(track)]
    return coloured * (track.std() / max(coloured.std(), 1e-9))


def _labels(played: list[Played]) -> BentNotes:
    """A pitch has one note at a time: unisons merge, and a later start takes over the sound."""
    kept: list[Played] = []
    for note in sorted(played, key=lambda x: (x.pitch, x.onset_secs)):
        if kept and kept[-1].pitch == note.pitch:
            end = max(kept[-1].offset_secs, note.offset_secs)
            if note.onset_secs - kept[-1].onset_secs < _UNISON_SECS:
                kept[-1] = kept[-1]._replace(offset_secs=end)
                continue
            note = note._replace(offset_secs=end)
        kept.append(note)
    velocities = _USUAL_VELOCITY * np.array([x.level for x in kept]) ** _VELOCITY_EXPONENT
    step = round(BEND_STEP_SECS * CURVE_RATE)
    return BentNotes(
        np.array([x.onset_secs for x in kept]),
        np.array([x.offset_secs for x in kept]),
        np.array([x.pitch for x in kept], np.int64),
        np.clip(np.rint(velocities), 1, 127).astype(np.int64),
        bend_cents=[(100 * (x.curve[::step] - x.pitch)).astype(np.float32) for x in kept],
    )
