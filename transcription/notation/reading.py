"""From performed notes to their written form.

The network reads the piece twice. The first pass gives the metre, the tempo and the key, which are
made consistent over the piece. The second is told those, and gives everything else.
"""

from __future__ import annotations

import itertools
import math

import numpy as np
from numpy.typing import NDArray

from estimator_trainer.errors import UserError
from estimator_trainer.storage import Place
from transcription.notation.model import classes, decoding
from transcription.notation.model.classes import BEAT, LENGTHS, METRES, UNITS, Ints
from transcription.notation.model.decoding import Logits, Section, log_softmax
from transcription.notation.model.features import Chords, Features, Floats, Known, group
from transcription.notation.model.onnx_form import load_network
from transcription.notation.written import QUARTER, UPPER, Bar, Hints, Metre, WrittenNotes
from transcription.notes import Notes

_NO_HINTS = Hints()
_COMMON_TIME = Metre(4, 4)
_SLOWEST, _FASTEST = 15, 400
_MOST_BEATS = 24
_GRACE_FROM = 0.6
_TRILL_GAP_SECS = 0.2


def write_down(notes: Notes, hints: Hints = _NO_HINTS, model: Place | None = None) -> WrittenNotes:
    """Finds the beats, bars and key of `notes`, and each note's rhythm, staff and spelling.

    Args:
        notes: A performance, in any order.
        hints: What the user knows of it.
        model: A run or a checkpoint of the notation task. `None` is the bundled one.
    """
    _check(hints, notes)
    network = load_network(model)
    if not len(notes):
        return _empty(notes, hints)
    chords = group(notes.at_key_releases())
    features = Features(chords)
    tempograms = {"tempograms": features.tempograms(decoding.windows(len(chords)))}
    known = _known(network(chords, features.inputs(Known()) | tempograms), hints)
    return _written(notes, chords, known, network(chords, features.inputs(known)), hints)


def _check(hints: Hints, notes: Notes) -> None:
    if (metre := hints.metre) and not (
        metre.denominator in (1, 2, 4, 8, 16) and 1 <= metre.beats <= _MOST_BEATS
    ):
        raise UserError(
            f"{metre} is no metre that can be written. Give 1 to {_MOST_BEATS} beats, over 1, 2, "
            "4, 8 or 16."
        )
    if hints.key is not None and abs(hints.key) > 7:
        raise UserError(f"A key signature has at most 7 sharps or flats, not {abs(hints.key)}.")
    if hints.tempo is not None and not _SLOWEST <= hints.tempo <= _FASTEST:
        raise UserError(
            f"The tempo must be from {_SLOWEST} to {_FASTEST} beats a minute, not {hints.tempo:g}."
        )
    if hints.shortest_ticks is not None and hints.shortest_ticks <= 0:
        raise UserError("The shortest note must have a length.")
    end = notes.offset_secs.max(initial=0) if len(notes) else math.inf
    if hints.downbeat_secs is not None and not 0 <= hints.downbeat_secs <= end:
        raise UserError(
            f"The first downbeat, at {hints.downbeat_secs:g} s, is outside the music. Give its "
            "time in seconds from the start of the recording."
        )


def _empty(notes: Notes, hints: Hints) -> WrittenNotes:
    none, bar = np.zeros(0, np.int64), Bar(0, hints.metre or _COMMON_TIME, hints.key or 0)
    beats = np.arange(bar.metre.beats + 1)
    positions, secs = beats * bar.metre.beat_ticks, beats * 60 / (hints.tempo or 120)
    return WrittenNotes(notes, none, none, none > 0, none, none, (bar,), positions, secs)


def _known(logits: Logits, hints: Hints) -> Known:
    metre = None
    if hints.metre:
        kind = hints.metre.beats, hints.metre.compound
        metre = METRES.index(kind if kind in METRES else (4, hints.metre.compound))
    metres, log_periods = decoding.metres_and_periods(logits, metre, hints.tempo)
    keys = decoding.key_signatures(logits) if hints.key is None else np.full(len(metres), hints.key)
    return Known(metres, log_periods, keys)


