"""What was played, keys and pedal apart, and the notes that sound as a result."""

from __future__ import annotations

import dataclasses
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from estimator_trainer.errors import UserError
from transcription.notes import Notes

MAX_HOURS = 24
MAX_NOTES = 1_000_000
SUSTAIN_CONTROL = 64
PEDAL_DOWN_FROM = 64
_PEDAL_DOWN, _PEDAL_UP, _KEY_DOWN, _KEY_UP = range(4)


class Pedal(NamedTuple):
    """The sustain pedal's events (controller 64; 64 and up is down), in order of time."""

    secs: NDArray[np.float64]
    values: NDArray[np.int64]
    instruments: NDArray[np.int64]

    @property
    def is_down(self) -> NDArray[np.bool_]:
        return self.values >= PEDAL_DOWN_FROM

    def spans(self, end_secs: float) -> NDArray[np.float64]:
        """[presses, 2]: from when to when any instrument's pedal is down."""
        edges: list[float] = []
        pressed: set[int] = set()
        for secs, value, instrument in zip(*(column.tolist() for column in self), strict=True):
            if value >= PEDAL_DOWN_FROM:
                pressed.add(instrument)
            else:
                pressed.discard(instrument)
            was_down = len(edges) % 2 == 1
            if bool(pressed) != was_down:
                edges.append(secs)
        if pressed:
            edges.append(max(end_secs, edges[-1]))
        spans = np.array(edges, np.float64).reshape(-1, 2)
        return spans[spans[:, 1] > spans[:, 0]]


