"""The original's infer job: for each labelled piece its transcription, its labels and scores."""

from __future__ import annotations

import itertools
import logging
import math
import re
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import tensorflow.compat.v1 as tf

import estimator_trainer as et
from estimator_trainer.data.files import check_inputs_kept, distinct_names, safe_name
from estimator_trainer.errors import UserError
from transcription.data.corpus import load_corpus
from transcription.inference.result import Transcription
from transcription.metrics import piece_scores
from transcription.midi.origin import is_result, read_origin
from transcription.models.rolls import Rolls, notes_from_rolls
from transcription.models.runs import Model
from transcription.notes import Notes
from transcription.report import save_pianoroll
from transcription.sources.listing import list_pieces
from transcription.transcriber import Transcriber

_log = logging.getLogger(__name__)

_PLAIN_VELOCITY = 70
_HISTOGRAM_BUCKETS = 30
_FILE_ENDINGS = (".mid", "_label.mid", "_label_from_frames.mid", "_pianoroll.png")


def infer(
    model: Model, examples_path: str, output_dir: Path, *, numbered: bool, shuffle: bool = False
) -> dict[str, float]:
    """Writes the files and summaries, and returns the means over pieces.

    Args:
        model: A trained one.
        examples_path: The labelled pieces, in any form that training takes.
        output_dir: Where the files and summaries go.
        numbered: Whether to write Magenta 2's files and names, or else those of 2018.
        shuffle: Whether to go through the pieces in random order.
    """
    figures: dict[str, list[float]] = defaultdict(list)
    with Transcriber(model) as transcriber:
        family = transcriber.family
        corpus = load_corpus(examples_path, transcriber.featurizer, split="test")
        order = np.random.permutation(len(corpus)) if shuffle else np.arange(len(corpus))
        names = _file_names([corpus[index].id for index in order], numbered)
        paths = [[output_dir / (name + ending) for ending in _FILE_ENDINGS] for name in names]
        inputs = (file for piece in list_pieces(examples_path, "test").refs for file in piece.files)
        check_inputs_kept(itertools.chain(*paths), inputs, "--output_dir")
        for path, *_ in paths:
            if read_origin(path) and not is_result(path):
                raise UserError(f"{path} has been edited. Move it, or write to another folder.")
        output_dir.mkdir(parents=True, exist_ok=True)
        _describe(output_dir, model, examples_path)
        for step, (index, files) in enumerate(zip(order, paths, strict=True), start=1):
            estimate_path, label_path, from_frames_path, picture_path = files
            example = corpus.whole(index)
            reference = example.notes
            assert reference is not None
            outputs = [*transcriber.outputs(example.spec)]
            # The files hold evaluation's notes, as the original's did. `scores/*` are always
            # those of the notes that the transcribe command would write, for the same frames.
            estimate = transcribed = family.notes(outputs)
            if example.transcribe_spec is not None:
                spec = example.transcribe_spec[: len(example.spec)]
                transcribed = family.notes(transcriber.outputs(spec))
            # As a `Transcription`, so that its file is never taken for a label.
            Transcription(
                **vars(estimate), is_drum=family.is_drum, ticks_per_beat=family.ticks_per_beat
            ).write_midi(estimate_path)
            transcriber.write(label_path, reference)
            if not numbered and "frames" in example.labels:
                from_frames = _runs_as_notes(
                    example.labels["frames"] > 0.5, family.frames_per_second
                )
                transcriber.write(from_frames_path, from_frames)
            save_pianoroll(picture_path, estimate, reference)
            measured = family.piece_metrics(reference, family.decode(outputs), example.labels)
            for tag, value in (measured | piece_scores(reference, transcribed)).items():
                if not math.isnan(value):
                    figures[tag].append(value)
            et.summaries.write_summary(output_dir, _progress(figures), step)
            _log.info("Wrote %s (%d notes).", estimate_path, len(estimate))
        means = {tag: float(np.mean(values)) for tag, values in sorted(figures.items())}
        finals = [tf.Summary.Value(tag=f"final/{t}", simple_value=v) for t, v in means.items()]
        et.summaries.write_summary(output_dir, tf.Summary(value=finals), 0)
    return means


def _file_names(ids: list[str], numbered: bool) -> list[str]:
    if numbered:
        words = (safe_name(re.sub(r"\W", "_", name), keep_end=False) for name in ids)
        return [f"{number:04}_{name}" for number, name in enumerate(words)]
    return distinct_names(list(map(safe_name, ids)))


def _runs_as_notes(active: np.ndarray, frames_per_second: float) -> Notes:
    rolls = Rolls(active, active, np.full(active.shape, _PLAIN_VELOCITY))
    return notes_from_rolls([rolls], frames_per_second)


def _describe(folder: Path, model: Model, examples_path: str) -> None:
    facts = {"checkpoint_path": model.checkpoint, "examples_path": examples_path}
    table = et.summaries.markdown_table(facts | model.hparams.values())
    et.summaries.write_text(str(folder), {"run_config_1": table})


def _progress(figures: Mapping[str, list[float]]) -> tf.Summary:
    """Each figure's mean and histogram over the pieces so far."""
    summary = tf.Summary()
    for tag, listed in figures.items():
        values = np.array(listed)
        counts, edges = np.histogram(values, _HISTOGRAM_BUCKETS)
        histogram = tf.HistogramProto(
            min=values.min(),
            max=values.max(),
            num=len(values),
            sum=values.sum(),
            sum_squares=values @ values,
            bucket_limit=edges[1:],
            bucket=counts,
        )
        summary.value.add(tag=tag, simple_value=values.mean())
        summary.value.add(tag=f"{tag}_histogram", histo=histogram)
    return summary
