"""What players choose from: General MIDI's instruments, and the fonts or models that sound them."""

from __future__ import annotations

import contextlib
import functools
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, get_args

import numpy as np
from numpy.typing import NDArray

from estimator_trainer.errors import UserError
from transcription.notes import Notes
from transcription.synthesis.dataset import MODELLED, Sound
from transcription.synthesis.expression import Family
from transcription.synthesis.fluidsynth import DRUM_BANK, FluidSynth
from transcription.synthesis.pairs import SAMPLE_RATE
from transcription.synthesis.piano import AdditivePiano
from transcription.synthesis.sampler import ToneSource, read_at
from transcription.synthesis.soundfont import write_soundfont
from transcription.synthesis.tones import ModelledTones, Synthesizer, electronic_drum

Rng = np.random.Generator
Samples = NDArray[np.float32]

# How often a sound is drawn, against the same instrument of a whole font.
_NAMED_WEIGHT, _MODELLED_WEIGHT, _SYNTHESIZER_WEIGHT = 2.5, 0.5, 1.5
# Room, power, electronic, TR-808, jazz and brush kits, which General MIDI leaves optional.
_OTHER_KITS = (8, 16, 24, 25, 32, 40)


class Instrument(NamedTuple):
    family: Family
    lowest: int
    highest: int
    #: How often it is drawn, against the others of a font.
    weight: float = 1
    #: Without one it is modelled, afresh for each piece.
    synth: FluidSynth | None = None

    def draw_source(self, rng: Rng) -> tuple[ToneSource, int | None]:
        """Its sound in one piece, and the `sample_shift` for the sampler."""
        velocity = int(rng.integers(45, 125))
        if self.synth:
            return functools.partial(_tone, self.synth, velocity), int(rng.integers(-3, 4))
        if self.family == "piano":
            return functools.partial(_tone, AdditivePiano(int(rng.integers(2**31))), velocity), None
        if self.family in Synthesizer.families:
            return Synthesizer(rng, self.family).tone, None
        return ModelledTones(rng, plucked=self.family not in ("bowed", "wind")).tone, None


_SUB_BASS = Instrument("sub_bass", 26, 52, 3)
# By program, counted from 0.
_INSTRUMENTS = {
    0: Instrument("piano", 28, 96, 2),
    1: Instrument("piano", 28, 96),
    4: Instrument("struck", 36, 88),  # Electric pianos.
    5: Instrument("struck", 36, 88),
    6: Instrument("struck", 36, 86),  # Harpsichord.
    7: Instrument("struck", 36, 84, 0.5),  # Clavinet.
    11: Instrument("struck", 53, 89),  # Vibraphone.
    12: Instrument("struck", 45, 93),  # Marimba.
    19: Instrument("organ", 36, 88, 2),  # Church organ. The drawbar ones sound an octave below too.
    20: Instrument("organ", 41, 84, 0.4),  # Reed organ.
    21: Instrument("organ", 48, 88, 0.4),  # Accordion.
    22: Instrument("wind", 60, 91, 0.5),  # Harmonica.
    24: Instrument("guitar", 40, 83, 3),  # Nylon.
    25: Instrument("guitar", 40, 83, 3),  # Steel.
    26: Instrument("guitar", 40, 86),  # Jazz.
    27: Instrument("guitar", 40, 86, 1.5),  # Clean electric.
    28: Instrument("guitar", 40, 76, 0.4),  # Muted.
    29: Instrument("guitar", 40, 86, 0.5),  # Overdriven.
    30: Instrument("guitar", 40, 86, 0.4),  # Distorted.
    32: Instrument("bass", 28, 57),  # Upright.
    33: Instrument("bass", 28, 60),  # Fingered.
    34: Instrument("bass", 28, 60),  # Picked.
    35: Instrument("bass", 28, 60),  # Fretless.
    36: Instrument("bass", 28, 60, 0.5),  # Slapped.
    38: Instrument("synth_bass", 26, 57, 0.5),
    39: Instrument("synth_bass", 26, 57, 0.5),
    40: Instrument("bowed", 55, 96, 3),  # Violin.
    41: Instrument("bowed", 48, 84, 1.5),  # Viola.
    42: Instrument("bowed", 36, 76, 2),  # Cello.
    43: Instrument("bowed", 28, 58),  # Double bass.
    45: Instrument("struck", 36, 84, 0.5),  # Plucked strings.
    46: Instrument("struck", 31, 96),  # Harp.
    48: Instrument("pad", 36, 91, 3),  # String sections, real and synthesized.
    49: Instrument("pad", 36, 91, 2),
    50: Instrument("pad", 36, 91),
    52: Instrument("choir", 43, 79, 1.5),
    53: Instrument("choir", 43, 79),
    54: Instrument("choir", 43, 79, 0.5),
    56: Instrument("wind", 54, 84, 1.5),  # Trumpet.
    57: Instrument("wind", 40, 72),  # Trombone.
    58: Instrument("wind", 29, 58, 0.7),  # Tuba.
    59: Instrument("wind", 54, 82, 0.3),  # Muted trumpet.
    60: Instrument("wind", 41, 77),  # Horn.
    61: Instrument("wind", 41, 82),  # Brass section.
    62: Instrument("lead", 41, 84, 0.5),  # Synthesized brass.
    64: Instrument("wind", 56, 87),  # Saxophones, from soprano to baritone.
    65: Instrument("wind", 49, 81),
    66: Instrument("wind", 44, 76),
    67: Instrument("wind", 36, 69),
    68: Instrument("wind", 58, 89, 1.5),  # Oboe.
    69: Instrument("wind", 52, 81, 0.5),  # English horn.
    70: Instrument("wind", 34, 72, 2),  # Bassoon.
    71: Instrument("wind", 50, 89, 2),  # Clarinet.
    72: Instrument("wind", 74, 102, 0.4),  # Piccolo.
    73: Instrument("wind", 60, 96, 1.5),  # Flute.
    74: Instrument("wind", 65, 93, 0.5),  # Recorder.
    78: Instrument("wind", 72, 98, 0.3),  # Whistling.
    80: Instrument("lead", 43, 91),  # Square and sawtooth.
    81: Instrument("lead", 43, 91),
    84: Instrument("pluck", 43, 91),
    89: Instrument("pad", 36, 88),  # Warm, polysynth, halo and sweep pads.
    90: Instrument("pad", 36, 88),
    94: Instrument("pad", 36, 88, 0.5),
    95: Instrument("pad", 36, 88, 0.5),
    105: Instrument("guitar", 45, 83, 0.4),  # Banjo.
    107: Instrument("struck", 48, 86, 0.4),  # Koto.
    110: Instrument("bowed", 55, 91),  # Fiddle.
}


