"""MIDI for a DAW: a tempo map and signatures that put the played notes on the bars' grid.

The file keeps the recording's clock, so the two line up when both start at zero.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from transcription.midi.origin import Origin
from transcription.midi.writer import MAX_TICK, TempoMap, midi_bytes
from transcription.notation.performed import HANDS
from transcription.notation.staves import Part
from transcription.notation.values import SIXTEENTH
from transcription.notation.written import QUARTER, UPPER, Bar, Metre, WrittenNotes
from transcription.notes import Notes

_THIRTY_SECOND = QUARTER // 8
# A first note that comes sooner than this gets no time before it.
_AT_ONCE_SECS = 0.03


def daw_midi(
    written: WrittenNotes, parts: Sequence[Part], *, quantize: bool, origin: Origin
) -> bytes:
    """A MIDI file with a track for each of the `parts`, or for each hand of a piano.

    With `quantize`, notes start and end as they are written. The pedal stays as it was played.
    """
    played = written.notes.at_key_releases()
    zero, tempo = _tempo_map(written)
    onsets, offsets = played.onset_secs, played.offset_secs
    if quantize:
        heard = np.rint(written.positions_at(onsets) / _THIRTY_SECOND).astype(np.int64)
        early = np.minimum(heard * _THIRTY_SECOND, written.positions - _THIRTY_SECOND)
        starts = np.maximum(np.where(written.grace, early, written.positions) - zero, 0)
        ends = starts + np.where(written.lengths > 0, written.lengths, _THIRTY_SECOND)
        onsets, offsets = (tempo.secs(x * tempo.ticks_per_beat // QUARTER) for x in (starts, ends))
    names, tracks = played.parts, {part.name: part.program for part in parts}
    if names is None and len(parts[0].staves) == 2:
        names, tracks = np.where(written.staves == UPPER, *HANDS), dict.fromkeys(HANDS, tracks[""])
    notes = Notes(
        onsets, offsets, played.pitches, played.velocities, played.pedal_secs, parts=names
    )
    return midi_bytes(notes, tempo=tempo, tracks=tracks, origin=origin)


def _tempo_map(written: WrittenNotes) -> tuple[int, TempoMap]:
    """The position at which the file starts, and its map."""
    first = int(written.positions.min()) if len(written.notes) else 0
    opening = written.bars[written.bar_index(first)]
    zero = _start(written, first, opening)
    later = (written.beat_positions > first) & (written.beat_secs > 0)
    points = {zero: 0.0}
    if zero < first and written.secs_at(first) >= _AT_ONCE_SECS:
        points[first] = float(written.secs_at(first))
    points |= zip(written.beat_positions[later].tolist(), written.beat_secs[later], strict=True)
    if len(points) == 1:
        points[zero + QUARTER] = 0.5

    # Silent bars lead up to the music. The first may be short.
    short = (opening.start - zero) % opening.metre.bar_ticks
    metres = {zero: _metre_of(short, opening.metre)} if short else {}
    metres[zero + short] = opening.metre
    keys = {zero: opening.key}
    for before, bar in zip(written.bars, written.bars[1:], strict=False):
        if bar.start > first and bar.metre != before.metre:
            metres[bar.start] = bar.metre
        if bar.start > first and bar.key != before.key:
            keys[bar.start] = bar.key
    scale = 2 if 2 * (written.bars[-1].end - zero) < MAX_TICK else 1
    return zero, TempoMap.through(
        scale * QUARTER,
        [scale * (position - zero) for position in points],
        list(points.values()),
        metres={scale * (position - zero): metre for position, metre in metres.items()},
        keys={scale * (position - zero): key for position, key in keys.items()},
    )


def _start(written: WrittenNotes, first: int, bar: Bar) -> int:
    """The position of time 0: a bar line if the time before the `first` note, in `bar`, allows."""
    secs, later = written.secs_at([first, first + 1])
    if secs < _AT_ONCE_SECS:
        return first - (first - bar.start) % _THIRTY_SECOND
    lead = secs / max(later - secs, 1e-6)  # In ticks at the opening tempo.
    for step in bar.metre.bar_ticks, bar.metre.beat_ticks, SIXTEENTH:
        zero = bar.start + step * round((first - lead - bar.start) / step)
        if lead / 2 <= first - zero <= 2 * lead:
            return zero
    return first - 1 - (first - 1 - bar.start) % _THIRTY_SECOND


def _metre_of(ticks: int, like: Metre) -> Metre:
    """That of a short bar, counted in the notes that `like` has, or in smaller ones."""
    denominator = like.denominator
    while ticks * denominator % (4 * QUARTER):
        denominator *= 2
    return Metre(ticks * denominator // (4 * QUARTER), denominator)
