"""Scores, from MusicXML or MIDI: notes in bars, at their sounding pitch and with ties joined.

A *position* counts quarter notes from the start, as the score is printed, without its repeats.
`secs` is the same at the written tempo, or at 120 quarter notes a minute if there is none.
"""

from __future__ import annotations

import dataclasses
import os
import subprocess
import zipfile
import zlib
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

import numpy as np
from numpy.typing import NDArray

from estimator_trainer.errors import UserError
from transcription.midi.performance import MAX_HOURS
from transcription.midi.reader import MIDI_SUFFIXES, MidiFile
from transcription.sources import musicxml
from transcription.sources.labels import MUSICXML_SUFFIXES
from transcription.sources.piece import clean_labels
from transcription.sources.verovio_process import call_apart

SCORE_SUFFIXES = MUSICXML_SUFFIXES | MIDI_SUFFIXES
MAX_SCORE_NOTES = 200_000
_MAX_BARS = 100_000
_MAX_MEGABYTES = 64
_MAX_READING_SECS = 120
_CURE = "export it again, as MusicXML or MIDI."


class ScoreNotes(NamedTuple):
    """An entry for each note, in order of position and then of pitch."""

    positions: NDArray[np.float64]
    secs: NDArray[np.float64]
    #: Where it ends. A grace note has the position of the note that it leads to, and no length.
    end_positions: NDArray[np.float64]
    end_secs: NDArray[np.float64]
    pitches: NDArray[np.int64]
    #: Counted from 1, through all parts. In a MIDI file, the channel.
    staves: NDArray[np.int64]
    #: Its index in `Bars`.
    bars: NDArray[np.int64]
    #: Whether it has a trill, mordent, turn or tremolo.
    is_ornamented: NDArray[np.bool_]
    #: Its id in `Score.mei`, and those of the notes tied to it, with spaces between.
    ids: NDArray[np.object_]
    #: As it is spelled, such as `Bb3`. It is empty for a transposing part, and in a MIDI file.
    names: NDArray[np.object_]

    @property
    def is_grace(self) -> NDArray[np.bool_]:
        return self.end_positions <= self.positions


class Bars(NamedTuple):
    """An entry for each bar, as printed."""

    positions: NDArray[np.float64]
    secs: NDArray[np.float64]
    #: The length of a beat, in quarter notes.
    beat_quarters: NDArray[np.float64]
    #: The position of its first beat. That of an upbeat lies before its start.
    downbeats: NDArray[np.float64]
    #: As printed, so they may start at 0, repeat or hold letters.
    numbers: NDArray[np.object_]
    #: In `Score.mei`.
    ids: NDArray[np.object_]


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Score:
    """What `read_score` returns.

    Attributes:
        name: The file's path.
        notes: Those that have a pitch.
        bars: At least one.
        jumps: Pairs of bar indices. The signs say to go from the first's end to the second.
        mei: The document for Verovio to engrave. It is empty for a MIDI file, and so are the ids.
    """

    name: str
    notes: ScoreNotes
    bars: Bars
    jumps: tuple[tuple[int, int], ...] = ()
    mei: str = ""

    def __repr__(self) -> str:
        return f"<Score: {len(self.notes.pitches)} notes in {len(self.bars.positions)} bars>"

    def bar_lines(self) -> NDArray[np.float64]:
        """[2, bars + 1]: the `secs` and the positions at which bars start, and the last ends."""
        ends = self.notes.end_secs.max(), self.notes.end_positions.max()
        return np.maximum.accumulate(
            np.c_[np.array([self.bars.secs, self.bars.positions]), ends], 1
        )

    def on_staff(self, staff: int) -> Score:
        """With the notes of that staff alone."""
        notes = ScoreNotes._make(column[self.notes.staves == staff] for column in self.notes)
        return dataclasses.replace(self, notes=notes)


def read_score(path: str | os.PathLike[str]) -> Score:
    """The score in a MusicXML (.musicxml, .xml, .mxl) or MIDI file, or `UserError`."""
    name = os.path.expanduser(path)
    suffix = Path(name).suffix.lower()
    if suffix not in SCORE_SUFFIXES:
        raise UserError(f"{name} is not named as a score: give a .musicxml, .mxl or .mid file.")
    score = _of_midi(MidiFile.read(name)) if suffix in MIDI_SUFFIXES else _of_musicxml(name)
    notes = score.notes
    if len(notes.pitches) > MAX_SCORE_NOTES:
        raise UserError(f"{name} has more notes than the limit of {MAX_SCORE_NOTES:,}: split it.")
    order = np.lexsort((notes.pitches, notes.positions))
    order = order[(notes.pitches[order] >= 0) & (notes.pitches[order] < 128)]
    if notes.is_grace[order].all():
        raise UserError(f"{name} has no notes with a pitch and a length: check the file.")
    secs = notes.secs[order]
    if not (np.diff(secs, prepend=0, append=MAX_HOURS * 3600) > -1e-3).all():
        raise UserError(f"{name} runs backwards, or for over {MAX_HOURS} hours: check its tempo.")
    return dataclasses.replace(score, notes=ScoreNotes._make(column[order] for column in notes))


