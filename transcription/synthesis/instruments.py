"""The General MIDI instruments that players are given: their families and usual ranges."""

from __future__ import annotations

from typing import Literal, NamedTuple

__all__ = ["INSTRUMENTS", "Family", "Instrument"]

Family = Literal["bowed", "wind", "organ", "guitar", "bass", "struck"]


class Instrument(NamedTuple):
    family: Family
    lowest: int
    highest: int
    #: How often it is drawn, against the others of a font.
    weight: float = 1


#: By program, counted from 0.
INSTRUMENTS = {
    4: Instrument("struck", 36, 88),  # Electric pianos.
    5: Instrument("struck", 36, 88),
    6: Instrument("struck", 36, 86),  # Harpsichord.
    11: Instrument("struck", 53, 89),  # Vibraphone.
    12: Instrument("struck", 45, 93),  # Marimba.
    20: Instrument("organ", 41, 84, 0.4),  # Reed organ.
    21: Instrument("organ", 48, 88, 0.4),  # Accordion.
    22: Instrument("wind", 60, 91, 0.5),  # Harmonica.
    24: Instrument("guitar", 40, 83, 3),  # Nylon.
    25: Instrument("guitar", 40, 83, 3),  # Steel.
    26: Instrument("guitar", 40, 86),  # Jazz.
    27: Instrument("guitar", 40, 86, 1.5),  # Clean electric.
    29: Instrument("guitar", 40, 86, 0.5),  # Overdriven.
    32: Instrument("bass", 28, 57),  # Upright.
    33: Instrument("bass", 28, 60),  # Fingered.
    34: Instrument("bass", 28, 60),  # Picked.
    35: Instrument("bass", 28, 60),  # Fretless.
    36: Instrument("bass", 28, 60, 0.5),  # Slapped.
    38: Instrument("bass", 28, 60, 0.5),  # Synthesizer.
    40: Instrument("bowed", 55, 96, 3),  # Violin.
    41: Instrument("bowed", 48, 84, 1.5),  # Viola.
    42: Instrument("bowed", 36, 76, 2),  # Cello.
    43: Instrument("bowed", 28, 58),  # Double bass.
    45: Instrument("struck", 36, 84, 0.5),  # Plucked strings.
    46: Instrument("struck", 31, 96),  # Harp.
    48: Instrument("bowed", 36, 91, 0.6),  # A string section.
    52: Instrument("bowed", 43, 79, 0.5),  # A choir, whose attacks are as soft as a bow's.
    53: Instrument("bowed", 43, 79, 0.5),
    56: Instrument("wind", 54, 84, 1.5),  # Trumpet.
    57: Instrument("wind", 40, 72),  # Trombone.
    58: Instrument("wind", 29, 58, 0.7),  # Tuba.
    59: Instrument("wind", 54, 82, 0.3),  # Muted trumpet.
    60: Instrument("wind", 41, 77),  # Horn.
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
    80: Instrument("organ", 43, 91, 0.3),  # Square and sawtooth leads.
    81: Instrument("organ", 43, 91, 0.3),
    105: Instrument("guitar", 45, 83, 0.4),  # Banjo.
    107: Instrument("struck", 48, 86, 0.4),  # Koto.
    110: Instrument("bowed", 55, 91),  # Fiddle.
}
