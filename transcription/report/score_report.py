"""The report of a test: mean scores, recall charts, and each piece's scores and piano roll."""

from __future__ import annotations

import base64
import dataclasses
import functools
import io
import logging
import math
import os
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import soundfile
from numpy.typing import NDArray

from estimator_trainer.audio.decode import AudioSource, read_audio
from estimator_trainer.audio.faults import collected_faults
from estimator_trainer.errors import UserError
from transcription.metrics import mean_scores, piece_scores
from transcription.metrics.scores import confidence_interval, has_velocities
from transcription.notes import MIN_PITCH, NUM_KEYS, Notes
from transcription.report.note_table import clock, pitch_name
from transcription.report.pages import write_page
from transcription.report.picture import COLOURS, MatchedNotes, matched_notes
from transcription.synthesis.pairs import SAMPLE_RATE, normalized
from transcription.synthesis.piano import AdditivePiano

_log = logging.getLogger(__name__)

_PIECES_WITH_AUDIO, _EXCERPT_SECS = 3, 10
_VELOCITY_BIN = 8
_UNITS_PER_SEC = 100  # Of a roll's SVG coordinates, in which a key is 1 high.


@dataclasses.dataclass(frozen=True, eq=False)
class ScoredPiece:
    """A piece of a test.

    Attributes:
        name: What the report calls it.
        reference: Its true notes.
        estimate: Its transcription.
        load_audio: Gives its recording as 16 kHz mono, which is empty if there is none.
    """

    name: str
    reference: Notes
    estimate: Notes
    load_audio: Callable[[], NDArray[np.float32]] | None = None

    @functools.cached_property
    def scores(self) -> dict[str, float]:
        """Its `scores/*`."""
        return piece_scores(self.reference, self.estimate)


class _Excerpt(NamedTuple):
    """A span in seconds, with data URLs of the recording and of the transcription played back."""

    start: float
    end: float
    recording: str
    transcription: str


class _Roll(NamedTuple):
    """A piano roll from pitch `low` to `high`. `paths` has SVG path data for each layer."""

    secs: float
    low: int
    high: int
    paths: dict[str, str]


class _Entry(NamedTuple):
    """What the report shows of one piece. `late_ms` is the median error of its hits' onsets."""

    name: str
    scores: dict[str, float]
    matched: MatchedNotes
    late_ms: int | None
    roll: _Roll
    excerpt: _Excerpt | None


class _Bar(NamedTuple):
    """The recall of the true notes whose pitch or velocity is from `low` to `high`."""

    low: int
    high: int
    found: int
    total: int


def write_report(
    path: str | os.PathLike[str],
    pieces: Sequence[ScoredPiece],
    *,
    title: str,
    facts: Mapping[str, str],
) -> None:
    """Writes the report as one HTML file.

    Args:
        path: The file.
        pieces: At least one.
        title: The page's heading.
        facts: What was tested and how, each under a short name.
    """
    worst_first = sorted(
        zip(short_names(pieces), pieces, strict=True),
        key=lambda named: (named[1].scores["scores/note_f1"], named[0]),
    )
    entries = [
        _entry(name, piece, with_audio=rank < _PIECES_WITH_AUDIO)
        for rank, (name, piece) in enumerate(worst_first)
    ]
    matches = [entry.matched for entry in entries]
    with_velocities = [
        matched
        for matched, (_, piece) in zip(matches, worst_first, strict=True)
        if has_velocities(piece.reference.on_keyboard())
    ]
    num_notes = sum(len(matched.found) + len(matched.missed) for matched in matches)
    means = mean_scores(piece.scores for piece in pieces)
    write_page(
        path,
        "report.html",
        title=title,
        facts={**facts, "Pieces": f"{len(entries):,}", "True notes": f"{num_notes:,}"},
        means=means,
        intervals={name: _interval(pieces, name) for name in means},
        by_pitch=_recall_bars(matches, "pitches", range(MIN_PITCH, MIN_PITCH + NUM_KEYS)),
        by_velocity=_recall_bars(with_velocities, "velocities", range(0, 128, _VELOCITY_BIN)),
        entries=entries,
        colours=COLOURS,
        units_per_sec=_UNITS_PER_SEC,
        clock=clock,
        pitch_name=pitch_name,
    )


def short_names(pieces: Sequence[ScoredPiece]) -> list[str]:
    """The names of several `pieces` without the folder that they all share."""
    names = [piece.name for piece in pieces]
    if len(names) == 1:
        return names
    folder = names[0].rpartition("/")[0]
    while folder and not all(name.startswith(f"{folder}/") for name in names):
        folder = folder.rpartition("/")[0]
    return [name.removeprefix(f"{folder}/") if folder else name for name in names]


