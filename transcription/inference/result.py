"""What transcribing returns: notes that convert, write and show themselves.

Each method imports what it needs, so that only a caller who uses a library waits for it.
"""

from __future__ import annotations

import io
import math
import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple, overload

import numpy as np

from estimator_trainer.audio.sources import source_name
from estimator_trainer.errors import UserError
from transcription.midi.origin import Origin
from transcription.midi.writer import DEFAULT_TEMPO, midi_bytes, write_midi
from transcription.notes import BentNotes
from transcription.sources.recordings import Audio, open_recording

if TYPE_CHECKING:
    import note_seq
    import pretty_midi

    from transcription.notation.sheet import SheetMusic


class _NoteFields(NamedTuple):
    onset_secs: float
    offset_secs: float
    pitch: int
    velocity: int


class Note(_NoteFields):
    """Times are from the recording's start. `pitch` is MIDI's (60 is C4), as is `velocity`."""

    #: With `parts`, its track's name. It is no item of the tuple, which always has four numbers.
    part: str | None = None


@dataclass(frozen=True, eq=False, repr=False)
class Transcription(BentNotes):
    """A sequence of `Note`s in order of onset, just as its MIDI file holds them.

    It also has the arrays of `Notes`, such as `parts`. In a notebook it shows as a piano roll.

    Attributes:
        is_drum: Whether the notes go on MIDI's drum channel.
        tempo: The MIDI file's beats a minute.
        ticks_per_beat: The MIDI file's resolution. `None` is about half a millisecond.
        span_secs: The part of the recording that was transcribed.
        program: The MIDI file's instrument, counted from 0.
        origin: What its MIDI file and its table say that they were made from. By it they are known
            as results, and are not taken for labels until someone edits them.
        bend_cents: With `pitch_bends`, an array for each note: the cents above its pitch, every
            10 ms from its onset. Otherwise `None`.
    """

    is_drum: bool = False
    tempo: float = DEFAULT_TEMPO
    ticks_per_beat: int | None = None
    span_secs: tuple[float, float] = (0, math.inf)
    program: int = 0
    origin: Origin = field(default_factory=Origin)

    def __iter__(self) -> Iterator[Note]:
        return (self[index] for index in range(len(self)))

    @overload
    def __getitem__(self, index: int) -> Note: ...
    @overload
    def __getitem__(self, index: slice) -> Transcription: ...
    def __getitem__(self, index: int | slice) -> Note | Transcription:
        if isinstance(index, slice):
            return self.select(np.arange(len(self))[index])
        columns = self.onset_secs, self.offset_secs, self.pitches, self.velocities
        note = Note(*(column[index].item() for column in columns))
        if self.parts is not None:
            note.part = str(self.parts[index])
        return note

    def __repr__(self) -> str:
        return f"<Transcription: {len(self)} notes in {self.offset_secs.max(initial=0):.1f} s>"

    def to_midi_bytes(self) -> bytes:
        """The contents of the MIDI file."""
        return midi_bytes(self, origin=self.origin, **self._midi_options())

    def to_pretty_midi(self) -> pretty_midi.PrettyMIDI:
        """The MIDI file as pretty_midi reads it, with the pedal as control 64."""
        import pretty_midi

        return pretty_midi.PrettyMIDI(io.BytesIO(midi_bytes(self, **self._midi_options())))

    def to_note_sequence(self) -> note_seq.NoteSequence:
        """The MIDI file as note-seq reads it."""
        from transcription.midi.note_sequences import note_seq

        return note_seq().midi_to_note_sequence(self.to_pretty_midi())

    def notate(self, **known: Any) -> SheetMusic:
        """The sheet music. `known` has the keywords of `transcription.notate`, such as `metre`."""
        from transcription.notation.performed import Performed
        from transcription.notation.sheet import notate

        if self.is_drum:
            raise UserError("These are drums, which can't be notated. Use another model.")
        return notate(Performed(self, {"": self.program}), **known)

    def write_midi(self, path: str | os.PathLike[str]) -> None:
        """Writes a standard MIDI file to `path`."""
        write_midi(path, self, origin=self.origin, **self._midi_options())

    def write_csv(self, path: str | os.PathLike[str]) -> None:
        """Writes a table to `path`, with a row for each note."""
        from transcription.report import save_notes_csv

        save_notes_csv(path, self, self.origin)

    def write_pianoroll(self, path: str | os.PathLike[str]) -> None:
        """Writes a PNG picture of the notes to `path`."""
        from transcription.report import save_pianoroll

        save_pianoroll(os.path.expanduser(path), self)

    def write_report(
        self, path: str | os.PathLike[str], audio: Audio, sample_rate: float | None = None
    ) -> None:
        """Writes a web page that plays the recording and these notes under a piano roll.

        Args:
            path: The HTML file to write.
            audio: The recording, in any form that `transcribe` takes.
            sample_rate: Its rate, if it is an array.
        """
        from transcription.report.player import write_player

        with open_recording(audio, sample_rate) as source:
            title = os.path.basename(source_name(source))
            page = os.path.expanduser(path)
            write_player(page, self, source, title=title, span_secs=self.span_secs)

    def _midi_options(self) -> dict[str, Any]:
        clock = {"ticks_per_beat": self.ticks_per_beat, "tempo": self.tempo}
        return {**clock, "drums": self.is_drum, "program": self.program}

    def _repr_html_(self) -> str:
        from transcription.report.picture import pianoroll_html

        return pianoroll_html(self)