class Stock(NamedTuple):
    """What the players can choose from. A kit that is `None` is a modelled drum machine."""

    instruments: Sequence[Instrument]
    drum_kits: Sequence[FluidSynth | None]

    def has(self, family: Family) -> bool:
        return any(x.family == family for x in self.instruments)

    def lacking(self) -> set[str]:
        """The families of which it has no instrument, and `drums` if it has no kit."""
        families = {family for family in get_args(Family) if not self.has(family)}
        return families if self.drum_kits else {*families, "drums"}

    def draw(self, rng: Rng, families: Sequence[Family], pitch: int | None = None) -> Instrument:
        """One of the `families`, and if possible one whose range is comfortably around `pitch`."""
        found = [x for x in self.instruments if x.family in families]
        if not found:
            cure = "'modelled'" + (", or a General MIDI font," if families != ["sub_bass"] else "")
            raise UserError(
                f"These --players need a {' or '.join(families)} instrument: add {cure} to "
                "--sound_fonts."
            )
        if pitch is not None:
            found = [x for x in found if x.lowest + 6 <= pitch <= x.highest - 8] or found
        weights = np.array([x.weight for x in found])
        return found[rng.choice(len(found), p=weights / weights.sum())]

    def draw_kit(self, rng: Rng, keys: Sequence[int]) -> dict[int, Samples]:
        """A stroke for each key, retuned and damped at random, with a peak of 1."""
        kit, strokes = self.drum_kits[int(rng.integers(len(self.drum_kits)))], {}
        for key in keys:
            if kit is None:
                stroke = electronic_drum(rng, key)
            else:
                stroke = _tone(kit, int(rng.integers(60, 127)), key, 1.2)
                places = np.arange(0, len(stroke), rng.lognormal(0, 0.13))
                fade = np.linspace(1, 0, len(places), dtype=np.float32) ** rng.choice([1, 2, 8])
                stroke = read_at(stroke, places) * fade
            strokes[key] = stroke / max(abs(stroke).max(), 1e-6)
        return strokes


@contextlib.contextmanager
def open_stock(sounds: Sequence[Sound]) -> Iterator[Stock]:
    """The instruments and drum kits that `sounds` hold."""
    with contextlib.ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))

        def opened(font: Path, bank: int, program: int) -> FluidSynth:
            return stack.enter_context(contextlib.closing(FluidSynth(font, bank, program)))

        instruments: list[Instrument] = []
        kits: list[FluidSynth | None] = []
        for index, (path, bank, program) in enumerate(sounds):
            if path == MODELLED:
                for x in [*_INSTRUMENTS.values(), _SUB_BASS]:
                    is_electronic = x.family in Synthesizer.families and x.family != "choir"
                    weight = _SYNTHESIZER_WEIGHT if is_electronic else _MODELLED_WEIGHT
                    instruments.append(x._replace(weight=weight * x.weight))
                kits += [None] * 3
            elif bank == DRUM_BANK:
                kits.append(opened(path, bank, program))
            elif not (bank or program or path.is_dir()):
                instruments += [
                    x._replace(synth=opened(path, 0, i)) for i, x in _INSTRUMENTS.items()
                ]
                kits.append(opened(path, DRUM_BANK, 0))
                for kit in _OTHER_KITS:
                    with contextlib.suppress(UserError):
                        kits.append(opened(path, DRUM_BANK, kit))
            elif program and program in _INSTRUMENTS:
                if path.is_dir():
                    write_soundfont(path, scratch / f"{index}.sf2")
                    synth = opened(scratch / f"{index}.sf2", 0, 0)
                else:
                    synth = opened(path, bank, program)
                named = _INSTRUMENTS[program]
                instruments.append(named._replace(weight=_NAMED_WEIGHT * named.weight, synth=synth))
            else:
                programs = ", ".join(str(x) for x in _INSTRUMENTS if x)
                raise UserError(
                    f"--players must know what instrument {path} is. Add its General MIDI program, "
                    f"as in {path}:40 for a violin or :1 for a piano: one of {programs}."
                )
        yield Stock(instruments, kits)


def _tone(keyboard: FluidSynth | AdditivePiano, velocity: int, key: int, secs: float) -> Samples:
    note = Notes(np.zeros(1), np.array([secs]), np.array([key]), np.array([velocity]))
    return keyboard.play(note)[: round(secs * SAMPLE_RATE)]