def _written(
    notes: Notes, chords: Chords, known: Known, logits: Logits, hints: Hints
) -> WrittenNotes:
    assert known.metres is not None and known.log_periods is not None and known.keys is not None
    periods, graceful = np.exp(known.log_periods), np.exp(log_softmax(logits["grace"])[:, 1])
    is_ornament = np.minimum.reduceat(graceful, chords.lowest)
    played_beats = np.diff(chords.secs, prepend=chords.secs[0]) / periods

    # Each bar's line in steps, and its section.
    steps, lines, of_bar = np.zeros(len(chords), np.int64), [0], list[Section]()
    for section in _sections(logits, known.metres, hints):
        if of_bar:  # The bar that the last section's final downbeat began is this one's.
            del lines[-1], of_bar[-1]
        found = decoding.rhythm(
            logits, section, is_ornament, played_beats, is_regular=hints.metre is not None
        )
        steps[section.chords] = lines[-1] + found.steps
        lines += [lines[-1] + line for line in found.bar_lines[1:]]
        of_bar += [section] * (len(found.bar_lines) - 1)

    starts, grace = _with_grace_notes(chords, steps, graceful > _GRACE_FROM)
    clock = _Clock(starts[~grace], chords.notes.onset_secs[~grace], periods)
    if hints.downbeat_secs is not None:
        shift = _rebar(lines, of_bar, clock, hints.downbeat_secs)
        steps, starts = steps + shift, starts + shift
        clock.steps += shift
    while lines[-1] <= starts.max() + LENGTHS[-1]:
        lines.append(lines[-1] + of_bar[-1].metre.beats * BEAT)
        of_bar.append(of_bar[-1])
    of_beat = [x for x, n in zip(of_bar, np.diff(lines) // BEAT, strict=True) for _ in range(n)]
    ends = np.where(grace, starts, _ends(logits, chords.notes, starts, grace, of_beat, clock))

    first = int(np.searchsorted(lines, starts.min(), "right")) - 1
    last = int(np.searchsorted(lines, ends.max()))
    lines, of_bar = lines[first : last + 1], of_bar[first:last]
    beat_steps = np.arange(lines[0], lines[-1] + 1, BEAT)
    beat_ticks = [x.metre.beat_ticks for x in of_beat[lines[0] // BEAT : lines[-1] // BEAT]]
    beat_positions = np.cumsum([0, *beat_ticks])

    def ticks(at: Ints) -> Ints:
        return np.rint(np.interp(at, beat_steps, beat_positions)).astype(np.int64)

    middles = np.searchsorted(steps, np.add(lines[:-1], lines[1:]) // 2).clip(max=len(steps) - 1)
    bars = tuple(
        Bar(int(start), _with_beats(section.metre, int(length) // BEAT), int(key))
        for start, length, section, key in zip(
            ticks(np.array(lines[:-1])), np.diff(lines), of_bar, known.keys[middles], strict=True
        )
    )
    plain = classes.plain_spellings(chords.notes.pitches, known.keys[chords.of_note])
    spellings = plain + 12 * (logits["spelling"].argmax(axis=1) - 1)
    spellings = np.where((spellings < -15) | (spellings > 19), plain, spellings)
    staves = UPPER + logits["staff"].argmax(axis=1)
    back = np.argsort(chords.order)
    return WrittenNotes(
        notes,
        ticks(starts)[back],
        (ticks(ends) - ticks(starts))[back],
        grace[back],
        staves[back],
        spellings[back],
        bars,
        beat_positions,
        clock.secs_at(beat_steps),
    )


def _sections(logits: Logits, metres: Ints, hints: Hints) -> list[Section]:
    units, sections = log_softmax(logits["unit"]), []
    for chords, index in decoding.sections(logits, metres):
        beats, is_compound = METRES[index]
        unit = UNITS[units[metres == index].sum(axis=0).argmax()]
        metre = hints.metre or (Metre(3 * beats, 2 * unit) if is_compound else Metre(beats, unit))
        phases = classes.COMPOUND_PHASES if metre.compound else classes.SIMPLE_PHASES
        divisions = np.gcd(phases, BEAT) * metre.beat_ticks / BEAT
        is_kept = (divisions >= (hints.shortest_ticks or QUARTER // 32)) & (divisions % 1 == 0)
        sections.append(Section(chords, metre, phases[is_kept | (phases == 0)]))
    return sections


def _with_beats(metre: Metre, beats: int) -> Metre:
    """The signature of a bar with so many of the beats of `metre`."""
    if metre.compound:
        return Metre(3 * beats, metre.denominator)
    return Metre(beats, metre.denominator)


def _with_grace_notes(
    chords: Chords, steps: Ints, grace: NDArray[np.bool_]
) -> tuple[Ints, NDArray[np.bool_]]:
    """Each note's step, which for a grace note is that of the next main note, and the graces."""
    main = np.unique(chords.of_note[~grace])
    following = np.searchsorted(main, chords.of_note)
    grace = grace & (following < len(main))
    starts = steps[np.where(grace, np.append(main, 0)[following], chords.of_note)]
    # A trill stays in one piece while the other hand plays on.
    index = np.flatnonzero(grace)
    is_far = np.abs(np.diff(chords.notes.pitches[index])) > 4
    breaks = is_far | (np.diff(chords.notes.onset_secs[index]) > _TRILL_GAP_SECS)
    for run in np.split(index, np.flatnonzero(breaks) + 1):
        starts[run] = starts[run[-1:]]
    return starts, grace


class _Clock:
    """When steps were played, from notes' `steps` and onsets, and the first and last period."""

    _FAR = 1_000_000

    def __init__(self, steps: Ints, onset_secs: Floats, periods: Floats) -> None:
        order = np.lexsort((onset_secs, steps))
        steps, first, counts = np.unique(steps[order], return_index=True, return_counts=True)
        medians = sum(onset_secs[order][first + (counts - x) // 2] for x in (0, 1)) / 2
        secs = np.maximum.accumulate(medians) + 1e-7 * np.arange(len(steps))
        self.steps = np.r_[steps[0] - self._FAR * BEAT, steps, steps[-1] + self._FAR * BEAT]
        self.secs = np.r_[
            secs[0] - self._FAR * periods[0], secs, secs[-1] + self._FAR * periods[-1]
        ]

    def secs_at(self, steps: Ints) -> Floats:
        return np.interp(steps, self.steps, self.secs)

    def steps_at(self, secs: Floats) -> Floats:
        return np.interp(secs, self.secs, self.steps)


def _rebar(lines: list[int], of_bar: list[Section], clock: _Clock, downbeat_secs: float) -> int:
    """Puts a bar line at `downbeat_secs`, and returns the steps by which all notes must move.

    The bars follow from there until the first change of metre.
    """
    at = max(float(clock.steps_at(np.array(downbeat_secs))), 0)
    index = min(int(np.searchsorted(lines, at, "right")), len(of_bar)) - 1
    section, lengths = of_bar[index], np.diff(lines)
    bar = section.metre.beats * BEAT
    changes = (
        i for i in range(index + 1, len(of_bar)) if of_bar[i] is not section or lengths[i] != bar
    )
    change = next((i for i in changes if lines[i] > at + BEAT), len(of_bar))
    target = round(at / BEAT) * BEAT
    # If a chord between two beats is meant, the beats were found in the wrong places.
    nearest = int(clock.steps[np.abs(clock.steps - at).argmin()])
    is_plain = nearest % (BEAT // (3 if section.metre.compound else 2)) == 0
    if change == len(of_bar) and is_plain and 2 * abs(nearest - at) < abs(target - at):
        target = nearest
    shift = -target % bar
    moved = list(range(0, lines[change] + shift, bar))
    rest = [line + shift for line in lines[change:]] if change < len(of_bar) else [moved[-1] + bar]
    lines[:], of_bar[:] = moved + rest, [section] * len(moved) + of_bar[change:]
    return shift


def _ends(
    logits: Logits,
    notes: Notes,
    starts: Ints,
    grace: NDArray[np.bool_],
    of_beat: list[Section],
    clock: _Clock,
) -> Ints:
    is_onset = np.zeros(len(of_beat) * BEAT, np.bool_)
    is_onset[starts] = True
    may_end, beat = np.zeros((len(of_beat), BEAT), np.bool_), 0
    for _, run in itertools.groupby(of_beat, id):
        section, *others = run
        may_end[beat : (beat := beat + 1 + len(others)), section.phases] = True
    ends = starts + decoding.lengths(logits, starts, is_onset, may_end.ravel())
    # A note ends, at the latest, where its key is struck again.
    order = np.lexsort((starts, notes.pitches))
    order = order[~grace[order]]
    again = (np.diff(notes.pitches[order]) == 0) & (np.diff(starts[order]) > 0)
    ends[order[:-1][again]] = np.minimum(ends[order[:-1][again]], starts[order[1:][again]])
    return ends
