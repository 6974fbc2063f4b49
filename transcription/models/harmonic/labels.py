"""The network's targets. Labels are soft, so they keep times finer than a frame."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from transcription.models.harmonic.layout import part_heads
from transcription.models.harmonic.waveform import FRAMES_PER_SEC
from transcription.notes import MIN_PITCH, NUM_KEYS, Notes

# An onset or offset is a triangle of height 1 that falls to 0 this many frames to either side.
ONSET_REACH = 1.5
_OFFSET_REACH = 2.0
# The velocity of notes that, at three a second, make a recording of the standard level.
_STANDARD_VELOCITY = 80


def label_shapes(num_parts: int) -> dict[str, tuple[int, ...]]:
    """The shape of each label at one frame."""
    rolls = ["onsets", "frames", "offsets", "keys", "releases", "velocities", "note_weights"]
    rolls += [f"{head}s" for head in part_heads(num_parts)]
    columns = ["pedal", "lifts", "velocity_weights", "pedal_weights"]
    columns += ["part_weights"] if num_parts else []
    return dict.fromkeys(rolls, (NUM_KEYS,)) | dict.fromkeys(columns, (1,))


@dataclasses.dataclass(frozen=True)
class Playing:
    """One performance. Notes may reach outside the frames and the 88 keys."""

    notes: Notes
    #: Multiplies the velocities.
    velocity_scale: float = 1.0
    #: If not, the lack of a press doesn't mean that the pedal was up.
    has_pedal: bool = True
    #: If not, the velocities only fill their place.
    has_velocities: bool = True

    def moved(self, start_secs: float, speed: float = 1, semitones: int = 0) -> Playing:
        """From `start_secs` on, `speed` times as fast, and transposed."""
        notes, shifts = self.notes, np.array([-start_secs, -start_secs, semitones, semitones])
        moved = dataclasses.replace(
            notes,
            onset_secs=(notes.onset_secs - start_secs) / speed,
            offset_secs=(notes.offset_secs - start_secs) / speed,
            pitches=notes.pitches + semitones,
            pedal_secs=(notes.pedal_secs - start_secs) / speed,
            held_secs=None if notes.held_secs is None else notes.held_secs / speed,
            unlabelled=(notes.unlabelled + shifts) / np.array([speed, speed, 1, 1]),
        )
        return dataclasses.replace(self, notes=moved)


def playing_of(notes: Notes) -> Playing:
    """A whole piece's `notes`, and which labels they have."""
    return Playing(
        notes,
        velocity_scale=_velocity_scale(notes),
        has_pedal=len(notes.pedal_secs) > 0,
        has_velocities=len(notes) > 0 and bool(np.ptp(notes.velocities)),
    )


def _velocity_scale(notes: Notes) -> float:
    """The factor that makes a piece's velocities fit its recording at the standard level.

    Levelling hides how loud a piece was. Labels that still told would teach the network to doubt
    loudness, and so to flatten the contrasts within a piece.
    """
    if not len(notes):
        return 1.0
    # A piano's amplitude goes roughly with the square of the velocity.
    seconds = np.maximum(notes.onset_secs, 0).astype(np.int64)
    powers = np.bincount(seconds, (notes.velocities / _STANDARD_VELOCITY) ** 4) / 3
    level = powers.sum() / max(np.sqrt(powers).sum(), 1e-9)
    return float(np.clip(max(level, 1e-9) ** -0.4, 0.6, 2))


def draw_labels(
    players: Sequence[Playing], num_frames: int, parts: Sequence[str] = ()
) -> dict[str, NDArray[np.float32]]:
    """Rolls of `num_frames` rows, for no performance, one, or several at once.

    `frames`, `keys` and `pedal` are the share of each frame that a sound, a held key or a press
    covers, and `offsets`, `releases` and `lifts` mark their ends. `velocities` lie under the
    onsets, with 1 for 127. Each of the `parts` has onsets, frames and offsets of its own. The
    weights are 0 for what is unlabelled.
    """
    rolls = {
        name: np.zeros((num_frames, *shape), np.float32)
        for name, shape in label_shapes(len(parts)).items()
    }
    rolls["note_weights"][:] = 1
    for player in players:
        notes = player.notes.on_keyboard()
        if len(notes.unlabelled):
            rolls["note_weights"][notes.unlabelled_roll(FRAMES_PER_SEC, 0, num_frames)] = 0
        columns = notes.pitches - MIN_PITCH
        starts = notes.onset_secs * FRAMES_PER_SEC
        note, frame = _draw_peaks(rolls["onsets"], starts, columns, ONSET_REACH)
        rolls["velocities"][frame, columns[note]] = (
            notes.velocities[note] * player.velocity_scale / 127
        )
        downs, ups = notes.pedal_secs.T
        extents = [
            ("frames", "offsets", notes.onset_secs, notes.offset_secs, columns),
            ("keys", "releases", notes.onset_secs, notes.at_key_releases().offset_secs, columns),
            ("pedal", "lifts", downs, ups, np.zeros(len(downs), np.int64)),
        ]
        if parts and notes.parts is not None:
            for index, name in enumerate(parts):
                is_last = index == len(parts) - 1
                own = ~np.isin(notes.parts, parts[:-1]) if is_last else notes.parts == name
                _draw_peaks(rolls[f"part{index}_onsets"], starts[own], columns[own], ONSET_REACH)
                times = notes.onset_secs[own], notes.offset_secs[own]
                extents.append(
                    (f"part{index}_frames", f"part{index}_offsets", *times, columns[own])
                )
        for spans, ends, start_secs, end_secs, where in extents:
            _draw_spans(rolls[spans], start_secs * FRAMES_PER_SEC, end_secs * FRAMES_PER_SEC, where)
            _draw_peaks(rolls[ends], end_secs * FRAMES_PER_SEC, where, _OFFSET_REACH)
    if len(players) < 2 and all(x.has_pedal for x in players):
        rolls["pedal_weights"][:, 0] = rolls["note_weights"].max(axis=1)
    rolls["velocity_weights"][:] = all(x.has_velocities for x in players)
    if parts:
        rolls["part_weights"][:] = all(x.notes.parts is not None or not x.notes for x in players)
    return rolls


def _draw_peaks(
    roll: NDArray[np.float32],
    centres: NDArray[np.float64],
    columns: NDArray[np.int64],
    reach: float,
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Returns the (peak, frame) of each cell that it drew."""
    peak, frame = _frames_between(centres - reach, centres + reach, len(roll))
    np.maximum.at(roll, (frame, columns[peak]), 1 - abs(frame - centres[peak]) / reach)
    return peak, frame


def _draw_spans(
    roll: NDArray[np.float32],
    starts: NDArray[np.float64],
    ends: NDArray[np.float64],
    columns: NDArray[np.int64],
) -> None:
    span, frame = _frames_between(starts - 0.5, ends + 0.5, len(roll))
    covered = np.minimum(ends[span], frame + 0.5) - np.maximum(starts[span], frame - 0.5)
    np.add.at(roll, (frame, columns[span]), covered.astype(np.float32))
    np.clip(roll, 0, 1, out=roll)


def _frames_between(
    starts: NDArray[np.float64], ends: NDArray[np.float64], num_frames: int
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """(span, frame) for every frame inside each span."""
    first = np.clip(np.ceil(starts), 0, num_frames).astype(np.int64)
    counts = np.maximum(np.clip(np.ceil(ends), 0, num_frames).astype(np.int64) - first, 0)
    span = np.repeat(np.arange(len(counts)), counts)
    return span, np.arange(len(span)) + (first - np.cumsum(counts) + counts)[span]