def audible(source: AudioSource | None) -> NDArray[np.float32]:
    """A recording as `ScoredPiece.load_audio` gives it. The report can do without one."""
    try:
        if source is not None:
            with collected_faults():  # They bear on the scores, and are logged with those.
                return read_audio(source, SAMPLE_RATE)
    except UserError as error:
        _log.warning("The report has no audio for this piece: %s", error)
    return np.zeros(0, np.float32)


def _interval(pieces: Sequence[ScoredPiece], name: str) -> list[float]:
    """The ends of the confidence interval of a mean score, within 0 to 1. Empty for one piece."""
    values = [piece.scores[name] for piece in pieces if not math.isnan(piece.scores[name])]
    return [min(max(end, 0.0), 1.0) for end in confidence_interval(values) or ()]


def _recall_bars(matches: Sequence[MatchedNotes], field: str, lows: range) -> list[_Bar]:
    """A bar for each bin of the true notes' `field`. There are none without `matches`."""
    if not matches:
        return []
    found = np.concatenate([getattr(matched.found, field) for matched in matches])
    missed = np.concatenate([getattr(matched.missed, field) for matched in matches])
    hits, misses = (np.histogram(values, [*lows, lows.stop])[0] for values in (found, missed))
    return [
        _Bar(low, low + lows.step - 1, int(hit), int(total))
        for low, hit, total in zip(lows, hits, hits + misses, strict=True)
    ]


def _entry(name: str, piece: ScoredPiece, *, with_audio: bool) -> _Entry:
    matched, excerpt = matched_notes(piece.reference, piece.estimate), None
    errors_secs = matched.hits.onset_secs - matched.found.onset_secs
    late_ms = round(1000 * float(np.median(errors_secs))) if len(errors_secs) else None
    if with_audio and piece.load_audio and len(audio := piece.load_audio()):
        excerpt = _worst_excerpt(audio, piece.estimate, matched)
    return _Entry(name, piece.scores, matched, late_ms, _roll(matched.layers()), excerpt)


def _roll(layers: Mapping[str, Notes]) -> _Roll:
    secs = max(float(notes.offset_secs.max(initial=1)) for notes in layers.values())
    pitches = np.concatenate([notes.pitches for notes in layers.values()])
    low, high = int(pitches.min(initial=48)) - 2, int(pitches.max(initial=72)) + 2
    return _Roll(secs, low, high, {kind: _strokes(notes, high) for kind, notes in layers.items()})


def _strokes(notes: Notes, high: int) -> str:
    """SVG path data, with a horizontal line for each note."""
    starts = np.rint(notes.onset_secs * _UNITS_PER_SEC).astype(int)
    # Ending a little early keeps repeated notes apart.
    lengths = np.maximum(np.rint(notes.offset_secs * _UNITS_PER_SEC).astype(int) - starts - 3, 5)
    return "".join(map("M{} {}h{}".format, starts, high - notes.pitches, lengths))


def _worst_excerpt(audio: NDArray[np.float32], estimate: Notes, matched: MatchedNotes) -> _Excerpt:
    """The ten seconds in which the most missed and false notes start."""
    errors = np.sort(np.r_[matched.missed.onset_secs, matched.false.onset_secs])
    within = np.searchsorted(errors, errors + _EXCERPT_SECS - 1) - np.arange(len(errors))
    secs = len(audio) / SAMPLE_RATE
    start = max(min(errors[within.argmax()] - 0.5 if len(errors) else 0, secs - _EXCERPT_SECS), 0)
    end = min(start + _EXCERPT_SECS, secs)
    recording = audio[round(start * SAMPLE_RATE) : round(end * SAMPLE_RATE)]
    notes = estimate.select((estimate.offset_secs > start) & (estimate.onset_secs < end))
    shifted = Notes(
        notes.onset_secs - start,
        np.minimum(notes.offset_secs, end) - start,
        notes.pitches,
        notes.velocities,
    )
    played = np.pad(AdditivePiano().play(shifted), (0, len(recording)))[: len(recording)]
    return _Excerpt(start, end, _data_url(recording), _data_url(played))


def _data_url(audio: NDArray[np.float32]) -> str:
    file = io.BytesIO()
    soundfile.write(file, normalized(audio), SAMPLE_RATE, format="MP3")
    return "data:audio/mpeg;base64," + base64.b64encode(file.getvalue()).decode()
