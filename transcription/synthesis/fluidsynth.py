"""Playing notes on a sound font through FluidSynth's C library, with attacks on time.

The library is used rather than the program because each sample starts its attack after a delay of
its own. That delay is measured, and the key is struck so much earlier.
"""

from __future__ import annotations

import ctypes
import ctypes.util
import dataclasses
import functools
import os
from pathlib import Path

import numpy as np
import soxr
from numpy.typing import NDArray

from estimator_trainer.errors import UserError
from transcription.notes import Notes
from transcription.synthesis.pairs import SAMPLE_RATE, TAIL_SECS

DRUM_BANK = 128
# Twice the output rate keeps aliases out, and FluidSynth's blocks of 64 samples at 2 ms.
_RATE = 2 * SAMPLE_RATE
_BLOCK = 64
_BLOCKS_PER_SEC = _RATE // _BLOCK
_ATTACK_BLOCKS = 60  # How long after the key an attack is looked for.
_ATTACK_LEVEL = 0.1  # A note starts where it first reaches this share of its attack's peak.
_MAX_BLOCKS_AT_ONCE = 500
_RELEASE = 38  # A SoundFont generator.
_WHEEL_SEMITONES, _WHEEL_CENTRE = 4, 8192

_POINTER, _INT, _TEXT = ctypes.c_void_p, ctypes.c_int, ctypes.c_char_p
_ARGUMENTS = {
    "new_fluid_settings": [],
    "new_fluid_synth": [_POINTER],
    "delete_fluid_settings": [_POINTER],
    "delete_fluid_synth": [_POINTER],
    "fluid_set_log_function": [_INT, _POINTER, _POINTER],
    "fluid_is_soundfont": [_TEXT],
    "fluid_settings_setint": [_POINTER, _TEXT, _INT],
    "fluid_settings_setnum": [_POINTER, _TEXT, ctypes.c_double],
    "fluid_synth_sfload": [_POINTER, _TEXT, _INT],
    "fluid_synth_program_select": [_POINTER, _INT, _INT, _INT, _INT],
    "fluid_synth_set_gen": [_POINTER, _INT, _INT, ctypes.c_float],
    "fluid_synth_activate_key_tuning": [_POINTER, _INT, _INT, _TEXT, _POINTER, _INT],
    "fluid_synth_activate_tuning": [_POINTER, _INT, _INT, _INT, _INT],
    "fluid_synth_pitch_wheel_sens": [_POINTER, _INT, _INT],
    "fluid_synth_pitch_bend": [_POINTER, _INT, _INT],
    "fluid_synth_noteon": [_POINTER, _INT, _INT, _INT],
    "fluid_synth_all_sounds_off": [_POINTER, _INT],
    "fluid_synth_write_float": [_POINTER, _INT, _POINTER, _INT, _INT, _POINTER, _INT, _INT],
}


@functools.cache
def load_library() -> ctypes.CDLL:
    """FluidSynth, or a `UserError` that says how to install it."""
    # Homebrew's folder on Apple silicon is not among those that Python searches.
    name = ctypes.util.find_library("fluidsynth") or "/opt/homebrew/lib/libfluidsynth.dylib"
    try:
        library = ctypes.CDLL(name)
    except OSError:
        raise UserError(
            "Rendering needs FluidSynth: `sudo apt-get install fluidsynth fluid-soundfont-gm` "
            "on Debian or Ubuntu, `brew install fluid-synth` on macOS."
        ) from None
    for function, arguments in _ARGUMENTS.items():
        getattr(library, function).argtypes = arguments
    library.new_fluid_settings.restype = library.new_fluid_synth.restype = _POINTER
    for level in range(5):  # Failures are reported here, in one line.
        library.fluid_set_log_function(level, None, None)
    return library


@dataclasses.dataclass(frozen=True, eq=False)
class Voicing:
    """Turns one sound font into many instruments. The arrays have an entry per MIDI pitch."""

    # Plays the samples of a key this far away, retuned: a longer or a shorter string.
    sample_shift: int = 0
    detune_cents: NDArray[np.float64] = dataclasses.field(default_factory=lambda: np.zeros(128))
    velocity_gains: NDArray[np.float64] = dataclasses.field(default_factory=lambda: np.ones(128))
    velocity_exponent: float = 1.0
    release_octaves: float = 0.0
    right_share: float = 0.5

    @classmethod
    def draw(cls, rng: np.random.Generator, *, drums: bool = False) -> Voicing:
        """A random instrument, within what tuners, technicians and microphones leave."""
        kit = cls(
            velocity_gains=np.exp(rng.normal(0, 0.04, 128)),
            velocity_exponent=rng.uniform(0.7, 1.3),
            right_share=rng.beta(0.8, 0.8),
        )
        if drums:
            return kit
        stretch = rng.uniform(-12, 8) * ((np.arange(128) - 64) / 44) ** 3
        return dataclasses.replace(
            kit,
            sample_shift=int(rng.choice([-3, -2, -1, 0, 0, 0, 1, 2, 3])),
            detune_cents=rng.normal(0, 5) + stretch + rng.normal(0, rng.uniform(0, 4), 128),
            release_octaves=rng.uniform(-0.6, 1.3),
        )


