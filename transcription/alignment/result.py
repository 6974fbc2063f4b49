"""What aligning returns: a verdict on each note, figures for each bar, and labels for training."""

from __future__ import annotations

import dataclasses
import os
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from estimator_trainer.data.tables import write_table
from estimator_trainer.writing import atomic_write
from transcription.alignment.verdicts import ADDED, MISSED, PLAYED, UNSURE, VERDICTS, WRONG
from transcription.midi.origin import Origin, with_checksum
from transcription.midi.writer import midi_bytes
from transcription.notes import Notes
from transcription.report.note_table import pitch_name
from transcription.sources.recordings import Audio
from transcription.sources.scores import Score


class AlignedNote(NamedTuple):
    """A note of the score, each time that the performance reaches it, or a note beyond the score.

    Attributes:
        verdict: `played`, `missed`, `wrong` (another pitch took its place), `added`, `ornament`
            (part of a written trill, turn, mordent or tremolo) or `unsure` (the model may have
            erred).
        bar: Its index in `Alignment.bars`.
        beat: Its place in that bar, from 1.
        onset_secs: When it was played, or else when it was due.
        offset_secs: When its sound ended, or else when it was due to.
        pitch: The score's, as it should sound in this performance. None for an extra note.
        played_pitch: What was heard. None if nothing was.
        velocity: From 1 to 127. None if nothing was heard.
        staff: Counted from 1, through all parts. None for an extra note.
        ids: Its id in `Score.mei`, and those of the notes tied to it.
        index_in_score: In `Score.notes`. None for an extra note.
    """

    verdict: str
    bar: int
    beat: float
    onset_secs: float
    offset_secs: float
    pitch: int | None
    played_pitch: int | None
    velocity: int | None
    staff: int | None = None
    ids: tuple[str, ...] = ()
    index_in_score: int | None = None


class AlignedBar(NamedTuple):
    """A bar of the score, each time that the performance reaches it.

    Attributes:
        number: As printed.
        passage: Counted from 1. A new one starts at each repeat, jump or fresh start.
        start_secs: When it starts, or when the passage does within it.
        end_secs: When it ends.
        tempo: In beats a minute; 6/8 has two beats. None if only one chord of it was played.
        velocity: The mean of its notes that were heard, if there are any.
        id: In `Score.mei`.
        index_in_score: In `Score.bars`.
    """

    number: str
    passage: int
    start_secs: float
    end_secs: float
    tempo: float | None
    velocity: float | None
    id: str
    index_in_score: int


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Alignment:
    """A score, matched to one performance.

    Attributes:
        score: As it was read, but if one staff was played alone it has just those notes.
        notes: In order of bar, beat and pitch.
        bars: In order of playing. Those that the performance never reaches are left out.
        transposition: How many semitones the performance is above the score.
        doubtful_secs: The starts and ends of the stretches that don't follow the score.
        labels: The score's notes at the performance's times, with the velocities, ends and pedal
            that were heard. Its `unlabelled` covers all that is wrong, missing or doubtful.
        origin: What its files say that they were made from.
    """

    score: Score
    notes: Sequence[AlignedNote]
    bars: Sequence[AlignedBar]
    transposition: int
    doubtful_secs: Sequence[tuple[float, float]]
    labels: Notes
    origin: Origin

    def __repr__(self) -> str:
        return f"<Alignment: {self.summary()}>"

    def counts(self) -> dict[str, int]:
        """How many notes have each verdict."""
        counts = Counter(note.verdict for note in self.notes)
        return {verdict: counts[verdict] for verdict in VERDICTS}

    def summary(self) -> str:
        """Such as `bars 1-8, 1-16: 180 played, 2 wrong`."""
        firsts = {bar.passage: bar.number for bar in reversed(self.bars)}
        lasts = {bar.passage: bar.number for bar in self.bars}
        bars = ", ".join(f"{firsts[passage]}-{last}" for passage, last in lasts.items())
        shift = f", {self.transposition:+d} semitones" if self.transposition else ""
        counts = ", ".join(f"{count} {name}" for name, count in self.counts().items() if count)
        return f"bars {bars}{shift}: {counts}"

    def names_of(self, note: AlignedNote) -> tuple[str, str]:
        """Of its written and its played pitch, as they sound, in the score's spelling if any."""
        written = "" if note.pitch is None else pitch_name(note.pitch)
        if note.index_in_score is not None and not self.transposition:
            written = self.score.notes.names[note.index_in_score] or written
        if note.played_pitch is None:
            return written, ""
        return written, written if note.played_pitch == note.pitch else pitch_name(
            note.played_pitch
        )

    def write_midi(self, path: str | os.PathLike[str]) -> None:
        """Writes the `labels` to `path`, as a standard MIDI file."""
        with atomic_write(os.path.expanduser(path)) as file:
            file.write(midi_bytes(self.labels, origin=self.origin))

    def write_csv(self, path: str | os.PathLike[str]) -> None:
        """Writes a table to `path`, with a row for each of the `notes`."""
        rows = (
            [
                self.bars[note.bar].number,
                f"{round(note.beat, 3):g}",
                note.verdict,
                *self.names_of(note),
                f"{note.onset_secs:.3f}",
                _cell(note.velocity, "d"),
                _cell(note.staff, "d"),
                str(self.bars[note.bar].passage),
            ]
            for note in self.notes
        )
        self._write_table(path, "bar beat verdict written played secs velocity staff passage", rows)

    def write_bars_csv(self, path: str | os.PathLike[str]) -> None:
        """Writes a table to `path`, with a row for each of the `bars`."""
        counted = PLAYED, MISSED, WRONG, ADDED, UNSURE
        counts = Counter((note.bar, note.verdict) for note in self.notes)
        rows = (
            [
                *(bar.number, str(bar.passage), f"{bar.start_secs:.3f}", f"{bar.end_secs:.3f}"),
                *(_cell(bar.tempo, ".1f"), _cell(bar.velocity, ".0f")),
                *(str(counts[index, verdict]) for verdict in counted),
            ]
            for index, bar in enumerate(self.bars)
        )
        header = f"bar passage start_secs end_secs tempo velocity {' '.join(counted)}"
        self._write_table(path, header, rows)

    def write_report(
        self,
        path: str | os.PathLike[str],
        performance: Audio | Notes,
        sample_rate: float | None = None,
    ) -> None:
        """Writes the practice page to `path`. It plays the `performance` that `align` was given."""
        from transcription.alignment.practice_page import write_practice_page

        write_practice_page(os.path.expanduser(path), self, performance, sample_rate)

    def _write_table(
        self, path: str | os.PathLike[str], header: str, rows: Iterable[list[str]]
    ) -> None:
        """As in a table of transcribed notes, the origin is the name of a last, empty column."""
        path = Path(path).expanduser()
        write_table(path, [[*header.split(), self.origin.text()], *([*row, ""] for row in rows)])
        contents = with_checksum(path.read_bytes())
        with atomic_write(path, announce=False) as file:
            file.write(contents)


def _cell(value: float | None, form: str) -> str:
    return "" if value is None else format(value, form)
