"""A model set against a data set: what the evaluator and the one-shot test share."""

from __future__ import annotations

import logging
import os

import estimator_trainer as et
from transcription.data.corpus import load_corpus
from transcription.data.input_fn import make_input_fn
from transcription.models.model_fn import make_model_fn
from transcription.models.runs import Model
from transcription.notes import Notes
from transcription.report import ScoredPiece, audible
from transcription.scoring.other_systems import check_data_kept
from transcription.scoring.scorecard import PEDAL_CONVENTIONS, SCORECARD_FILES, write_scorecard
from transcription.sources.listing import list_pieces

_log = logging.getLogger(__name__)

#: The original's text summaries have it.
TAG_SUFFIX = "_1"


def check_test_dir(test_dir: str, examples_path: str) -> None:
    """Refuses a folder in which the test's files would replace any of its data."""
    outputs = [os.path.join(test_dir, name) for name in ("metrics.json", *SCORECARD_FILES)]
    check_data_kept(examples_path, outputs, "--test_name")


def scoring_plan(
    model: Model, examples_path: str, split: str, num_batches: int | None
) -> et.ScoringPlan:
    """Pieces go through one at a time, because padding would change a network's outputs.

    Args:
        model: One that has a checkpoint.
        examples_path: The labelled pieces.
        split: `"validation"` for the evaluator. The plan for `"test"` also writes the report.
        num_batches: Scores as many pieces as that many of the original's batches held. None is all.
    """
    hp, graph, checkpoint = model.hparams, model.graph(), str(model.checkpoint)
    corpus = load_corpus(examples_path, graph.family.featurizer(), split=split)
    facts = {
        "Checkpoint": checkpoint,
        "Data": examples_path,
        "Pedal": PEDAL_CONVENTIONS[corpus.featurizer.sustain],
    }
    scored_with = hp.values()
    for name in filter(hp.get, ("truncated_length", "truncated_length_secs")):
        _log.info(
            "%s=%s cuts each piece for metrics/* and the losses; 0 scores whole pieces. scores/* "
            "is always of whole pieces.",
            name,
            hp.get(name),
        )
        # The evaluator must not compare these with stored scores of pieces that were cut.
        scored_with["scores"] = "whole pieces"
    pieces: list[ScoredPiece] = []

    def keep_piece(name: str, reference: Notes, estimate: Notes) -> None:
        index = len(pieces)
        pieces.append(ScoredPiece(name, reference, estimate, lambda: audible(corpus.audio(index))))

    def describe(folder: str) -> None:
        texts = {"config": model.config.name, "examples_path": examples_path, "model_dir": folder}
        et.summaries.describe_job(folder, hp.values(), texts, suffix=TAG_SUFFIX)

    def report(folder: str) -> None:
        settings = {"config": model.config.name, **hp.values()}
        title = f"Test of {model.config.name}"
        write_scorecard(folder, pieces, title=title, facts=facts, settings=settings)

    is_test = split == "test"
    files = [] if is_test else [f for x in list_pieces(examples_path, split).refs for f in x.files]
    return et.ScoringPlan(
        et.Estimator(
            make_model_fn(graph, keep_piece if is_test else None),
            os.path.dirname(checkpoint) or os.curdir,
            et.RunConfig(session_config=graph.session_config(training=False)),
            aliases=graph.aliases(checkpoint),
        ),
        make_input_fn(corpus, batch_size=1, training=False),
        steps=(num_batches or 0) * hp.get("eval_batch_size", hp.batch_size) or None,
        hparams=scored_with,
        data_id=et.digest_of_files(files),
        describe=describe,
        report=report,
    )
