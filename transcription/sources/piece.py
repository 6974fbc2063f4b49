"""A recording with its notes, the cleaning of those, and a source's reference to a piece."""

from __future__ import annotations

import dataclasses
from pathlib import Path
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from estimator_trainer.audio.decode import AudioSource, audio_info
from transcription.midi.performance import Performance

#: The version of the rules by which files become samples and notes. What is kept of a piece is kept
#: under it, so raise it whenever the same files would give something else.
READING_RULES = 4
# No key can be struck twice within this time.
_DOUBLE_SECS = 0.002
_LATE_NOTE_SECS = 1.0


@dataclasses.dataclass(frozen=True, eq=False)
class Piece:
    """`max_velocity` is that of the whole work, of which this piece may be a part."""

    id: str
    audio: AudioSource
    performance: Performance
    max_velocity: int

    @property
    def secs(self) -> float:
        return audio_info(self.audio).secs

    def cleaned(self, *, drums: bool) -> tuple[Piece, list[str]]:
        """The piece with `clean_labels` applied, and what that changed."""
        performance, changes = clean_labels(self.performance, drums=drums)
        max_velocity = self.max_velocity
        # If the loudest note is among these, it may have been the metronome's.
        if changes and max_velocity == self.performance.keys.velocities.max():
            max_velocity = int(performance.keys.velocities.max(initial=1))
        return Piece(self.id, self.audio, performance, max_velocity), changes


@dataclasses.dataclass(frozen=True, eq=False)
class Preprocessed:
    """A piece that comes as a spectrogram and label rolls, without its audio.

    Records don't say how wide a frame is, so `spec` is flat.
    """

    id: str
    length: int
    spec: NDArray[np.float32]
    labels: dict[str, NDArray[np.float32]]
    performance: Performance


class PieceRef(Protocol):
    """Where a piece is. Making one reads no audio."""

    @property
    def name(self) -> str:
        """What messages call it."""

    @property
    def files(self) -> tuple[Path, ...]:
        """The files whose contents decide the piece's."""

    @property
    def offset(self) -> int:
        """What distinguishes it from other pieces in the same files."""

    def load(self) -> Piece | Preprocessed: ...


def clean_labels(performance: Performance, *, drums: bool) -> tuple[Performance, list[str]]:
    """The notes to learn and to score against, and a sentence for each kind that was taken out.

    Args:
        performance: All that the labels hold.
        drums: Whether the task is drums. If not, notes on the drum channel are left out.
    """
    changes = []
    if not drums and (count := int(performance.is_drum.sum())):
        performance = performance.select(~performance.is_drum)
        changes.append(f"{count} notes on the drum channel are left out.")
    is_double = _doubles(performance)
    if count := int(is_double.sum()):
        performance = performance.select(~is_double)
        changes.append(f"{count} doubled notes are merged.")
    return performance, changes


def late_notes_fault(performance: Performance, audio_secs: float) -> str | None:
    """A sentence, if the recording is too short for its notes."""
    onsets = performance.keys.onset_secs
    count = int((onsets > audio_secs + _LATE_NOTE_SECS).sum())
    return (
        f"{count} notes start after the audio has ended, at {audio_secs:.1f} s." if count else None
    )


def _doubles(performance: Performance) -> NDArray[np.bool_]:
    """Of the notes that strike one key at one time, all but the one that sounds longest."""
    keys, pedal = performance.keys, performance.pedal
    order = np.lexsort((keys.onset_secs, keys.pitches))
    repeats = (np.diff(keys.pitches[order]) == 0) & (np.diff(keys.onset_secs[order]) < _DOUBLE_SECS)
    if not repeats.any():
        return np.zeros(len(keys), bool)
    strikes = np.empty(len(keys), np.int64)
    strikes[order] = np.r_[0, np.cumsum(~repeats)]
    has_pedal = np.isin(performance.instruments, pedal.instruments[pedal.is_down])
    best_first = np.lexsort((-keys.offset_secs, ~has_pedal, strikes))
    is_double = np.empty(len(keys), bool)
    is_double[best_first] = np.r_[False, np.diff(strikes[best_first]) == 0]
    return is_double