class FluidSynth:
    """One program of one sound font, without reverb or chorus. Close it when done."""

    def __init__(self, path: Path, bank: int = 0, program: int = 0) -> None:
        self._library = library = load_library()
        if not library.fluid_is_soundfont(os.fsencode(path)):
            raise UserError(f"{path} is not a sound font: give an .sf2 or .sf3 file.")
        self._settings = library.new_fluid_settings()
        library.fluid_settings_setnum(self._settings, b"synth.sample-rate", _RATE)
        for name, value in (
            (b"synth.reverb.active", 0),
            (b"synth.chorus.active", 0),
            (b"synth.lock-memory", 0),
            (b"synth.dynamic-sample-loading", 1),
            (b"synth.polyphony", 1024),
        ):
            library.fluid_settings_setint(self._settings, name, value)
        self._synth = library.new_fluid_synth(self._settings)
        font = library.fluid_synth_sfload(self._synth, os.fsencode(path), 0)
        if font < 0 or library.fluid_synth_program_select(self._synth, 0, font, bank, program):
            self.close()
            raise UserError(f"{path} is damaged or has no program {program} in bank {bank}.")
        self.set_voicing(Voicing())

    def close(self) -> None:
        self._library.delete_fluid_synth(self._synth)
        self._library.delete_fluid_settings(self._settings)

    def set_voicing(self, voicing: Voicing) -> None:
        self._voicing = voicing
        self._delays: dict[tuple[int, int], float] = {}
        cents = 100.0 * np.arange(128) + np.roll(voicing.detune_cents, voicing.sample_shift)
        self._library.fluid_synth_activate_key_tuning(self._synth, 0, 0, b"", cents.ctypes, 0)
        self._library.fluid_synth_activate_tuning(self._synth, 0, 0, 0, 0)
        self._library.fluid_synth_set_gen(self._synth, 0, _RELEASE, 1200 * voicing.release_octaves)
        # Any other way of retuning makes FluidSynth go back to the unshifted key's samples.
        bend = _WHEEL_CENTRE - _WHEEL_CENTRE * voicing.sample_shift // _WHEEL_SEMITONES
        self._library.fluid_synth_pitch_wheel_sens(self._synth, 0, _WHEEL_SEMITONES)
        self._library.fluid_synth_pitch_bend(self._synth, 0, bend)

    def audible(self, notes: Notes) -> Notes:
        """The notes for which the font has a sound."""
        return notes.select(np.isfinite(self._delay_blocks(notes)))

    def play(self, notes: Notes) -> NDArray[np.float32]:
        """Mono audio of the notes, each held until its offset."""
        notes = self.audible(notes.select(np.lexsort((notes.onset_secs, notes.pitches))))
        keys, velocities = self._strokes(notes)
        down = np.rint(notes.onset_secs * _BLOCKS_PER_SEC - self._delay_blocks(notes))
        up = np.maximum(np.rint(notes.offset_secs * _BLOCKS_PER_SEC), down + 1)
        # Striking early must not put a note before the release of the last one on its key.
        up[:-1] = np.where(np.diff(keys) == 0, np.minimum(up[:-1], down[1:]), up[:-1])
        events = np.c_[np.r_[up, down], np.r_[keys, keys], np.r_[0 * keys, velocities]]
        end = (notes.offset_secs.max(initial=0) + TAIL_SECS) * _BLOCKS_PER_SEC
        events = np.r_[events[np.argsort(events[:, 0], kind="stable")], [[end, 0, 0]]]

        resampler = soxr.ResampleStream(_RATE, SAMPLE_RATE, 1)
        audio, now = [], -_ATTACK_BLOCKS
        self._silence()
        for block, key, velocity in events.astype(int).tolist():
            while now < block:
                count = min(block - now, _MAX_BLOCKS_AT_ONCE)
                audio.append(resampler.resample_chunk(self._run(count)))
                now += count
            self._library.fluid_synth_noteon(self._synth, 0, key, velocity)  # 0 releases.
        audio.append(resampler.resample_chunk(np.zeros(0, np.float32), last=True))
        return np.concatenate(audio)[_ATTACK_BLOCKS * SAMPLE_RATE // _BLOCKS_PER_SEC :]

    def _strokes(self, notes: Notes) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """The key and the velocity that FluidSynth gets for each note."""
        voicing = self._voicing
        curve = 127 * (notes.velocities / 127) ** voicing.velocity_exponent
        velocities = np.clip(np.rint(curve * voicing.velocity_gains[notes.pitches]), 1, 127)
        return notes.pitches + voicing.sample_shift, velocities.astype(np.int64)

    def _delay_blocks(self, notes: Notes) -> NDArray[np.float64]:
        """From each stroke to its attack, found by playing it alone; NaN if it is silent."""
        strokes = list(zip(*(column.tolist() for column in self._strokes(notes)), strict=True))
        for stroke in sorted(set(strokes) - self._delays.keys()):
            self._silence()
            self._library.fluid_synth_noteon(self._synth, 0, *stroke)
            level = np.abs(self._run(_ATTACK_BLOCKS))
            loud = np.flatnonzero(level > max(_ATTACK_LEVEL * level.max(), 1e-8))
            self._delays[stroke] = loud[0] / _BLOCK if len(loud) else np.nan
        return np.array([self._delays[stroke] for stroke in strokes], np.float64)

    def _silence(self) -> None:
        self._library.fluid_synth_all_sounds_off(self._synth, 0)
        self._run(2)

    def _run(self, num_blocks: int) -> NDArray[np.float32]:
        left, right = np.empty((2, num_blocks * _BLOCK), np.float32)
        self._library.fluid_synth_write_float(
            self._synth, len(left), left.ctypes, 0, 1, right.ctypes, 0, 1
        )
        return left + np.float32(self._voicing.right_share) * (right - left)
