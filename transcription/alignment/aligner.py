"""A score and a performance to an `Alignment`.

evidence -> passages -> matches -> verdicts -> notes, bars and labels
"""

from __future__ import annotations

import heapq
import os
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from estimator_trainer.audio.sources import source_name
from estimator_trainer.errors import UserError
from transcription.alignment.evidence import Evidence, of_midi, of_notes, of_recording
from transcription.alignment.labels import labels_of
from transcription.alignment.matching import Matches, match_notes
from transcription.alignment.passages import Chords, Passage, find_passages, likeliest_transposition
from transcription.alignment.result import AlignedBar, AlignedNote, Alignment
from transcription.alignment.verdicts import PLAYED, WRONG, Verdicts, judge
from transcription.midi.origin import Origin, Recording, notes_hash
from transcription.midi.reader import is_midi
from transcription.models.configs import Config
from transcription.models.runs import Overrides
from transcription.notes import Notes
from transcription.sources.labels import ALIGNED_TAG
from transcription.sources.recordings import Audio, open_recording
from transcription.sources.scores import Score, read_score
from transcription.transcriber import load_transcriber

# A *fit* is what the passages gain, as a share of the most that they could.
_GOOD_FIT, _LEAST_FIT, _LEAST_STAFF_FIT = 0.6, 0.2, 0.5
# A few notes fit anywhere. A long passage is no accident, however little of the whole it is.
_LEAST_GAIN, _SURE_GAIN = 5, 60
_MOST_STAVES = 16


def align(
    score: str | os.PathLike[str] | Score,
    performance: Audio | Notes,
    sample_rate: float | None = None,
    *,
    model: str | None = None,
    run_dir: str | os.PathLike[str] | None = None,
    checkpoint_path: str | os.PathLike[str] | None = None,
    config: str | Config | None = None,
    hparams: Overrides = "",
) -> Alignment:
    """Matches a score to a performance, note by note.

    Args:
        score: The path of a MusicXML or MIDI file, or an earlier alignment's `score`.
        performance: A recording, in any form that `transcribe` takes, or a MIDI file's path.
        sample_rate: An array's sample rate, in hertz.
        model: As for `transcribe`, like the rest.
        run_dir: A run whose newest checkpoint to use instead.
        checkpoint_path: A checkpoint to use instead.
        config: Needed only for a model of your own.
        hparams: Overrides of the model's hparams.

    Raises:
        UserError: A file can't be read, or the performance is not of this score.
    """
    score = score if isinstance(score, Score) else read_score(score)
    if isinstance(performance, Notes):
        return align_evidence(score, of_notes(performance), "The performance", Origin())
    path = Path(performance).expanduser() if isinstance(performance, str | os.PathLike) else None
    origin = Recording(path).origin(None) if path else Origin()
    if path and is_midi(path):
        return align_evidence(score, of_midi(path), str(path), origin)
    transcriber = load_transcriber(model, run_dir, checkpoint_path, config, hparams)
    with open_recording(performance, sample_rate) as source:
        return align_evidence(score, of_recording(transcriber, source), source_name(source), origin)


def align_evidence(score: Score, evidence: Evidence, name: str, origin: Origin) -> Alignment:
    """`align`, for the performance that messages call `name`."""
    if not evidence.is_decoded.any():
        raise UserError(f"{name} has no notes to align: check the file.")
    score, chords, semitones, passages = _best_reading(score, evidence)
    if not passages:
        raise UserError(
            f"{name} doesn't follow {score.name}, in any key: check that it is the same piece."
        )
    matches = match_notes(score, chords, passages, evidence, semitones)
    verdicts = judge(score, matches, evidence)
    if not (is_reached := _is_reached(score, matches, verdicts)).all():
        matches = matches.select(is_reached)
        verdicts = judge(score, matches, evidence)
    written = score.notes
    score_hash = notes_hash(Notes(written.secs, written.end_secs, written.pitches, written.staves))
    return Alignment(
        score,
        *_notes_and_bars(score, matches, verdicts, evidence),
        transposition=semitones,
        doubtful_secs=[(start, end) for start, end in verdicts.doubtful_secs.tolist()],
        labels=labels_of(matches, verdicts, evidence),
        origin=origin._replace(score=score_hash, kind=ALIGNED_TAG),
    )


class _Reading(NamedTuple):
    """A score or one of its staves, in some key, and the passages of it that were found."""

    score: Score
    chords: Chords
    semitones: int
    passages: list[Passage]

    @property
    def gain(self) -> float:
        return sum(passage.gain for passage in self.passages)


def _best_reading(score: Score, evidence: Evidence) -> _Reading:
    """As written, or else transposed, or else one staff alone. If none fits, it has no passages."""
    most = np.sqrt(evidence.strengths[evidence.is_decoded]).sum()
    chords = Chords(score)
    best = _Reading(score, chords, 0, find_passages(chords, evidence, 0))
    staves = np.unique(score.notes.staves[~score.notes.is_grace])
    alone = map(score.on_staff, staves if 1 < len(staves) <= _MOST_STAVES else ())
    # One staff in any key fits more by chance than the whole score does.
    for choices, least in ([score], 0.0), (alone, _LEAST_STAFF_FIT * most):
        if best.gain >= _GOOD_FIT * most:
            break
        pairs = ((choice, Chords(choice)) for choice in choices)
        trials = [(*pair, *likeliest_transposition(pair[1], evidence)) for pair in pairs]
        for choice, chords, semitones, _ in heapq.nlargest(1, trials, key=lambda x: x[-1]):
            if semitones or choice is not score:
                new = _Reading(
                    choice, chords, semitones, find_passages(chords, evidence, semitones)
                )
                best = new if new.gain > max(best.gain, least) else best
    half = len(best.score.notes.secs) / 2
    if best.gain < max(_LEAST_FIT * most, min(_LEAST_GAIN, half)):
        sure = max(min(_SURE_GAIN, half), 4 * _LEAST_GAIN)
        return best._replace(passages=[x for x in best.passages if x.gain > sure])
    return best


