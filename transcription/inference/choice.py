"""`--model=auto`: whether a recording is for `piano` or for `any`.

The chooser is a tiny `harmonic` network with the parts `piano+other`, trained to find no notes in
speech and noise. The choice goes by how much of the time `other` holds a pitch. A count of notes
would not do: an accompanist plays many for each of a singer's.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from transcription.data.rows import Rows
from transcription.models.bundled import AUTO
from transcription.models.family import Outputs
from transcription.models.harmonic.waveform import LEVEL, row_amplitudes

CHOICES = ("piano", "any")

_Network = Callable[[NDArray[np.float32]], Outputs]

_EXCERPT_FRAMES = 64
# The chooser costs a fifth as much as `piano`, and runs on this share of a recording.
_EXCERPT_SHARE = 0.25
_FEWEST_EXCERPTS, _MOST_EXCERPTS = 4, 32
_PAUSE_AMPLITUDE = LEVEL / 20
_PIANO_FRAMES, _OTHER_FRAMES = "part0_frame_probs", "part1_frame_probs"
# The pitch of speech seldom stays on one semitone for so long.
_HELD_FRAMES = 4
# On held-out rendered sound, pianos and speech have under half of this, and other players twice it.
_LEAST_OTHER_SHARE = 0.125
# Quick singing holds no pitch for long. So where no piano plays, short notes count too, by this
# much: on held-out speech they then reach half of the limit.
_SHORT_NOTE_WEIGHT = 0.5


def candidates(model: str | None, has_own_weights: bool, parts: bool) -> tuple[str | None, ...]:
    """The bundled models that the option `model` leaves open. `None` is the user's own."""
    if model == AUTO or (model is None and not has_own_weights):
        return ("any",) if parts else CHOICES
    return (model,)


def choose(spec: Rows | NDArray[np.float32], frames: range, chooser: _Network) -> tuple[str, float]:
    """One of `CHOICES` for these `frames` of `spec`, and the share of their sound that is `other`.

    Args:
        spec: What the `harmonic` featurizer made of a recording.
        frames: Those that are to be transcribed.
        chooser: Gives the chooser's outputs for a chunk of `spec`.
    """
    starts = range(frames.start, frames.stop - _HELD_FRAMES + 1, _EXCERPT_FRAMES)
    excerpts = [slice(start, min(start + _EXCERPT_FRAMES, frames.stop)) for start in starts]
    count = min(max(round(_EXCERPT_SHARE * len(excerpts)), _FEWEST_EXCERPTS), _MOST_EXCERPTS)
    excerpts = [x for x in excerpts if row_amplitudes(spec[x]).max() > _PAUSE_AMPLITUDE]
    first = _spread(excerpts, count)
    counts = [_frame_counts(spec[x], chooser) for x in first]
    # So near the limit, the few excerpts may be untypical.
    if _LEAST_OTHER_SHARE / 2 < _other_share(counts) < _LEAST_OTHER_SHARE * 2:
        rest, more = [x for x in excerpts if x not in first], round(count / _EXCERPT_SHARE) - count
        counts += [_frame_counts(spec[x], chooser) for x in _spread(rest, more)]
    share = _other_share(counts)
    return "any" if share >= _LEAST_OTHER_SHARE else "piano", share


def _spread(excerpts: list[slice], count: int) -> list[slice]:
    """Up to `count` of the `excerpts`, evenly spaced."""
    count = min(count, len(excerpts))
    return [excerpts[int((index + 0.5) * len(excerpts) / count)] for index in range(count)]


def _frame_counts(rows: NDArray[np.float32], chooser: _Network) -> list[int]:
    """The frames with a held pitch of `other`, with `other`, with `piano`, and with sound."""
    outputs = chooser(rows)
    is_active = outputs[_OTHER_FRAMES] > 0.5
    windows = sliding_window_view(is_active, _HELD_FRAMES, axis=0)  # [frames, keys, window]
    frames = np.flatnonzero(row_amplitudes(rows[: len(windows)]) > _PAUSE_AMPLITUDE)
    is_held = windows[frames].sum(axis=2) == _HELD_FRAMES
    rolls = is_held, is_active[frames], outputs[_PIANO_FRAMES][frames] > 0.5
    return [*(int(roll.any(axis=1).sum()) for roll in rolls), len(frames)]


def _other_share(counts: list[list[int]]) -> float:
    held, other, piano, sounding = map(sum, zip(*counts, [0, 0, 0, 0], strict=True))
    has_piano = piano >= _LEAST_OTHER_SHARE * sounding
    return max(held, 0 if has_piano else _SHORT_NOTE_WEIGHT * other) / max(sounding, 1)
