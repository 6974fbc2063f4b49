"""Notes as arrays: what labels are drawn from, decoders return and scores compare."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

if TYPE_CHECKING:
    from estimator_trainer.audio.spectrogram import Samples

MIN_PITCH = 21
NUM_KEYS = 88
BEND_STEP_SECS = 0.01
#: General MIDI's default pitch bend range.
MAX_BEND_CENTS = 200
#: Cents above a note's pitch: at its onset, and then every `BEND_STEP_SECS` until its offset.
Curve = NDArray[np.float32]

_SEMITONES = {"C": 0, "D": 2, "E": 4, "F": 5, "G": 7, "A": 9, "B": 11}
_ACCIDENTALS = {"": 0, "#": 1, "♯": 1, "s": 1, "b": -1, "♭": -1}


@dataclass(frozen=True, eq=False)
class Notes:
    """One entry per note in each of the first four arrays.

    `pedal_secs` is [presses, 2]: when the sustain pedal goes down and comes up. `held_secs` is how
    long each note's key was held, if that is known and the pedal may have made the note longer.
    `parts` names the part that each note belongs to, such as "voice", if that is known.
    `unlabelled` is [regions, 4]: the start, the end, and the lowest and highest pitch of each
    region where these notes may be wrong or incomplete. Training and scoring leave it out.
    """

    onset_secs: NDArray[np.float64]
    offset_secs: NDArray[np.float64]
    pitches: NDArray[np.int64]
    velocities: NDArray[np.int64]
    pedal_secs: NDArray[np.float64] = field(default_factory=lambda: np.zeros((0, 2)))
    held_secs: NDArray[np.float64] | None = field(default=None, kw_only=True)
    parts: NDArray[np.str_] | None = field(default=None, kw_only=True)
    unlabelled: NDArray[np.float64] = field(default_factory=lambda: np.zeros((0, 4)), kw_only=True)

    def __len__(self) -> int:
        return len(self.pitches)

    def on_keyboard(self) -> Self:
        """The notes that one of the 88 keys can play."""
        return self.select((self.pitches >= MIN_PITCH) & (self.pitches < MIN_PITCH + NUM_KEYS))

    def select(self, which: NDArray[np.bool_] | NDArray[np.int64]) -> Self:
        """The notes picked by a mask or by indices, with the whole pedal."""
        return replace(
            self,
            onset_secs=self.onset_secs[which],
            offset_secs=self.offset_secs[which],
            pitches=self.pitches[which],
            velocities=self.velocities[which],
            held_secs=None if self.held_secs is None else self.held_secs[which],
            parts=None if self.parts is None else self.parts[which],
        )

    def at_key_releases(self) -> Self:
        """What the hands did: each note ends when its key comes up, whatever the pedal does."""
        if self.held_secs is None:
            return self
        releases = np.minimum(self.onset_secs + self.held_secs, self.offset_secs)
        return replace(self, offset_secs=releases, held_secs=None)

    def shifted(self, secs: float) -> Self:
        """The notes and the pedal, `secs` later."""
        return replace(
            self,
            onset_secs=self.onset_secs + secs,
            offset_secs=self.offset_secs + secs,
            pedal_secs=self.pedal_secs + secs,
            unlabelled=self.unlabelled + np.array([secs, secs, 0, 0]),
        )

    def unlabelled_roll(
        self, frames_per_second: float, first: int, count: int
    ) -> NDArray[np.bool_]:
        """[count, 88]: which keys an `unlabelled` region covers, in the frames from `first` on."""
        roll = np.zeros((count, NUM_KEYS), bool)
        frames = (np.ceil(self.unlabelled[:, :2] * frames_per_second) - first).clip(0, count)
        keys = (self.unlabelled[:, 2:] + np.array([0, 1]) - MIN_PITCH).clip(0)
        cells = np.c_[frames, keys][frames[:, 1] > frames[:, 0]].astype(np.int64)
        for start, stop, low, high in cells.tolist():
            roll[start:stop, low:high] = True
        return roll

    def is_labelled(self) -> NDArray[np.bool_]:
        """Which notes start outside every `unlabelled` region."""
        order = np.argsort(self.onset_secs, kind="stable")
        spans = np.searchsorted(self.onset_secs[order], self.unlabelled[:, :2])
        result = np.ones(len(self), bool)
        for (first, stop), (lowest, highest) in zip(spans, self.unlabelled[:, 2:], strict=True):
            some = order[first:stop]
            result[some] &= (self.pitches[some] < lowest) | (self.pitches[some] > highest)
        return result


@dataclass(frozen=True, eq=False)
class StoredCurves(Sequence[Curve]):
    """Curves in one long array of `cents` on disk. `spans` has each one's start and stop."""

    cents: Samples
    spans: NDArray[np.int64]

    def __len__(self) -> int:
        return len(self.spans)

    def __getitem__(self, which: Any) -> Any:
        """A curve, or those picked by a slice, a mask or indices."""
        spans = self.spans[which]
        return self.cents[slice(*spans.tolist())] if spans.ndim == 1 else replace(self, spans=spans)

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process gets a list, since it can't have the file."""
        return list, (list(self),)


@dataclass(frozen=True, eq=False)
class BentNotes(Notes):
    """`bend_cents` has a `Curve` for each note, or is `None` if the curves are not known."""

    bend_cents: Sequence[Curve] | None = field(default=None, kw_only=True)

    def select(self, which: NDArray[np.bool_] | NDArray[np.int64]) -> Self:
        picked = super().select(which)
        if self.bend_cents is None:
            return picked
        if isinstance(self.bend_cents, StoredCurves):
            return replace(picked, bend_cents=self.bend_cents[which])
        return replace(picked, bend_cents=[self.bend_cents[i] for i in np.arange(len(self))[which]])


def curves_of(notes: Notes) -> Sequence[Curve] | None:
    """The notes' pitch curves, if they have any."""
    return notes.bend_cents if isinstance(notes, BentNotes) else None


def within(
    secs: NDArray[np.float64],
    pitches: NDArray[np.int64],
    at_secs: NDArray[np.float64],
    at_pitches: NDArray[np.int64],
    reach_secs: NDArray[np.float64] | float,
) -> tuple[NDArray[np.int64], NDArray[np.int64], NDArray[np.int64]]:
    """(order, first, stop): `order[first[i]:stop[i]]` are the onsets near the `i`-th place."""
    apart_secs = 1e6
    keys, wanted = pitches * apart_secs + secs, at_pitches * apart_secs + at_secs
    order = np.argsort(keys, kind="stable")
    first = np.searchsorted(keys[order], wanted - reach_secs)
    return order, first, np.searchsorted(keys[order], wanted + reach_secs, "right")


def hertz(pitch: ArrayLike, a4_hz: float = 440) -> NDArray[np.float64]:
    """The frequency of a MIDI `pitch`, which may have a fraction, where A4 is `a4_hz`."""
    return a4_hz * 2 ** ((np.asarray(pitch, np.float64) - 69) / 12)


def named_pitch(letter: str, accidental: str, octave: str) -> int:
    """The MIDI number of a note name such as C#4, given its `letter`, `accidental` and `octave`."""
    return 12 * (int(octave) + 1) + _SEMITONES[letter.upper()] + _ACCIDENTALS[accidental.lower()]
