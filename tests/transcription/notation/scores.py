"""Writing `WrittenNotes` for tests, and reading MusicXML back without the code that wrote it."""

import re
from collections import defaultdict
from fractions import Fraction
from typing import NamedTuple
from xml.etree import ElementTree

import numpy as np

from transcription.notation.written import QUARTER, Bar, Metre, WrittenNotes
from transcription.notes import Notes, named_pitch

TYPES = ["breve", "whole", "half", "quarter", "eighth", "16th", "32nd", "64th", "128th"]
METRES = [(2, 4), (3, 4), (4, 4), (2, 2), (3, 2), (3, 8), (6, 8), (9, 8), (12, 8), (6, 4), (5, 4)]
METRES += [(7, 8), (1, 4), (4, 8), (6, 16), (5, 8), (11, 8), (4, 2), (1, 8), (3, 1), (6, 2)]


def written(rows, metres=((4, 4),), key=0, beat_secs=None, velocities=64, pedal=(), parts=None):
    """`rows` are (position, length, name) in quarters, and optionally the staff.

    The last of `metres` goes on to the end. A quarter lasts half a second unless `beat_secs`, a
    function of the positions in quarters, says otherwise.
    """
    beat_secs = beat_secs or (lambda quarters: quarters / 2)
    quarters, values = (np.array([row[column] for row in rows], float) for column in (0, 1))
    positions = np.rint(quarters * QUARTER).astype(int)
    lengths = np.rint((quarters + values) * QUARTER).astype(int) - positions
    names = [re.fullmatch(r"([A-G])([#b]?)(\d)", row[2]).groups() for row in rows]
    pitches = np.array([named_pitch(*name) for name in names], int)
    fifths = ["FCGDAEB".index(x) - 1 + {"#": 7, "b": -7, "": 0}[sign] for x, sign, _ in names]
    staves = [row[3] if len(row) > 3 else 1 for row in rows]
    bars = [Bar(0, Metre(*metres[0]), key)]
    while bars[-1].end < (positions + np.maximum(lengths, 1)).max(initial=0):
        bars.append(Bar(bars[-1].end, Metre(*metres[min(len(bars), len(metres) - 1)]), key))
    beats = [x for bar in bars for x in range(bar.start, bar.end, bar.metre.beat_ticks)]
    beats = np.array([*beats, bars[-1].end])
    secs = beat_secs(beats / QUARTER)
    onsets, offsets = (np.interp(x, beats, secs) for x in (positions, positions + lengths))
    # Grace notes come early, in the order of their rows.
    early = 0.04 * np.array(
        [np.sum((lengths[i:] == 0) & (positions[i:] == x)) for i, x in enumerate(positions)]
    )
    notes = Notes(
        np.where(lengths == 0, onsets - early, onsets).clip(0),
        np.maximum(offsets, onsets + 0.01),
        pitches,
        np.broadcast_to(velocities, len(rows)),
        np.array(pedal, float).reshape(-1, 2),
        parts=None if parts is None else np.array(parts),
    )
    columns = lengths == 0, np.array(staves, int), np.array(fifths, int)
    return WrittenNotes(notes, positions, lengths, *columns, tuple(bars), beats, secs)


def random_written(seed, count=40):
    """Nonsense in changing metres: any overlaps, on grids that no beat holds together."""
    random = np.random.default_rng(seed)
    grids = random.choice([1, 2, 3, 4, 6, 8, 12, 16, 24, 5, 7], random.integers(1, 4))
    rows = [
        (
            random.integers(16 * (grid := random.choice(grids))) / grid + seed % 3,
            random.integers(random.choice([1, 3, 9]) * grid + 1) / grid,
            f"{random.choice([*'ABCDEFG'])}{random.choice(['', '#', 'b'])}{random.integers(1, 8)}",
            random.integers(1, 3),
        )
        for _ in range(random.integers(1, count))
    ]
    metres = [METRES[index] for index in random.integers(len(METRES), size=random.integers(1, 4))]
    pedal = np.sort(random.uniform(0, 10, 8))
    velocities, lead = random.integers(20, 120, len(rows)), random.uniform(0, 2) ** 3
    secs = lambda quarters: lead + quarters / 2 + 0.1 * np.sin(quarters)  # noqa: E731
    return written(rows, metres, int(random.integers(-7, 8)), secs, velocities, pedal)


class Head(NamedTuple):
    position: Fraction
    length: Fraction
    pitch: int | None
    element: ElementTree.Element


def read_heads(musicxml):
    """The notes and rests, in quarters from the first bar's start. Asserts that it all adds up."""
    heads = []
    for part in ElementTree.fromstring(musicxml).iter("part"):
        bar_start = 0
        for measure in part.iter("measure"):
            if time := measure.findall("attributes/time/*"):
                full = Fraction(4 * int(time[0].text), int(time[1].text))
            at, ends = Fraction(0), set()
            for item in measure:
                length = Fraction(int(item.findtext("duration", "0")), QUARTER)
                if item.tag == "backup":
                    ends.add(at)
                    assert at == length
                    at = Fraction(0)
                elif item.tag == "forward":
                    at += length
                elif item.tag == "note":
                    start = heads[-1].position if item.find("chord") is not None else bar_start + at
                    at += length * (item.find("chord") is None)
                    heads.append(Head(start, length, _pitch(item), item))
                    if item.find("grace") is None and item.find("rest[@measure]") is None:
                        assert _written_length(item) == length
            assert ends <= {at}
            assert 0 < at < full if measure.get("implicit") else at == full
            _check_groups(measure)
            bar_start += at
    return heads


def read_notes(musicxml):
    """Sorted (position, length, pitch), with ties joined. Asserts that each tie has two ends."""
    notes, tied = [], {}
    for position, length, pitch, element in read_heads(musicxml):
        if pitch is not None:
            ties, voice = (
                {tie.get("type") for tie in element.iter("tie")},
                element.findtext("voice"),
            )
            start = tied.pop((voice, pitch, position)) if "stop" in ties else position
            if "start" in ties:
                tied[voice, pitch, position + length] = start
            else:
                notes.append((start, position + length - start, pitch))
    assert not tied
    return sorted(notes)


def _pitch(note):
    if note.find("pitch") is None:
        return None
    natural = named_pitch(note.findtext("pitch/step"), "", note.findtext("pitch/octave"))
    return natural + int(note.findtext("pitch/alter", "0"))


def _written_length(note):
    plain = Fraction(8, 2 ** TYPES.index(note.findtext("type")))
    ratio = (int(note.findtext(f"*/{x}-notes", "1")) for x in ("normal", "actual"))
    return plain * (2 - Fraction(1, 2 ** len(note.findall("dot")))) * Fraction(*ratio)


def _check_groups(measure):
    """Beams and tuplets open and close in turn, and a tuplet holds what it says."""
    words, filled = defaultdict(str), 0
    for note in measure.iter("note"):
        for beam in note.iter("beam"):
            key = note.findtext("voice"), note.find("grace") is None, beam.get("number")
            words[key] += beam.text[0] if "hook" not in beam.text else ""
        if note.find("time-modification") is not None and note.find("chord") is None:
            marks = [mark.get("type") for mark in note.iter("tuplet")]
            assert ("start" in marks) == (filled == 0)
            filled += _written_length(note)
            unit = Fraction(8, 2 ** TYPES.index(note.findtext("*/normal-type")))
            assert ("stop" in marks) == (filled == unit * int(note.findtext("*/normal-notes")))
            filled *= "stop" not in marks
    assert filled == 0
    assert all(re.fullmatch("(bc*e)*", text) for text in words.values())
