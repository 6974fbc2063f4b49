"""A model of a pianist, who plays scores and sequenced music, and of a transcriber's errors.

Every habit is drawn afresh for each passage, from strict time to free rubato.
"""

from __future__ import annotations

import dataclasses

import numpy as np
from numpy.typing import NDArray

from transcription.notation.model.classes import BEAT, METRES, Ints
from transcription.notation.model.passages import Passage, Rng, Table, is_outer
from transcription.notation.pieces import Floats
from transcription.notation.written import LOWER, UPPER

_NO_PEDAL = np.zeros((0, 2))
_HESITANT_SHARE, _ENSEMBLE_SHARE = 0.08, 0.06
_MAJOR_SCALE = np.isin(np.arange(12), [0, 2, 4, 5, 7, 9, 11])


def played(rng: Rng, passage: Passage) -> Passage:
    """With a pianist's timing, touch, pedal and ornaments, or with those of them that it lacks."""
    notes, pedal = passage.notes, passage.pedal_secs
    is_score = not passage.is_timed
    if is_score:
        _keep_time(rng, notes)
        pedal = _pedalling(rng, notes)
        _articulate(rng, notes, pedal)
    if np.isnan(notes["velocity"]).any():
        _weigh(rng, notes)
    # Only music for two staves is taken for a pianist's: the rest is mostly played to a click.
    is_for_piano = np.isfinite(notes["staff"]).any()
    if is_score or rng.random() < (0.92 if is_for_piano and not passage.is_live else 0.25):
        freedom = rng.choice([0.25, 0.6, 1, 1.4], p=[0.12, 0.33, 0.37, 0.18])
        freedom *= 1 if is_score else 0.85
        pedal = _rubato(rng, notes, pedal, freedom, passage.closes)
        _spread(rng, notes, freedom)
        notes["velocity"] += rng.normal(0, rng.uniform(2, 7), len(notes))
        durations = notes["offset"] - notes["onset"]
        notes["offset"] = notes["onset"] + durations * rng.lognormal(-0.04, 0.2, len(notes))
        if not is_score and rng.random() < 0.5:
            _release_under_pedal(rng, notes, pedal)
        if is_score:
            _play_grace_notes(rng, notes)
        notes = _ornamented(rng, notes)
    if not is_score:
        stretch = rng.lognormal(0, 0.13 if is_for_piano else 0.06)
        notes["onset"] *= stretch
        notes["offset"] *= stretch
        pedal = pedal * stretch
    if rng.random() < 0.05:
        notes["velocity"] = 80
    pedal = _NO_PEDAL if rng.random() < 0.15 else pedal
    return dataclasses.replace(passage, notes=notes, pedal_secs=pedal)


def transcribed(rng: Rng, passage: Passage, severity: float) -> Passage:
    """With missed, added and split notes, and blurred ends. A `severity` of 1 is a poor room's."""
    notes, pedal = passage.notes, passage.pedal_secs
    durations = notes["offset"] - notes["onset"]
    softness = (np.median(notes["velocity"]) - notes["velocity"]) / 20
    missed_share = 0.07 * severity * np.exp(np.clip(softness, -2, 1.5)) * (1 + (durations < 0.08))
    is_kept = rng.random(len(notes)) > missed_share
    notes = notes[is_kept] if is_kept.sum() > 8 else notes

    ghosts = notes[rng.random(len(notes)) < 0.03 * severity]
    is_split = rng.random(len(ghosts)) < 0.4
    ghosts["pitch"] += ~is_split * rng.choice([12, 12, -12, 19, 7, 24, 1, -1, 2], len(ghosts))
    ghosts["onset"] += is_split * rng.random(len(ghosts)) * (ghosts["offset"] - ghosts["onset"])
    ghosts["velocity"] *= 0.7
    ghosts["wrong"] = 1
    for name in "step", "value", "staff", "spelling", "grace":
        ghosts[name] = np.nan
    notes = np.concatenate([notes, ghosts])

    count = len(notes)
    if len(pedal):
        press = np.maximum(np.searchsorted(pedal[:, 0], notes["offset"]) - 1, 0)
        rings = (pedal[press, 0] < notes["offset"]) & (rng.random(count) < rng.random() ** 2)
        rung = np.minimum(pedal[press, 1], notes["onset"] + rng.uniform(0.3, 2.5, count))
        notes["offset"] = np.where(rings, np.maximum(notes["offset"], rung), notes["offset"])
        pedal = pedal[rng.random(len(pedal)) > 0.3 * severity]
        pedal = pedal + rng.normal(0, 0.05 * severity, (len(pedal), 1))
    durations = (notes["offset"] - notes["onset"]) * rng.lognormal(0, 0.35 * severity, count)
    notes["onset"] += rng.normal(0, 0.008 * severity, count)
    notes["offset"] = notes["onset"] + durations + rng.exponential(0.06 * severity, count)
    notes["velocity"] += rng.normal(0, 6 * severity, count)
    return dataclasses.replace(passage, notes=notes, pedal_secs=pedal)


