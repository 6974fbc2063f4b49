"""`estimator_trainer_speech`: train, eval, infer and produce."""

from __future__ import annotations

import functools
import os
import sys
from collections.abc import Sequence
from pathlib import Path

import estimator_trainer as et
from estimator_trainer.cli.command import Action, run_actions
from estimator_trainer.cli.flags import Args, Flags
from estimator_trainer.cli.runtime import start_tensorflow
from estimator_trainer.data.patterns import expand_list
from estimator_trainer.errors import UserError
from estimator_trainer.recipes.manifests import read_manifests
from estimator_trainer.recipes.speech.choices import (
    choose_model,
    complete_from_data,
    read_overrides,
)
from estimator_trainer.recipes.speech.configs import CONFIGS
from estimator_trainer.recipes.speech.corpus import Clip, SpeechCorpus, measure
from estimator_trainer.recipes.speech.recognizer import RECIPE
from estimator_trainer.runs.flags import (
    add_deterministic_flag,
    add_follow_or_score_flags,
    follow_or_score,
    refuse_empty,
)
from estimator_trainer.writing import check_output_file

__all__ = ["main"]


def main(argv: Sequence[str] | None = None) -> int:
    actions = {
        "train": Action("Trains a recogniser, or resumes its run.", _train_flags, _train),
        "eval": Action("Scores a run on transcribed clips, or follows it.", _eval_flags, _evaluate),
        "infer": Action("Transcribes clips into a CSV file.", _infer_flags, _infer),
        "produce": Action("Sends training batches to a Redis list.", _produce_flags, _produce),
    }
    return run_actions("estimator_trainer_speech", "Speech to text.", actions, argv)


def _shared_flags(flags: Flags) -> None:
    flags.paths(
        "manifest",
        "A comma list of CSV files with wav_filename and transcript, or lists of path<TAB>text. "
        "For infer, folders of audio too.",
    )
    flags.alias("dataset_files", "manifest")
    flags.path("run_dir", None, "The run's folder.")
    flags.alias("logdir", "run_dir")
    flags.string("hparams", "", "Overrides, such as batch_size=16,objective=las.")
    flags.path("data_config", None, "TensorflowASR's data file, in YAML.")
    flags.path("model_config", None, "TensorflowASR's model file, in YAML.")


def _batch_flags(flags: Flags) -> None:
    _shared_flags(flags)
    flags.choice("config", None, list(CONFIGS), "A new run's defaults; small unless YAML is given.")
    flags.path("vocab_file", None, "A token a line. The default is the transcripts' characters.")
    for number in 1, 2, 3:
        flags.path(f"head{number}_vocab_file", None, f"That of multi-task CTC head {number}.")
    flags.string("redis_host", None, "The server of the queue of batches. There is no default.")
    flags.integer("redis_port", 6379, "Its port.", 1)
    flags.string("redis_list", "data", "The list on it.")
    flags.number("redis_timeout", 60, "Give up when it stays empty, or full, for these seconds.", 0)


def _train_flags(flags: Flags) -> None:
    _batch_flags(flags)
    flags.paths("eval_manifest", "Clips to score every eval_steps, and at the end.")
    flags.path("load_model", None, "A run or checkpoint whose weights a new run starts from.")
    flags.integer("max_steps", None, "The step at which training ends, in place of num_epochs.", 1)
    flags.number("max_minutes", None, "How long to train. 10 if nothing else sets an end.", 0)
    add_deterministic_flag(flags)


def _eval_flags(flags: Flags) -> None:
    _shared_flags(flags)
    flags.string("eval_name", None, "Evaluate into RUN/eval_<this>.")
    add_follow_or_score_flags(flags)


def _infer_flags(flags: Flags) -> None:
    _shared_flags(flags)
    flags.path("checkpoint_path", None, "A checkpoint to use instead of the run's newest.")
    flags.path("output", None, "The CSV file to write.", required=True)


def _produce_flags(flags: Flags) -> None:
    _batch_flags(flags)
    flags.integer("num_batches", None, "How many to send. The default is the rest of the run.", 1)
    flags.integer("redis_capacity", 32, "Wait while the list holds this many.", 1)