def _of_midi(midi: MidiFile) -> Score:
    performance = clean_labels(midi.performance(), drums=False)[0]
    keys = performance.keys
    # A file in time code has no beats, and is taken to be at 120 a minute.
    ticks_per_quarter = midi.division if midi.division > 0 else 0.5 / midi.secs(np.array([1]))[0]
    knots = np.array([*midi.tempos(), 1 << 40])
    knot_secs, knot_positions = midi.secs(knots), knots / ticks_per_quarter
    positions, ends = (
        np.interp(secs, knot_secs, knot_positions).round(6)
        for secs in (keys.onset_secs, keys.offset_secs)
    )
    signatures = sorted(({0: b"\4\2"} | midi.time_signatures).items())
    last = positions.max(initial=0) + 1e-4
    changes = [min(tick / ticks_per_quarter, last) for tick, _ in signatures]
    starts: list[float] = []
    beats: list[float] = []
    for (_, value), start, stop in zip(signatures, changes, [*changes[1:], last], strict=True):
        count, unit = max(value[0], 1), 2 ** min(value[1], 6)
        if len(starts) + (stop - start) * unit / (4 * count) > _MAX_BARS:
            raise UserError(f"{midi.name} has more bars than the limit of {_MAX_BARS:,}: split it.")
        starts += np.arange(start, stop - 1e-6, 4 * count / unit).round(6).tolist()
        beats += [musicxml.beat_quarters(count, unit)] * (len(starts) - len(beats))
    numbers = np.array([str(number + 1) for number in range(len(starts))], object)
    bar_secs = np.interp(starts, knot_positions, knot_secs)
    no_ids = np.full(len(starts), "", object)
    bars = Bars(np.array(starts), bar_secs, np.array(beats), np.array(starts), numbers, no_ids)
    notes = ScoreNotes(
        positions,
        keys.onset_secs,
        np.maximum(ends, positions + 1e-3),
        keys.offset_secs,
        keys.pitches,
        staves=performance.instruments % 256 + 1,
        bars=np.searchsorted(starts, positions, "right") - 1,
        is_ornamented=np.zeros(len(keys), bool),
        ids=np.full(len(keys), "", object),
        names=np.full(len(keys), "", object),
    )
    return Score(midi.name, notes, bars)


def _of_musicxml(name: str) -> Score:
    try:
        found = call_apart(musicxml.read, _document(name), _MAX_READING_SECS)
    except subprocess.TimeoutExpired:
        raise UserError(f"{name} takes over {_MAX_READING_SECS} s to read: {_CURE}") from None
    except subprocess.CalledProcessError:
        raise UserError(f"{name} is MusicXML that Verovio can't read: {_CURE}") from None
    if "error" in found:
        raise UserError(f"{name} {found['error']}: {_CURE}")
    notes = ScoreNotes(
        *_columns(found["notes"], *[float] * 4, *[np.int64] * 3, bool, object, object)
    )
    bars = Bars(*_columns(found["bars"], *[float] * 4, object, object))
    index = {bar: at for at, bar in enumerate(bars.ids)}
    pairs = {(index[a], index[b]) for a, b in found["jumps"] if a in index and b in index}
    jumps = tuple(sorted((a, b) for a, b in pairs if b != a + 1))
    return Score(name, notes, bars, jumps, found["mei"])


def _columns(rows: list[list[Any]], *types: type) -> list[NDArray[Any]]:
    return [np.array([row[at] for row in rows], dtype) for at, dtype in enumerate(types)]


def _document(name: str) -> bytes:
    """The XML of a plain or a compressed file."""
    limit = _MAX_MEGABYTES << 20
    try:
        if zipfile.is_zipfile(name):
            with zipfile.ZipFile(name) as archive:
                with archive.open("META-INF/container.xml") as file:
                    first = ElementTree.fromstring(file.read(1 << 20)).findall(".//{*}rootfile")[0]
                with archive.open(first.attrib["full-path"]) as file:
                    document = file.read(limit + 1)
        else:
            with open(name, "rb") as file:
                document = file.read(limit + 1)
    except OSError as error:
        raise UserError(f"{name} can't be read: {error.strerror or error}.") from None
    except (zipfile.BadZipFile, zlib.error, EOFError, LookupError, RuntimeError, SyntaxError):
        raise UserError(f"{name} is a damaged archive: {_CURE}") from None
    if len(document) > limit:
        raise UserError(f"{name} is over the limit of {_MAX_MEGABYTES} MB of XML: split it.")
    return document
