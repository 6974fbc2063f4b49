"""Sheet music from performed notes. Start reading here.

notes -> reading.py -> written.py -> staves.py, voices.py -> musicxml.py -> engraving.py
                                                          -> daw.py
"""

from __future__ import annotations

import functools
import os
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import dataclass, field, replace

import numpy as np

from estimator_trainer.errors import UserError
from estimator_trainer.writing import atomic_write
from transcription.midi.origin import Origin
from transcription.notation.daw import daw_midi
from transcription.notation.engraving import engrave
from transcription.notation.hints import parse_hints
from transcription.notation.markings import tempos
from transcription.notation.musicxml import Score, plain_text, write_score
from transcription.notation.performed import HANDS, Performed, read_performed
from transcription.notation.printable import of_written
from transcription.notation.reading import write_down
from transcription.notation.staves import Part, arrange
from transcription.notation.written import LOWER, UPPER, WrittenNotes
from transcription.notes import Notes
from transcription.report.score_page import PlayedBar, PlayedHead, write_score_page
from transcription.sources.recordings import Audio, open_recording


def notate(
    notes: Notes | Performed | str | os.PathLike[str],
    *,
    metre: str | tuple[int, int] | None = None,
    key: str | int | None = None,
    tempo: str | float | None = None,
    downbeat: str | float | None = None,
    shortest: str | int | None = None,
    title: str = "",
    parts: bool = False,
    staves: int | None = None,
    notation_model: str | os.PathLike[str] | None = None,
) -> SheetMusic:
    """The sheet music of a performance. Whatever you leave out is found from the notes.

    Args:
        notes: What `transcribe` returned, or the path of a performed MIDI file.
        metre: The time signature, such as `"3/4"`, `"6/8"` or `"cut"`.
        key: Such as `"Bb"`, `"F# minor"` or `"3 flats"`.
        tempo: Roughly, in beats a minute, which in 6/8 are dotted quarters. Or such as `"andante"`.
        downbeat: When the first whole bar starts, in seconds or as `"1:30"`.
        shortest: The shortest note to write, such as `16` or `"semiquaver"`.
        title: What heads the first page.
        parts: Whether a MIDI file's tracks are separate players, as a transcription's are.
        staves: 1 or 2, for every part. By default a melody gets one and a piano two.
        notation_model: A run of your own, to read the rhythm instead of the bundled weights.

    Raises:
        UserError: The file can't be read, or a value isn't understood.
    """
    hints = parse_hints(metre=metre, key=key, tempo=tempo, downbeat=downbeat, shortest=shortest)
    if staves not in (None, 1, 2):
        raise UserError(f"staves={staves!r} must be 1 or 2.")
    if isinstance(notes, str | os.PathLike):
        notes = read_performed(os.path.expanduser(notes), parts=parts)
    elif isinstance(notes, Notes):
        notes = Performed(notes)
    model = None if notation_model is None else os.path.expanduser(notation_model)
    played, names = notes.notes, notes.notes.parts
    if names is not None and len(names) and np.isin(names, HANDS).all():
        written = write_down(replace(played, parts=None), hints, model)
        written = replace(written, staves=np.where(names == HANDS[0], UPPER, LOWER))
        staves = staves or 2
    else:
        written = write_down(played, hints, model)
    return SheetMusic(written, str(title), staves, notes.programs)


@dataclass(frozen=True, eq=False, repr=False)
class SheetMusic:
    """A score that writes itself as MusicXML, printed pages and MIDI. A notebook shows page one.

    Attributes:
        written: The performed notes, with their bars, positions, lengths, hands and spellings.
        title: What heads the first page.
        staves: How many staves each part has. `None` gives a melody one and a piano two.
        programs: By its name, each part's General MIDI instrument, from 0. A lone part is `""`.
        origin: What its MIDI file says that it was made from, and so that it is not a label.
    """

    written: WrittenNotes
    title: str = ""
    staves: int | None = None
    programs: Mapping[str, int] = field(default_factory=dict)
    origin: Origin = field(default_factory=Origin)

    def __repr__(self) -> str:
        return f"<SheetMusic: {self.summary()}>"

    def summary(self) -> str:
        """How it was read, in a few words: the counts, and the opening metre, key and tempo."""
        bars, count = self.written.bars, len(self.written.notes)
        _, metre, key = bars[0]
        signature = (
            _counted(abs(key), "sharp" if key > 0 else "flat") if key else "no sharp or flat"
        )
        tempo = tempos(self.written, range(len(bars)))[0]
        return (
            f"{_counted(count, 'note')}, {_counted(len(bars), 'bar')} of {metre}, {signature}, "
            f"{tempo} beats a minute"
        )

    def to_musicxml(self) -> str:
        """The text of the MusicXML file."""
        return self._score.musicxml

    def to_svg_pages(self) -> list[str]:
        """A picture of each page. Its notes have the ids of `played_secs`."""
        return engrave(self.to_musicxml())

    def to_midi_bytes(self, *, quantize: bool = False) -> bytes:
        """The contents of the MIDI file. `quantize` moves the notes to where they are written."""
        return daw_midi(self.written, self._parts, quantize=quantize, origin=self.origin)

    def played_secs(self) -> dict[str, tuple[float, float]]:
        """By each note head's id in the MusicXML and the pages, its start and end as played.

        Heads that are tied share their note's time between them.
        """
        notes, times = self.written.notes, {}
        for name, (note, start, end) in self._score.heads.items():
            first, last = self.written.secs_at([start, end]).tolist()
            if name == f"n{note}":
                first = float(notes.onset_secs[note])
            if last <= first or start == end:
                last = max(float(notes.offset_secs[note]), first)
            times[name] = first, last
        return times

    def write_musicxml(self, path: str | os.PathLike[str]) -> None:
        """Writes the score to `path`, for an editor such as MuseScore, Dorico or Sibelius."""
        with atomic_write(os.path.expanduser(path)) as file:
            file.write(self.to_musicxml().encode())

    def write_html(
        self,
        path: str | os.PathLike[str],
        audio: Audio | None = None,
        sample_rate: float | None = None,
    ) -> None:
        """Writes a web page on which the score follows the sound, and which a browser prints.

        Args:
            path: The HTML file to write.
            audio: The recording, in any form that `transcribe` takes, to put in the page. Without
                it the browser plays the notes.
            sample_rate: Its rate, if it is an array.
        """
        score, numbers = of_written(self.written, self._score)
        bars = []
        for index, number in numbers.items():
            start = max(float(self.written.secs_at(self.written.bars[index].start)), 0)
            bars.append(PlayedBar(score.bar_ids[index], start, f"Bar {number}"))
        recording = nullcontext() if audio is None else open_recording(audio, sample_rate)
        with recording as source:
            write_score_page(
                os.path.expanduser(path),
                engrave(score.document),
                bars,
                [PlayedHead(name, *secs) for name, secs in self.played_secs().items()],
                self.written.notes,
                source,
                title=plain_text(self.title) or "Sheet music",
            )

    def write_midi(self, path: str | os.PathLike[str], *, quantize: bool = False) -> None:
        """Writes MIDI to `path`, with a tempo map, signatures and a track for each hand or part."""
        with atomic_write(os.path.expanduser(path)) as file:
            file.write(self.to_midi_bytes(quantize=quantize))

    @functools.cached_property
    def _parts(self) -> list[Part]:
        return arrange(self.written, self.programs, self.staves)

    @functools.cached_property
    def _score(self) -> Score:
        return write_score(self.written, self._parts, self.title)

    def _repr_svg_(self) -> str:
        return self.to_svg_pages()[0]


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"