@dataclasses.dataclass(frozen=True, eq=False)
class Performance:
    """`keys` end at the key's release. `instruments` and `is_drum` have an entry for each."""

    keys: Notes
    instruments: NDArray[np.int64]
    is_drum: NDArray[np.bool_]
    pedal: Pedal
    total_secs: float
    #: For each key, its release or the later time until which the sostenuto pedal holds it.
    sostenuto_secs: NDArray[np.float64] | None = None

    @classmethod
    def mixed(cls, parts: Sequence[Performance]) -> Performance:
        """`parts` played together, each on instruments and pedals of its own."""
        if len(parts) == 1:
            return parts[0]
        columns = []
        for index, part in enumerate(parts):
            keys, pedal = part.keys, part.pedal
            held = keys.offset_secs if part.sostenuto_secs is None else part.sostenuto_secs
            notes = keys.onset_secs, keys.offset_secs, keys.pitches, keys.velocities
            played, pedalled = (len(parts) * x.instruments + index for x in (part, pedal))
            columns.append((*notes, held, played, part.is_drum, pedal.secs, pedal.values, pedalled))
        on, off, pitches, velocities, held, instruments, is_drum, *events = map(
            np.concatenate, zip(*columns, strict=True)
        )
        order = np.argsort(events[0], kind="stable")
        pedal = Pedal(*(column[order] for column in events))
        total_secs = max(part.total_secs for part in parts)
        regions = np.concatenate([part.keys.unlabelled for part in parts])
        keys = Notes(on, off, pitches, velocities, pedal.spans(total_secs), unlabelled=regions)
        return cls(keys, instruments, is_drum, pedal, total_secs, held)

    def select(self, which: NDArray[np.bool_] | NDArray[np.int64]) -> Performance:
        """The keys picked by a mask or by indices, with the whole pedal."""
        return Performance(
            self.keys.select(which),
            self.instruments[which],
            self.is_drum[which],
            self.pedal,
            self.total_secs,
            None if self.sostenuto_secs is None else self.sostenuto_secs[which],
        )

    def with_sostenuto(self) -> Performance:
        """The same performance with the keys that the sostenuto pedal catches held down instead."""
        if self.sostenuto_secs is None:
            return self
        keys = dataclasses.replace(self.keys, offset_secs=self.sostenuto_secs)
        total_secs = float(self.sostenuto_secs.max(initial=self.total_secs))
        return Performance(keys, self.instruments, self.is_drum, self.pedal, total_secs)

    def notes(self, sustain: bool = True) -> Notes:
        """The notes in order of onset, held by the pedals unless `sustain` is off."""
        notes = self.keys
        if sustain:
            keys = dataclasses.replace(notes, held_secs=notes.offset_secs - notes.onset_secs)
            notes = dataclasses.replace(self, keys=keys).sustained().keys
        return notes.select(np.argsort(notes.onset_secs, kind="stable"))

    def sustained(self, *, rules_of_2018: bool = False) -> Performance:
        """The same performance with each key held for as long as it sounds.

        A key released under its instrument's pedal sounds until the pedal rises or the key is
        struck again, and at most until the last event. At equal times the pedal acts before the
        keys, and drums ignore it; under `rules_of_2018` it acts after them, and on drums too.
        """
        if self.sostenuto_secs is not None:
            return self.with_sostenuto().sustained(rules_of_2018=rules_of_2018)
        if not self.pedal.is_down.any():
            return self
        onsets, offsets = self.keys.onset_secs.tolist(), self.keys.offset_secs.tolist()
        pitches = self.keys.pitches.tolist()
        kept = np.ones(len(onsets), bool)
        down: set[int] = set()
        # By instrument: the notes that sound at each pitch, and those that only the pedal holds.
        sounding: dict[int, dict[int, set[int]]] = defaultdict(lambda: defaultdict(set))
        held: dict[int, set[int]] = defaultdict(set)
        total_secs, now = self.total_secs, 0.0
        for now, kind, instrument, note in self._events(rules_of_2018):
            if kind == _PEDAL_DOWN:
                down.add(instrument)
            elif kind == _PEDAL_UP:
                down.discard(instrument)
                for ended in held.pop(instrument, ()):
                    # A key released at this very moment is caught if the pedal falls again.
                    if offsets[ended] == now:
                        held[instrument].add(ended)
                        continue
                    offsets[ended], total_secs = now, max(total_secs, now)
                    sounding[instrument][pitches[ended]].discard(ended)
            elif kind == _KEY_DOWN:
                if instrument in down:
                    for ended in sounding[instrument].pop(pitches[note], ()):
                        offsets[ended], kept[ended] = now, onsets[ended] != now
                        held[instrument].discard(ended)
                sounding[instrument][pitches[note]].add(note)
            elif instrument not in down:
                sounding[instrument][pitches[note]].discard(note)
            elif note in sounding[instrument][pitches[note]]:
                held[instrument].add(note)
        for instrument in down:
            for note in held[instrument]:
                offsets[note] = total_secs = now
        keys = dataclasses.replace(self.keys, offset_secs=np.array(offsets, np.float64))
        return dataclasses.replace(self, keys=keys, total_secs=total_secs).select(kept)

    def _events(self, rules_of_2018: bool) -> zip[tuple[float, int, int, int]]:
        """(time, kind, instrument, index of the note) in the order in which they act."""
        notes = np.flatnonzero(~self.is_drum | rules_of_2018)
        pedal, instruments = self.pedal, self.instruments[notes]
        secs = np.r_[self.keys.onset_secs[notes], self.keys.offset_secs[notes], pedal.secs]
        kinds = np.r_[
            np.repeat([_KEY_DOWN, _KEY_UP], len(notes)),
            np.where(pedal.is_down, _PEDAL_DOWN, _PEDAL_UP),
        ]
        order = np.argsort(secs, kind="stable") if rules_of_2018 else np.lexsort((kinds, secs))
        return zip(
            secs[order].tolist(),
            kinds[order].tolist(),
            np.r_[instruments, instruments, pedal.instruments][order].tolist(),
            np.r_[notes, notes, np.full(len(pedal.secs), -1)][order].tolist(),
            strict=True,
        )


def check_limits(name: str, num_notes: int, end_secs: float) -> None:
    """Refuses labels that are longer or denser than any real piece."""
    if num_notes > MAX_NOTES:
        raise UserError(f"{name} has more notes than the limit of {MAX_NOTES:,}: split it.")
    if not end_secs <= MAX_HOURS * 3600:
        raise UserError(
            f"{name} lasts {end_secs / 3600:.1f} hours, and the limit is {MAX_HOURS}: "
            "check its tempo, or split it."
        )
