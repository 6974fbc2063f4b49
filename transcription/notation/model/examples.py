"""Batches of labelled passages, for training and evaluation. A label of -1 teaches nothing."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

import estimator_trainer as et
from estimator_trainer.data.patterns import expand_pattern, split_list
from transcription.notation.model import classes, playing
from transcription.notation.model.classes import BEAT, LENGTHS, Ints, nearest
from transcription.notation.model.features import (
    CHORD_WIDTH,
    NOTE_WIDTH,
    TEMPOGRAM_SHAPE,
    Chords,
    Features,
    Floats,
    Known,
    group,
)
from transcription.notation.model.passages import Labelled, Passage, Rng, Table, varied
from transcription.notation.pieces import read_pieces
from transcription.notation.written import UPPER
from transcription.notes import Notes

if TYPE_CHECKING:
    import tensorflow.compat.v1 as tf

Arrays = dict[str, NDArray[Any]]
Source = Sequence[Labelled]

#: A batch's notes are joined, and cut into rows of this length for the notes' LSTM.
NOTE_ROW = 48
_PER_CHORD = (*classes.CHORD_HEADS, "pulse")
_TOLD_SHARE = 0.55  # Of passages that are read as in the second pass.
_SHORT_SHARE = 0.03


def read_sources(data: str) -> list[Source]:
    """The pieces of each part of the comma list `data`."""
    return [
        [Labelled(piece) for path in expand_pattern(part, "--data") for piece in read_pieces(path)]
        for part in split_list(data, "--data")
    ]


def input_fn(
    sources: Sequence[Source], mode: str, params: et.HParams, input_context: et.InputContext
) -> tf.data.Dataset:
    """Training draws passages without end. Evaluation has each piece once, as it was played."""
    import tensorflow.compat.v1 as tf

    from estimator_trainer.data.batches import numpy_batches

    per_chord, per_note = tf.TensorSpec([None, None], tf.int32), tf.TensorSpec([None], tf.int32)
    signature = (
        {
            "chords": tf.TensorSpec([None, None, CHORD_WIDTH]),
            "notes": tf.TensorSpec([None, NOTE_ROW, NOTE_WIDTH]),
            "tempograms": tf.TensorSpec([None, *TEMPOGRAM_SHAPE]),
            **{"lowest": per_chord, "highest": per_chord, "of_note": per_note},
        },
        dict.fromkeys(_PER_CHORD, per_chord) | dict.fromkeys(classes.NOTE_HEADS, per_note),
    )
    if mode == et.ModeKeys.TRAIN:
        seed = [input_context.seed % 2**64, input_context.input_pipeline_id]
        make = functools.partial(training_batch, sources, params, seed)
        return numpy_batches(make, signature, start=input_context.start_step)
    pieces = [piece for source in sources for piece in source]
    return numpy_batches(lambda index: _held_out_batch(pieces[index]), signature, stop=len(pieces))


def training_batch(
    sources: Sequence[Source], hparams: et.HParams, seed: Sequence[int], step: int
) -> tuple[Arrays, Arrays]:
    """The inputs and labels of one step."""
    rng, examples = np.random.default_rng([*seed, step]), []
    weights = np.broadcast_to(hparams.source_weights, len(sources))
    for index in rng.choice(len(sources), hparams.batch_size, p=weights / weights.sum()):
        # A long piece counts for more, but not in proportion: much of it is repetition.
        drawn = [sources[index][i] for i in rng.integers(len(sources[index]), size=3)]
        sizes = np.array([len(piece.starts) for piece in drawn]) ** 0.6
        sizes *= [0.6 if piece.is_in_four else 1 for piece in drawn]  # Those are half of all.
        piece = drawn[rng.choice(3, p=sizes / sizes.sum())]
        count = hparams.passage_chords
        count = rng.integers(2, count + 1) if rng.random() < _SHORT_SHARE else count
        spare = max(len(piece.starts) - count, 0)
        first = np.clip(rng.integers(-count // 3, spare + count // 4 + 1), 0, spare)
        passage = playing.played(rng, varied(rng, piece.passage(first, count)))
        if rng.random() < hparams.transcribed_share:
            passage = playing.transcribed(rng, passage, rng.uniform(0.2, 1.3))
        if rng.random() < 0.1:  # A recording may start and stop anywhere.
            passage = dataclasses.replace(passage, opens=True, closes=True)
        examples.append(_example(rng, passage, rng.random() < _TOLD_SHARE, hparams.passage_chords))
    return _batch(examples)


def performance_of(passage: Passage) -> Notes:
    """What a played `passage` sounds like."""
    table = passage.notes
    pitches, velocities = (
        np.clip(table[x], 1, 127).astype(np.int64) for x in ("pitch", "velocity")
    )
    return Notes(table["onset"], table["offset"], pitches, velocities, passage.pedal_secs)


def _held_out_batch(piece: Labelled) -> tuple[Arrays, Arrays]:
    """The piece twice, as it is decoded: first with nothing known, then with its metre and key."""
    rng, passage = np.random.default_rng(0), piece.passage(0, len(piece.starts))
    if not passage.is_timed:
        passage = playing.played(rng, passage)
    passage.notes["velocity"] = np.nan_to_num(passage.notes["velocity"], nan=64)
    return _batch([_example(rng, passage, is_told) for is_told in (False, True)])


def _example(
    rng: Rng, passage: Passage, is_told: bool, most_chords: int | None = None
) -> tuple[Arrays, Arrays]:
    chords = group(performance_of(passage))
    notes = passage.notes[chords.order]
    is_placed = np.isfinite(notes["step"]) & (notes["grace"] != 1)
    # A chord has the labels of its middle note by position, and one without a position has none.
    counts = np.add.reduceat(is_placed, chords.lowest, dtype=np.int64)
    by_step = np.lexsort((notes["step"], ~is_placed, chords.of_note))
    middles, has_place = notes[by_step[chords.lowest + counts // 2]], counts > 0
    metres, keys = (_filled(middles[name]) for name in ("metre", "key"))
    log_periods = _log_periods(middles["step"], chords.secs, has_place)

    known = Known()
    tells_metre = is_told and bool(np.isfinite(metres + log_periods).all())
    tells_key = is_told and bool(np.isfinite(keys).all())
    if tells_metre:
        rough = log_periods + rng.random() * 0.7 * (np.median(log_periods) - log_periods)
        known = Known(metres.astype(np.int64), rough + rng.normal(0, 0.07))
    if tells_key:
        known = known._replace(keys=keys.astype(np.int64))

    periods = metres * len(classes.LOG_PERIODS) + nearest(classes.LOG_PERIODS, log_periods)
    phases = nearest(classes.PHASES, middles["step"] % BEAT)
    plain = classes.plain_spellings(
        chords.notes.pitches, np.nan_to_num(keys[chords.of_note]).astype(np.int64)
    )
    spellings = (notes["spelling"] - plain) / 12 + 1
    has_value = is_placed & (notes["value"] > 0)
    labels: Arrays = {
        "phase": _label(phases, has_place),
        "gap": _gaps(notes, chords, middles["step"], has_place),
        "beat": _label(middles["beat"], has_place & np.isfinite(middles["metre"])),
        "metre": _label(metres, not tells_metre),
        "period": _label(periods, np.isfinite(log_periods) & (not tells_metre)),
        "pulse": _label(periods, np.isfinite(log_periods)),
        "unit": _label(middles["unit"], has_place),
        "key": _label(keys % 12, not tells_key),
        "value": _label(nearest(LENGTHS, notes["value"]), has_value),
        "span": _label(_spans(notes, is_placed), has_value),
        "staff": _label(notes["staff"] - UPPER, True),
        "spelling": _label(spellings, np.isin(spellings, [0, 1, 2]) & tells_key),
        # A note at a position in a piece with no values may yet be a grace note, but few are.
        "grace": _label(np.where(is_placed, 0, notes["grace"]), True),
    }
    features = Features(chords, passage.opens, passage.closes)
    inputs: Arrays = {"tempograms": features.tempograms([slice(most_chords)])}
    inputs |= features.inputs(known)
    inputs |= {"lowest": chords.lowest, "highest": chords.highest, "of_note": chords.of_note}
    kept = min(most_chords or len(chords), len(chords))
    per_note = {"notes", "of_note", *classes.NOTE_HEADS}
    inputs, labels = (
        {k: x[: chords.highest[kept - 1] + 1 if k in per_note else kept] for k, x in arrays.items()}
        for arrays in (inputs, labels)
    )
    return inputs, labels


def _gaps(notes: Table, chords: Chords, steps: Floats, has_place: NDArray[np.bool_]) -> Ints:
    """Ornaments and wrong notes stay at the position of the chord before them."""
    reached = np.fmax.accumulate(np.where(has_place, steps, np.nan))
    gaps = np.diff(reached, prepend=np.nan)
    # Unlike those, a true note whose position is not known hides the gaps on both its sides.
    is_real = (notes["grace"] != 1) & (notes["wrong"] != 1)
    is_hidden = ~has_place & np.logical_or.reduceat(is_real, chords.lowest)
    is_hidden[1:] |= is_hidden[:-1].copy()
    return _label(nearest(LENGTHS, gaps), np.isfinite(gaps) & ~is_hidden)


def _spans(notes: Table, is_placed: NDArray[np.bool_]) -> Ints:
    starts, ends = np.unique(notes["step"][is_placed]), notes["step"] + notes["value"]
    spans = np.searchsorted(starts, ends) - np.searchsorted(starts, notes["step"])
    return np.where(spans >= classes.MOST_SPAN, classes.MOST_SPAN, spans * np.isin(ends, starts))


def _log_periods(steps: Floats, secs: Floats, has_place: NDArray[np.bool_]) -> Floats:
    """The mean over three beats on either side."""
    beats, first = np.unique(steps[has_place] / BEAT, return_index=True)
    if len(beats) < 2:
        return np.full(len(steps), np.nan)
    times, at = secs[has_place][first], _filled(np.where(has_place, steps, np.nan)) / BEAT
    start, stop = np.maximum(at - 3, beats[0]), np.minimum(at + 3, beats[-1])
    spent = np.interp(stop, beats, times) - np.interp(start, beats, times)
    return np.log(np.clip(spent / (stop - start), 0.1, 5))


def _filled(values: Floats) -> Floats:
    """Each NaN becomes the value before it, or at the start the first that is known."""
    is_known = np.isfinite(values)
    sources = np.where(is_known, np.arange(len(values)), is_known.argmax())
    return values[np.maximum.accumulate(sources)]


def _label(values: NDArray[Any], is_taught: NDArray[np.bool_] | bool) -> Ints:
    return np.where(is_taught & np.isfinite(values), values, -1).astype(np.int64)


def _batch(examples: Sequence[tuple[Arrays, Arrays]]) -> tuple[Arrays, Arrays]:
    """Chords are [examples, chords]. Notes are in one series, and each side indexes the other."""
    from estimator_trainer.data.batches import padded

    inputs, labels = zip(*examples, strict=True)
    lengths = np.array([len(x["chords"]) for x in inputs])
    first_notes = np.cumsum([0, *(len(x["notes"]) for x in inputs)])
    spare = -first_notes[-1] % NOTE_ROW

    def joined(arrays: list[NDArray[Any]], filler: int) -> NDArray[Any]:
        return np.concatenate([*arrays, np.full((spare, *arrays[0].shape[1:]), filler, np.int8)])

    batch = {
        "chords": padded([x["chords"] for x in inputs]),
        "notes": joined([x["notes"] for x in inputs], 0).reshape(-1, NOTE_ROW, NOTE_WIDTH),
        "tempograms": np.concatenate([x["tempograms"] for x in inputs]),
        "of_note": joined([x["of_note"] + i * lengths.max() for i, x in enumerate(inputs)], 0),
    }
    for name in "lowest", "highest":
        batch[name] = padded([x[name] for x in inputs], np.int32) + first_notes[:-1, None]
    targets = {k: padded([x[k] + 1 for x in labels], np.int32) - 1 for k in _PER_CHORD}
    return batch, targets | {k: joined([x[k] for x in labels], -1) for k in classes.NOTE_HEADS}
