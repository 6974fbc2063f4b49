"""From performed notes to their written form.

The network reads the piece twice. The first pass gives the metre, the tempo and the key, which are
made consistent over the piece. The second is told those, and gives everything else.
"""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import NDArray

from estimator_trainer.errors import UserError
from estimator_trainer.storage import Place
from transcription.notation.model import classes, decoding, note_decoding
from transcription.notation.model.barring import Bars, Clock
from transcription.notation.model.classes import BEAT, LENGTHS, LOG_PERIODS, METRES, UNITS, Ints
from transcription.notation.model.decoding import Logits, Rhythm, Section, log_softmax, slips_often
from transcription.notation.model.features import Chords, Features, Floats, Known, group
from transcription.notation.model.onnx_form import load_network
from transcription.notation.written import MIDDLE_C, QUARTER, Bar, Hints, Metre, WrittenNotes
from transcription.notes import Notes

_NO_HINTS = Hints()
_COMMON_TIME = Metre(4, 4)
_SLOWEST, _FASTEST = 15, 400
_MOST_BEATS = 24
_TEMPO_HINT_OCTAVES = 0.2
_RULED_OUT, _CROWDING_COST = 50.0, 15.0
_GRACE_FROM, _MORDENT_BONUS = 0.6, 6.0
_LONG_ORNAMENT_BEATS, _LATE_SHARE, _MISFIT_COST = 0.75, 0.3, 15.0
_SECOND_COST = 8.0  # For writing a step in the melody as a chord.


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
    known = _known(network(chords, features.inputs(Known()) | tempograms), chords, hints)
    return _written(notes, chords, known, network(chords, features.inputs(known)), hints)


def _check(hints: Hints, notes: Notes) -> None:
    if (metre := hints.metre) and not (
        metre.denominator in (1, 2, 4, 8, 16) and 1 <= metre.beats <= _MOST_BEATS
    ):
        raise UserError(
            f"{metre} is no metre that can be written. Give 1 to {_MOST_BEATS} beats, over 1, 2, "
            "4, 8 or 16."
        )
    if hints.tempo is not None and not _SLOWEST <= hints.tempo <= _FASTEST:
        raise UserError(
            f"The tempo must be from {_SLOWEST} to {_FASTEST} beats a minute, not {hints.tempo:g}."
        )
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


def _known(logits: Logits, chords: Chords, hints: Hints) -> Known:
    metre = None
    if hints.metre:
        kind = hints.metre.beats, hints.metre.compound
        metre = METRES.index(kind if kind in METRES else (4, hints.metre.compound))
    metres, log_periods = decoding.metres_and_periods(logits, metre, _costs(logits, chords, hints))
    keys = decoding.key_signatures(logits) if hints.key is None else np.full(len(metres), hints.key)
    return Known(metres, log_periods, keys)


def _costs(logits: Logits, chords: Chords, hints: Hints) -> Floats:
    """[chords, metres, periods], or 1 for any of those: how badly each reading fits the hints."""
    rules_out = [hints.is_compound and not is_compound for _, is_compound in METRES]
    costs = _RULED_OUT * np.array(rules_out)[None, :, None]
    if hints.tempo:
        octaves = (LOG_PERIODS - np.log(60 / hints.tempo)) / np.log(2)
        costs = costs + 0.5 * (octaves / _TEMPO_HINT_OCTAVES) ** 2
    if hints.shortest_ticks:
        # With too slow a beat, notes that were played apart would fall together.
        metres = (hints.metre or _metre(index, 4) for index in range(len(METRES)))
        finest = [np.append(_phases(metre, hints), BEAT)[1] / BEAT for metre in metres]
        gaps = np.maximum(np.diff(chords.secs, prepend=-np.inf), 0.01)[:, None, None]
        crowding = np.log(finest)[:, None] + LOG_PERIODS - np.log(1.15 * gaps)
        is_apart = 1 - np.exp(log_softmax(logits["gap"])[:, :1, None])
        costs = costs + _CROWDING_COST * is_apart * crowding.clip(0, 0.4)
    return costs


