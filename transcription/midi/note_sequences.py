"""Between note-seq's `NoteSequence`, which records hold, and our own types."""

from __future__ import annotations

import functools
import threading
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from estimator_trainer.errors import UserError
from transcription.midi.performance import SUSTAIN_CONTROL, Pedal, Performance, check_limits
from transcription.midi.reader import MidiFile
from transcription.midi.unlabelled import marks_of, regions_of
from transcription.notes import Notes

NoteSequence = Any  # Its class is made at run time, by a package that is slow to import.

_IMPORTING = threading.Lock()


@functools.cache
def note_seq() -> Any:
    """The `note_seq` package, without its warning about an ffmpeg that we don't use.

    It takes seconds to import, so that waits until it is needed, and one thread does it.
    """
    with _IMPORTING, warnings.catch_warnings(action="ignore"):
        import note_seq
    return note_seq


def to_performance(sequence: NoteSequence, name: str) -> Performance:
    check_limits(name, len(sequence.notes), sequence.total_time)
    notes = np.array(
        [
            (n.start_time, n.end_time, n.pitch, n.velocity, n.instrument, n.is_drum)
            for n in sequence.notes
        ],
        np.float64,
    ).reshape(-1, 6)
    events = np.array(
        [
            (c.time, c.control_value, c.instrument)
            for c in sequence.control_changes
            if c.control_number == SUSTAIN_CONTROL
        ],
        np.float64,
    ).reshape(-1, 3)
    secs = np.r_[notes[:, 0], notes[:, 1], events[:, 0]]
    if not (secs >= 0).all() or (notes[:, 1] < notes[:, 0]).any():
        raise UserError(f"{name} has notes at negative times or of negative length: correct them.")
    end_secs = float(secs.max(initial=0))
    check_limits(name, len(notes), end_secs)
    events = events[np.argsort(events[:, 0], kind="stable")]
    pedal = Pedal(events[:, 0], *events[:, 1:].T.astype(np.int64))
    pitches, velocities, instruments, is_drum = notes[:, 2:].T.astype(np.int64)
    regions = unlabelled_in(sequence, name)
    columns = notes[:, 0], notes[:, 1], pitches, velocities
    keys = Notes(*columns, pedal.spans(end_secs), unlabelled=regions)
    # Scripts that make their own sequences often leave the total unset.
    total_secs = sequence.total_time or float(notes[:, 1].max(initial=0))
    return Performance(keys, instruments, is_drum.astype(bool), pedal, total_secs)


def unlabelled_in(sequence: NoteSequence, name: str) -> NDArray[np.float64]:
    """The regions that `mark_unlabelled` added."""
    return regions_of(((x.time, x.text) for x in sequence.text_annotations), name)


def mark_unlabelled(
    sequence: NoteSequence, regions: NDArray[np.float64], start_secs: float, end_secs: float
) -> None:
    """Adds what the `regions` cover of a stretch, which is the time of `sequence` from 0 on."""
    secs = regions[:, :2].clip(start_secs, end_secs) - start_secs
    for time, text in marks_of(np.c_[secs, regions[:, 2:]]):
        sequence.text_annotations.add(time=time, text=text)


def from_performance(performance: Performance) -> NoteSequence:
    """The notes and the sustain pedal of `performance`."""
    sequence = note_seq().NoteSequence(ticks_per_quarter=note_seq().STANDARD_PPQ)
    _add_playing(sequence, performance, other_changes=np.zeros((0, 4)), programs={})
    return sequence


def from_midi(midi: MidiFile) -> NoteSequence:
    """As note-seq would convert the file, if it took every file and kept every pedal."""
    sequence = note_seq().NoteSequence(ticks_per_quarter=max(midi.division, 0))
    sequence.source_info.encoding_type = sequence.SourceInfo.MIDI
    sequence.source_info.parser = sequence.SourceInfo.PRETTY_MIDI

    def timed(events: dict[int, Any]) -> zip[tuple[float, Any]]:
        ticks = sorted(events)
        secs = midi.secs(np.array(ticks, np.int64)).tolist()
        return zip(secs, (events[tick] for tick in ticks), strict=True)

    for time, qpm in timed(midi.tempos()):
        sequence.tempos.add(time=time, qpm=qpm)
    for time, (beats, unit, *_) in timed(midi.time_signatures):
        sequence.time_signatures.add(time=time, numerator=beats, denominator=2 ** min(unit, 30))
    for time, (sharps, minor, *_) in timed(midi.key_signatures):
        fifths = sharps - 256 * (sharps > 127)
        sequence.key_signatures.add(time=time, key=(7 * fifths + 9 * minor) % 12, mode=minor & 1)

    controls = midi.controls()
    controls = controls[controls[:, 1] != SUSTAIN_CONTROL]
    other_changes = np.c_[midi.secs(controls[:, 0]), controls[:, 1:]]
    _add_playing(sequence, midi.performance(), other_changes, midi.programs)
    return sequence


def _add_playing(
    sequence: NoteSequence,
    performance: Performance,
    other_changes: NDArray[np.float64],
    programs: Mapping[int, int],
) -> None:
    """`other_changes` has rows of seconds, controller, value and channel."""
    performance = performance.with_sostenuto()  # Readers of records know only the sustain pedal.
    keys, pedal = performance.keys, performance.pedal
    sequence.total_time = performance.total_secs
    mark_unlabelled(sequence, keys.unlabelled, 0, np.inf)
    controllers = np.full(len(pedal.secs), SUSTAIN_CONTROL)
    changes = np.r_[other_changes, np.c_[pedal.secs, controllers, pedal.values, pedal.instruments]]
    changes = changes[np.argsort(changes[:, 0], kind="stable")]
    notes = np.c_[keys.onset_secs, keys.offset_secs, keys.pitches, keys.velocities]
    for instrument, channel in enumerate(dict.fromkeys(performance.instruments.tolist())):
        played = performance.instruments == channel
        part = {
            "instrument": instrument,
            "program": programs.get(channel, 0),
            "is_drum": bool(performance.is_drum[played][0]),
        }
        for start, end, pitch, velocity in notes[played].tolist():
            sequence.notes.add(
                start_time=start, end_time=end, pitch=int(pitch), velocity=int(velocity), **part
            )
        for time, number, value, _ in changes[changes[:, 3] == channel].tolist():
            sequence.control_changes.add(
                time=time, control_number=int(number), control_value=int(value), **part
            )