def _is_reached(score: Score, matches: Matches, verdicts: Verdicts) -> NDArray[np.bool_]:
    """Which of the `matches` lie from the first bar in which a note was struck to the last.

    A passage is extended by a few chords to the score's start or end, which may be a whole bar.
    """
    bars = matches.passages * len(score.bars.ids) + score.notes.bars[matches.notes]
    struck = bars[np.isin(verdicts.of_notes, (PLAYED, WRONG))]
    struck = struck if len(struck) else bars
    return (bars >= struck.min()) & (bars <= struck.max())


def _notes_and_bars(
    score: Score, matches: Matches, verdicts: Verdicts, evidence: Evidence
) -> tuple[list[AlignedNote], list[AlignedBar]]:
    written, heard = score.notes, evidence.candidates
    bars, bar_of_notes = _bars(score, matches, verdicts, evidence)
    in_score = np.array([bar.index_in_score for bar in bars])
    # An upbeat's beats are counted from where a full bar would have started.
    downbeats, beat_quarters = score.bars.downbeats[in_score], score.bars.beat_quarters[in_score]
    beats = (
        1
        + (written.positions[matches.notes] - downbeats[bar_of_notes])
        / (beat_quarters[bar_of_notes])
    )
    is_heard, own = verdicts.played >= 0, heard.select(verdicts.played)
    has_end = is_heard & evidence.is_decoded[verdicts.played]
    onsets = np.where(is_heard, own.onset_secs, matches.due_secs)
    columns = (
        *(verdicts.of_notes, bar_of_notes, beats, onsets),
        np.where(has_end, own.offset_secs, np.maximum(matches.due_end_secs, onsets)),
        matches.pitches,
        *(np.where(is_heard, x, None) for x in (own.pitches, own.velocities)),  # type: ignore
        written.staves[matches.notes],
    )
    ids = (tuple(x.split()) for x in written.ids[matches.notes])
    notes = list(map(AlignedNote, *(x.tolist() for x in columns), ids, matches.notes.tolist()))

    extras = heard.select(verdicts.extras)
    # One that is struck with a downbeat may come just before it.
    starts = np.maximum.accumulate([bar.start_secs for bar in bars])
    at = (np.searchsorted(starts, extras.onset_secs + 0.05, "right") - 1).clip(0)
    bar_lines = score.bar_lines()
    for verdict, bar, onset, offset, pitch, velocity in zip(
        *(x.tolist() for x in (verdicts.of_extras, at, extras.onset_secs, extras.offset_secs)),
        *(x.tolist() for x in (extras.pitches, extras.velocities)),
        strict=True,
    ):
        score_secs = np.interp(onset, *matches.time_maps[bars[bar].passage - 1][::-1])
        quarters = np.interp(score_secs, *bar_lines) - downbeats[bar]
        beat = max(round(1 + float(quarters / beat_quarters[bar]), 2), 1)
        notes.append(AlignedNote(verdict, bar, beat, onset, offset, None, pitch, velocity))
    notes.sort(key=lambda note: (note.bar, note.beat, note.pitch or note.played_pitch or 0))
    return notes, bars


def _bars(
    score: Score, matches: Matches, verdicts: Verdicts, evidence: Evidence
) -> tuple[list[AlignedBar], NDArray[np.int64]]:
    """The bars that were played, and the index among them of each of the `matches`."""
    written, printed, bar_lines = score.notes, score.bars, score.bar_lines()
    velocities = evidence.candidates.velocities[verdicts.played]
    bars: list[AlignedBar] = []
    bar_of_notes = np.zeros(len(matches.notes), np.int64)
    for passage in np.unique(matches.passages).tolist():
        own = slice(*np.searchsorted(matches.passages, [passage, passage + 1]))
        notes, time_map = matches.notes[own], matches.time_maps[passage]
        first, stop = written.bars[notes].min(), written.bars[notes].max() + 1
        within, is_heard = written.bars[notes] - first, verdicts.played[own] >= 0
        bar_of_notes[own] = len(bars) + within
        counts = np.bincount(within, is_heard)
        levels = np.bincount(within, velocities[own] * is_heard) / np.maximum(counts, 1)
        secs, positions = bar_lines[:, first : stop + 1]
        sounding = secs.clip(written.secs[notes[0]], written.end_secs[notes].max())
        times = np.interp(sounding, *time_map).clip(0, evidence.secs).tolist()
        # The tempo is measured between onsets, so a last chord's length doesn't count.
        beats = np.diff(positions.clip(*written.positions[notes[[0, -1]]]))
        beats /= printed.beat_quarters[first:stop]
        minutes = np.diff(np.interp(secs.clip(*written.secs[notes[[0, -1]]]), *time_map)) / 60
        for at, index in enumerate(range(first, stop)):
            tempo = float(beats[at] / minutes[at]) if min(beats[at], minutes[at]) > 1e-4 else None
            number, velocity = printed.numbers[index], float(levels[at]) or None
            figures = times[at], times[at + 1], tempo, velocity
            bars.append(AlignedBar(number, passage + 1, *figures, printed.ids[index], index))
    return bars, bar_of_notes