def _written(
    notes: Notes, chords: Chords, known: Known, logits: Logits, hints: Hints
) -> WrittenNotes:
    assert known.metres is not None and known.log_periods is not None and known.keys is not None
    _favour_mordents(logits, chords)
    periods, graceful = np.exp(known.log_periods), note_decoding.grace_shares(logits, chords)
    is_ornament = np.minimum.reduceat(graceful, chords.lowest)
    played_beats, ornament_beats = _waits(chords, is_ornament > 0.5) / periods

    # The network can't add up the time of a long trill or run, so there the clock counts for more.
    is_late = ornament_beats > _LONG_ORNAMENT_BEATS
    misfit = np.abs(decoding.haste(played_beats[is_late]))
    logits["gap"][is_late] = _LATE_SHARE * logits["gap"][is_late] - _MISFIT_COST * misfit
    logits["gap"][1:, 0] -= _SECOND_COST * _moves_by_step(chords) * (1 - is_ornament[1:])

    steps, bars, is_told = np.zeros(len(chords), np.int64), Bars(), hints.metre is not None
    for section in _sections(logits, known.metres, hints):
        found = decoding.rhythm(logits, section, is_ornament, played_beats, is_regular=is_told)
        metre = section.metre
        is_doubtful = hints.downbeat_secs is None and _opens_midway(chords, section, found)
        if (
            not is_told
            and metre.beats == 4
            and (is_doubtful or slips_often(logits, section, found))
        ):
            section = section._replace(metre=Metre(metre.numerator // 2, metre.denominator))
            found = decoding.rhythm(logits, section, is_ornament, played_beats, is_regular=False)
        steps[section.chords] = bars.add(section, found.bar_lines) + found.steps
    starts, grace = note_decoding.with_grace_notes(chords, steps, graceful > _GRACE_FROM)
    clock = Clock(starts[~grace], chords.notes.onset_secs[~grace], periods)
    if hints.downbeat_secs is not None:
        shift = bars.move_to(hints.downbeat_secs, clock)
        steps, starts, clock.steps = steps + shift, starts + shift, clock.steps + shift

    bars.cover(starts.min(), starts.max() + LENGTHS[-1] + 1)
    pitches = chords.notes.pitches
    staves = note_decoding.staves(logits, pitches, starts, grace)
    spellings = note_decoding.spellings(logits, pitches, starts, known.keys[chords.of_note])
    ends = note_decoding.ends(logits, chords, starts, grace, staves, bars.grid())
    bars.cover(starts.min(), ends.max())
    middles = np.searchsorted(steps, np.add(bars.lines[:-1], bars.lines[1:]) // 2)
    keys = known.keys[middles.clip(max=len(steps) - 1)].tolist()
    back = np.argsort(chords.order)
    return WrittenNotes(
        notes,
        positions=bars.ticks_at(starts)[back],
        lengths=(bars.ticks_at(ends) - bars.ticks_at(starts))[back],
        grace=grace[back],
        staves=staves[back],
        spellings=spellings[back],
        bars=tuple(map(Bar, bars.ticks_at(bars.lines).tolist(), bars.metres(), keys)),
        beat_positions=bars.ticks_at(bars.beat_steps()),
        beat_secs=clock.secs_at(bars.beat_steps()),
    )


def _sections(logits: Logits, metres: Ints, hints: Hints) -> list[Section]:
    units, sections = log_softmax(logits["unit"]), []
    for chords, index in decoding.sections(logits, metres):
        unit = UNITS[units[metres == index].sum(axis=0).argmax()]
        # These hints were taken to count in quarters.
        unit = 4 if hints.shortest_ticks or hints.is_compound else unit
        metre = hints.metre or _metre(index, unit)
        sections.append(Section(chords, metre, _phases(metre, hints)))
    return sections


def _metre(index: int, unit: int) -> Metre:
    beats, is_compound = METRES[index]
    return Metre(3 * beats, 2 * unit) if is_compound else Metre(beats, unit)


def _phases(metre: Metre, hints: Hints) -> Ints:
    """Those that a note may start or end on."""
    phases = classes.COMPOUND_PHASES if metre.compound else classes.SIMPLE_PHASES
    divisions = np.gcd(phases, BEAT) * metre.beat_ticks / BEAT
    is_kept = (divisions >= (hints.shortest_ticks or QUARTER // 32)) & (divisions % 1 == 0)
    return phases[is_kept | (phases == 0)]


def _favour_mordents(logits: Logits, chords: Chords) -> None:
    """The first note of each is the written one, and the others take no time."""
    notes = note_decoding.mordents(chords)
    logits["grace"][notes, 1] += _MORDENT_BONUS * np.array([-1, 1, 1])
    logits["gap"][chords.of_note[notes], 0] += _MORDENT_BONUS * np.array([-0.3, 1, 1])


def _waits(chords: Chords, is_ornament: NDArray[np.bool_]) -> Floats:
    """[2, chords]: the seconds since the written chord before, and how many ornaments filled."""
    written = np.maximum.accumulate(np.where(is_ornament, 0, np.arange(len(chords))))
    filled = np.append(0, (chords.secs - chords.secs[written])[:-1]) * ~is_ornament
    return np.stack([filled + np.diff(chords.secs, prepend=chords.secs[0]), filled])


def _moves_by_step(chords: Chords) -> NDArray[np.bool_]:
    """Whether each chord's top note is a second from the one before."""
    moves = np.abs(np.diff(chords.notes.pitches[chords.highest]))
    return (moves > 0) & (moves <= 2)


def _opens_midway(chords: Chords, section: Section, found: Rhythm) -> bool:
    """Whether the bass comes in at once, on the third beat of four.

    Few pieces start so, and the bar lines are as likely to be half a bar off. Bars of two fit both.
    """
    has_bass = chords.notes.pitches[0] < MIDDLE_C
    return bool(section.chords.start == 0 and found.steps[0] == 2 * BEAT and has_bass)