def _train(args: Args) -> None:
    refuse_empty(args, "run_dir", "load_model")
    read_overrides(args)
    _require(args, "run_dir", "manifest" if args.redis_host is None else "redis_host")
    run = et.Run(RECIPE, args.run_dir)
    if run.is_evaluator_task():
        clips = _clips(args, "eval_manifest" if args.eval_manifest else "manifest")
        start_tensorflow(args.log)
        make_plan = functools.partial(_scoring_plan, args, clips)
        following = et.Following(stop_when_trained=True)
        run.follow(make_plan, run.subfolder("eval"), _best(run, None), following)
    else:
        _train_run(args, run)


def _train_run(args: Args, run: et.Run) -> None:
    record = run.record()
    start = run.checkpoint_at(args.load_model) if args.load_model and not record else None
    model = choose_model(args, start.record, anew=True) if start else choose_model(args, record)
    clips = _clips(args, "manifest") if args.manifest else []
    held_out = _clips(args, "eval_manifest") if args.eval_manifest else []
    with run.claimed():
        start_tensorflow(args.log)
        from estimator_trainer.recipes.speech import jobs

        complete_from_data(model, clips)
        if record and not model.has_vocabularies_of(record):
            raise UserError(
                f"The run in {args.run_dir} has another vocabulary. Leave --vocab_file out, or "
                "start a new run from this one with --load_model."
            )
        corpus = SpeechCorpus(clips, model).for_training() if clips else None
        jobs.train(
            args, run, model, corpus, SpeechCorpus(held_out, model) if held_out else None, start
        )


def _evaluate(args: Args) -> None:
    refuse_empty(args, "run_dir")
    read_overrides(args, "eval_manifest")
    _require(args, "run_dir", "manifest")
    run, name = et.Run(RECIPE, args.run_dir), args.eval_name
    make_plan = functools.partial(_scoring_plan, args, _clips(args, "manifest"))
    start_tensorflow(args.log)
    follow_or_score(args, run, make_plan, run.subfolder("eval", name), _best(run, name))


def _scoring_plan(args: Args, clips: list[Clip], trained: et.Trained) -> et.ScoringPlan:
    from estimator_trainer.recipes.speech import jobs

    return jobs.scoring_plan(
        SpeechCorpus(clips, choose_model(args, trained.record)), trained.folder
    )


def _best(run: et.Run, eval_name: str | None) -> et.BestCheckpoint:
    return et.BestCheckpoint(run.subfolder("best", eval_name), "wer")


def _infer(args: Args) -> None:
    refuse_empty(args, "run_dir", "checkpoint_path")
    read_overrides(args, "eval_manifest")
    _require(args, "manifest", "checkpoint_path" if args.checkpoint_path else "run_dir")
    output = check_output_file(args.output, "--output")
    if output.resolve() in map(Path.resolve, expand_list(args.manifest, "--manifest")):
        raise UserError(f"--output={output} is the manifest itself. Name a new file.")
    clips = measure(read_manifests(args.manifest, "--manifest"))
    trained = et.Run(RECIPE, args.run_dir or os.curdir).checkpoint(args.checkpoint_path)
    model = choose_model(args, trained.record)
    start_tensorflow(args.log)
    from estimator_trainer.recipes.speech import jobs

    jobs.infer(SpeechCorpus(clips, model), trained, output)


def _produce(args: Args) -> None:
    refuse_empty(args, "run_dir")
    read_overrides(args)
    _require(args, "manifest", "redis_host")
    train_dir = et.Run(RECIPE, args.run_dir).train_dir if args.run_dir else None
    # A trainer that waits for our first batch has a record before it has a checkpoint.
    record = et.RunRecord.load(train_dir) if train_dir else None
    model, clips = choose_model(args, record), _clips(args, "manifest")
    complete_from_data(model, clips)
    resumed = et.latest_checkpoint(train_dir) if train_dir else None
    start_tensorflow(args.log)
    from estimator_trainer.recipes.speech import jobs

    first_step = et.checkpoint_step(resumed) if resumed else 0
    jobs.produce(args, SpeechCorpus(clips, model).for_training(), first_step)


def _require(args: Args, *names: str) -> None:
    """These can't be required flags, since the YAML files may give them."""
    for name in names:
        if not getattr(args, name):
            raise UserError(f"--{name} is required. See --help.")


def _clips(args: Args, flag: str) -> list[Clip]:
    return measure(read_manifests(getattr(args, flag), f"--{flag}", transcribed=True))


if __name__ == "__main__":
    sys.exit(main())