def _keep_time(rng: Rng, notes: Table) -> None:
    """Gives a score a steady tempo. The more chords a beat has, the longer it tends to be."""
    gaps = np.diff(np.unique(notes["step"])) / BEAT
    gaps = gaps if len(gaps) else np.ones(1)
    beats, is_compound = METRES[int(np.nan_to_num(notes["metre"][0]))]
    period = 0.47 * gaps.mean() ** -0.33 * rng.lognormal(0, 0.4)
    period *= 0.85 if beats == 3 else 1
    if is_compound:  # Such pieces are of two kinds: a jig, or a siciliana that is felt in quavers.
        period *= rng.choice([1.15, 2.1], p=[0.65, 0.35])
    shortest = np.partition(gaps, len(gaps) // 4)[len(gaps) // 4]
    period = np.clip(max(period, rng.uniform(0.06, 0.09) / shortest), 0.18, 3.4)
    notes["onset"] = notes["step"] / BEAT * period
    notes["offset"] = notes["onset"] + notes["value"] / BEAT * period


def _strengths(notes: Table) -> Ints:
    """3 on a downbeat, 2 in the middle of a bar of four, 1 on another beat and 0 between beats."""
    is_middle = (notes["beat"] == 2) & _has_beats(notes, 4)
    return (notes["step"] % BEAT == 0) * (1 + is_middle + 2 * (notes["beat"] == 0))


def _has_beats(notes: Table, count: int) -> NDArray[np.bool_]:
    beats = np.array([beats for beats, _ in METRES] + [0])
    return beats[np.nan_to_num(notes["metre"], nan=-1).astype(np.int64)] == count


def _pedalling(rng: Rng, notes: Table) -> Floats:
    """Changes the pedal mostly on strong beats with a new bass note, and sometimes leaves it up."""
    if rng.random() < 0.25:
        return _NO_PEDAL
    bass = notes[is_outer(notes, LOWER)]
    if len(bass) < 4:
        return _NO_PEDAL
    pitches = np.pad(bass["pitch"], 1, "edge")
    is_low = (pitches[1:-1] < pitches[:-2]) & (pitches[1:-1] <= pitches[2:])
    often = rng.random()
    shares = np.array([0.35 * often**2, 0.8 * often, 0.4 + 0.5 * often, 0.85])[_strengths(bass)]
    changes = bass["onset"][rng.random(len(bass)) < shares * np.where(is_low, 1.3, 0.75)]
    ups = changes[1:] + rng.normal(0.02, 0.04, len(changes[1:]))
    downs = changes[:-1] + rng.uniform(0.06, 0.25, len(ups))
    is_short = rng.random(len(ups)) < rng.random() ** 2
    ups = np.where(is_short, downs + rng.uniform(0.2, 0.9, len(ups)) * (ups - downs), ups)
    is_used = _wander(rng, np.arange(len(ups)), 6) > rng.uniform(-2.5, 0.7)
    return np.column_stack([downs, ups])[is_used & (ups > downs + 0.05)]


def _articulate(rng: Rng, notes: Table, pedal: Floats) -> None:
    """Legato or detached, which holds for a while among like notes of one hand."""
    count, written = len(notes), notes["offset"] - notes["onset"]
    kinds = np.unique(notes["value"] * 2 + (notes["staff"] == LOWER), return_inverse=True)[1]
    mood = _wander(rng, notes["step"] / BEAT + 37 * kinds, 8) + rng.normal(0, 0.45, count)
    is_detached = mood + rng.normal(-0.45, 0.7) > np.maximum(written - 0.4, 0)
    short = np.minimum(rng.uniform(0.05, 0.12) + rng.uniform(0, 0.4) * written, 0.8 * written)
    joined = written * rng.uniform(0.85, 1.05) + rng.normal(rng.uniform(-0.01, 0.03), 0.02, count)
    notes["offset"] = notes["onset"] + np.maximum(np.where(is_detached, short, joined), 0.035)
    # A key must come up before it is struck again.
    order = np.lexsort((notes["onset"], notes["pitch"]))
    first, second = order[:-1], order[1:]
    room = notes["onset"][second] - notes["onset"][first]
    latest = notes["onset"][first] + np.maximum(0.5 * room, room - rng.uniform(0.05, 0.15))
    is_same = notes["pitch"][first] == notes["pitch"][second]
    notes["offset"][first] = np.minimum(notes["offset"][first], np.where(is_same, latest, np.inf))
    _release_under_pedal(rng, notes, pedal)


def _release_under_pedal(rng: Rng, notes: Table, pedal: Floats) -> None:
    durations = notes["offset"] - notes["onset"]
    is_held = np.searchsorted(np.sort(pedal, axis=None), notes["onset"] + durations / 2) % 2 == 1
    is_early = is_held & (rng.random(len(notes)) < rng.uniform(0.1, 0.7))
    early = np.minimum(durations, 0.08 + durations * rng.uniform(0.05, 0.8, len(notes)))
    notes["offset"] = notes["onset"] + np.where(is_early, early, durations)


def _weigh(rng: Rng, notes: Table) -> None:
    """Velocities: a louder melody, louder long notes, slight accents, and swells."""
    lengths = np.log(np.maximum(notes["offset"] - notes["onset"], 0.05))
    notes["velocity"] = (
        60
        + rng.uniform(3, 14) * _wander(rng, notes["onset"], 6)
        + rng.uniform(1, 6) * _wander(rng, notes["onset"], 1)
        + rng.uniform(2, 18) * is_outer(notes, UPPER)
        + rng.uniform(0, 6) * (is_outer(notes, LOWER) - 1.0 * (notes["staff"] == LOWER))
        + rng.uniform(0, 0.35) * (notes["pitch"] - 64)
        + rng.uniform(0, 4) * (lengths - lengths.mean())
        + rng.uniform(-0.3, 2.2) * _strengths(notes)
    )


def _rubato(rng: Rng, notes: Table, pedal: Floats, freedom: float, closes: bool) -> Floats:
    """Stretches the time between chords, and returns the `pedal` as that leaves it."""
    placed = notes[np.isfinite(notes["step"]) & (notes["grace"] != 1)]
    chords = placed[np.unique(placed["step"], return_index=True)[1]]
    if len(chords) < 3:
        return pedal
    secs = np.maximum.accumulate(chords["onset"]) + 1e-4 * np.arange(len(chords))
    gaps, beats, count = np.diff(secs), chords["step"][:-1] / BEAT, len(chords) - 1
    strengths, sizes = _strengths(chords), np.log(np.diff(chords["step"]))
    # Quick notes are played more evenly than slow ones.
    slack = np.clip(gaps / 0.25, 0.45, 1)
    in_bar = (4 * np.nan_to_num(chords["beat"]) + chords["step"] % BEAT // (BEAT // 4))[:-1]
    logs = (
        0.07 * _wander(rng, beats, 16)
        + rng.uniform(0.02, 0.1) * _wander(rng, secs[:-1], rng.uniform(0.7, 2.5))
        + rng.uniform(0.03, 0.12) * slack * rng.standard_t(5, count)
        + rng.uniform(0, 0.06) * rng.normal(size=20)[in_bar.astype(np.int64) % 20]
        + slack * (rng.uniform(0, 0.05) * strengths[1:] + rng.uniform(-0.01, 0.04) * strengths[:-1])
        + rng.normal(-0.02, 0.06) * np.clip(sizes - np.median(sizes), -1.5, 1.5)
        # The short note of a dotted rhythm is often shorter still.
        + rng.normal(-0.08, 0.12) * (np.diff(sizes, prepend=sizes[0]) < -0.9) * (strengths[1:] > 0)
    )
    bar_ends = np.flatnonzero(strengths[1:] == 3)
    phrase = rng.choice([2, 4, 4, 8])
    for end in bar_ends[rng.integers(phrase) :: phrase]:
        away = secs[:-1] - secs[end]
        width = np.where(away <= 0, rng.uniform(0.3, 2), rng.uniform(0.05, 0.8))
        logs += rng.exponential(0.16) * np.exp(-np.abs(away) / width)
        logs[end] += rng.exponential(0.1)
    logs *= freedom
    if rng.random() < 0.1:  # A new tempo.
        logs[rng.integers(count) :] += rng.normal(0, 0.25)
    if closes:
        logs += rng.uniform(0, 0.7) * np.exp((secs[:-1] - secs[-2]) / rng.uniform(0.7, 3))
    is_fermata = (gaps > 2.5 * np.median(gaps)) & (rng.random(count) < 0.06 * freedom)
    logs += is_fermata * rng.uniform(0.2, 0.9, count)
    if rng.random() < _HESITANT_SHARE:  # A learner stops to find the next notes.
        is_late = rng.random(count) < rng.uniform(0.01, 0.04) * (1 + strengths[1:])
        logs += is_late * rng.uniform(0.2, 1.1, count)
    stretched = gaps * np.exp(np.clip(logs - np.median(logs), -0.8, 1.3))
    stretched = (stretched**4 + np.minimum(2 * stretched, 0.045) ** 4) ** 0.25
    delays = np.append(0, np.cumsum(stretched - gaps))
    for name in "onset", "offset":
        notes[name] += np.interp(notes[name], secs, delays)
    return pedal + np.interp(pedal, secs, delays)


def _spread(rng: Rng, notes: Table, freedom: float) -> None:
    """Notes are not struck together: loud ones lead, hands differ, and some chords are rolled."""
    steps, chord = np.unique(np.nan_to_num(notes["step"]), return_inverse=True)
    sizes, count = np.bincount(chord), len(notes)
    secs = np.bincount(chord, notes["onset"]) / sizes
    gaps = np.abs(np.diff(secs, prepend=secs[0] - 1, append=secs[-1] + 1))
    room = np.clip(np.minimum(gaps[1:], gaps[:-1]) / 0.25, 0.4, 1.3)
    louder = notes["velocity"] - (np.bincount(chord, notes["velocity"]) / sizes)[chord]
    hands = rng.normal(0, 0.4) + rng.standard_t(3, len(steps)).clip(-8, 8)
    is_alone = len(steps) > 0.97 * count and rng.random() < 0.6  # As loose as a singer.
    # Several players are less together than two hands.
    looseness = rng.uniform(0.015, 0.04) * (rng.random() < _ENSEMBLE_SHARE) * room[chord]
    shifts = (
        rng.normal(0, rng.uniform(0.003, 0.009) + looseness, count)
        + (rng.normal(0, rng.uniform(0.002, 0.009) + 0.02 * is_alone, len(steps)) * room)[chord]
        - rng.uniform(0.0004, 0.0014) * louder * room[chord]
        + rng.uniform(0.004, 0.018) * freedom * (hands * room)[chord] * (notes["staff"] == LOWER)
    )
    order = np.lexsort((notes["pitch"], chord))
    ranks = np.empty(count)
    ranks[order] = np.arange(count) - (np.cumsum(sizes) - sizes)[chord[order]]
    is_rolled = (sizes > 2) & (room > 0.9) & (rng.random(len(steps)) < rng.exponential(0.04))
    speeds = is_rolled * np.minimum(rng.uniform(0.02, 0.08, len(steps)), 0.6 * gaps[:-1] / sizes)
    shifts += speeds[chord] * (ranks - rng.uniform(0.3, 1) * (sizes[chord] - 1))
    notes["onset"] += shifts
    notes["offset"] = np.maximum(notes["offset"] + shifts, notes["onset"] + 0.03)


def _play_grace_notes(rng: Rng, notes: Table) -> None:
    """A score's grace notes come one after another before their main note."""
    index = np.flatnonzero(notes["grace"] == 1)
    steps = notes["step"][index]
    behind = np.searchsorted(steps, steps, "right") - np.arange(len(index))
    secs = rng.uniform(0.05, 0.11) * rng.lognormal(0, 0.15, len(index))
    notes["onset"][index] -= (behind - 1) * 0.07 + secs
    notes["offset"][index] = notes["onset"][index] + secs


def _ornamented(rng: Rng, notes: Table) -> Table:
    """Adds trills and mordents, of which a score has only a sign."""
    durations = notes["offset"] - notes["onset"]
    may_have = is_outer(notes, UPPER if rng.random() < 0.85 else LOWER) & np.isfinite(notes["key"])
    share = rng.choice([0, 0, 0.03, 0.1]) * np.clip(durations / 0.5, 0, 4) * (durations > 0.2)
    added = [notes]
    for index in np.flatnonzero(may_have & (rng.random(len(notes)) < share)):
        secs = rng.uniform(0.055, 0.11)
        is_trill = rng.random() < 0.5
        count = int(np.clip(durations[index] / secs - 1, 2, 60)) if is_trill else 2
        extra = np.repeat(notes[index : index + 1], count)
        way = 1 if is_trill or rng.random() < 0.6 else -1
        degree = int(extra["pitch"][0] + way - 7 * extra["key"][0]) % 12
        extra["pitch"][::2] += way * (1 if _MAJOR_SCALE[degree] else 2)
        extra["onset"] += secs * np.cumsum(rng.lognormal(0, 0.15, count))
        ends = extra["onset"] + secs * rng.uniform(0.6, 1.1)
        extra["offset"] = np.append(ends[:-1], max(ends[-1], extra["offset"][-1]))
        extra["velocity"] += rng.normal(-6, 5, count)
        extra["grace"], extra["value"], extra["spelling"] = 1, np.nan, np.nan
        notes["offset"][index] = notes["onset"][index] + secs
        added.append(extra)
    return np.concatenate(added)


def _wander(rng: Rng, places: Floats | Ints, period: float) -> Floats:
    """A random curve of about unit deviation at `places`, which turns every `period`."""
    turns = (places - (places.min() if len(places) else 0)) / period + rng.random()
    knots = rng.normal(0, 1.2, int(turns.max(initial=0)) + 2)
    return np.interp(turns, np.arange(len(knots)), knots)
