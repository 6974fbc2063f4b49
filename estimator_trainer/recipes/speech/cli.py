"""`estimator_trainer_speech`: the speech task and its commands.

Modules that need TensorFlow are imported where they are used, after the flags have been checked.
"""

from __future__ import annotations

import hashlib
import itertools
import json
import logging
import os
import sys
from collections.abc import Callable
from typing import Any

import estimator_trainer as et
from estimator_trainer.cli.command import Action
from estimator_trainer.cli.flags import Args, Flags
from estimator_trainer.cli.runtime import start_tensorflow
from estimator_trainer.data.files import check_inputs_kept
from estimator_trainer.data.patterns import expand_list
from estimator_trainer.data.tables import write_table
from estimator_trainer.errors import UserError
from estimator_trainer.recipes.manifests import read_manifests
from estimator_trainer.recipes.speech.choices import (
    choose_model,
    complete_from_data,
    read_overrides,
)
from estimator_trainer.recipes.speech.configs import CONFIGS, FEATURE_HPARAMS
from estimator_trainer.recipes.speech.corpus import Clip, SpeechCorpus, measure
from estimator_trainer.recipes.speech.recognizer import RECIPE, Recognizer
from estimator_trainer.runs.flags import (
    add_deterministic_flag,
    add_follow_or_score_flags,
    add_test_flags,
    refuse_empty,
)
from estimator_trainer.writing import check_output_file

_log = logging.getLogger("estimator_trainer")

_DEFAULT_MINUTES = 10


class Speech(et.Task):
    def actions(self) -> dict[str, Action]:
        return {
            "train": Action("Trains a recogniser, or resumes its run.", _train_flags, self.train),
            "eval": Action("Scores a run on clips, or follows it.", _eval_flags, self.evaluate),
            "test": Action("Scores one checkpoint.", _test_flags, self.test),
            "infer": Action("Transcribes clips into a CSV file.", _infer_flags, _infer),
            "produce": Action("Sends training batches to a Redis list.", _produce_flags, _produce),
        }

    def open_run(self, args: Args) -> et.Run:
        refuse_empty(args, "run_dir", "load_model")
        is_train = hasattr(args, "eval_manifest")
        read_overrides(args, "manifest" if is_train else "eval_manifest")
        has_queue = is_train and args.redis_host is not None
        _require(args, "run_dir", "redis_host" if has_queue else "manifest")
        return super().open_run(args)

    def fit(self, args: Args, run: et.Run) -> None:
        record = run.record()
        start = run.checkpoint_at(args.load_model) if args.load_model and not record else None
        model = choose_model(args, start.record, anew=True) if start else choose_model(args, record)
        clips = _clips(args, "manifest") if args.manifest else []
        held_out = _clips(args, "eval_manifest") if args.eval_manifest else []
        with run.claimed():
            start_tensorflow(args.log)
            complete_from_data(model, clips)
            if record and not model.has_vocabularies_of(record):
                raise UserError(
                    f"The run in {args.run_dir} has another vocabulary. Leave --vocab_file out, or "
                    "start a new run from this one with --load_model."
                )
            corpus = SpeechCorpus(clips, model).for_training() if clips else None
            _train(
                args, run, model, corpus, SpeechCorpus(held_out, model) if held_out else None, start
            )

    def held_out_data(self, args: Args) -> list[Clip]:
        return _clips(args, "eval_manifest" if getattr(args, "eval_manifest", None) else "manifest")

    def scoring_plan(self, args: Args, data: list[Clip], trained: et.Trained) -> et.ScoringPlan:
        model = choose_model(args, trained.record)
        audio = et.digest_of_files(clip.recording.path for clip in data)
        return et.ScoringPlan(
            _estimator(model, et.RunConfig(trained.folder, model.hp.seed)),
            _scoring_input_fn(SpeechCorpus(data, model)),
            hparams=model.hp.values(),
            data_id=[model.hp.beam_width, audio, [clip.recording.transcript for clip in data]],
        )


TASK = Speech(
    RECIPE,
    best_metric="wer",
    program="estimator_trainer_speech",
    description="Speech to text.",
    eval_scores_once=True,
)
main = TASK.main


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
    flags.string("eval_name", None, "Use RUN/eval_<this> and RUN/best_<this>, for other data.")
    add_follow_or_score_flags(flags)


def _test_flags(flags: Flags) -> None:
    _shared_flags(flags)
    add_test_flags(flags)


def _infer_flags(flags: Flags) -> None:
    _shared_flags(flags)
    flags.path("checkpoint_path", None, "A checkpoint to use instead of the run's newest.")
    flags.path("output", None, "The CSV file to write.", required=True)


def _produce_flags(flags: Flags) -> None:
    _batch_flags(flags)
    flags.integer("num_batches", None, "How many to send. The default is the rest of the run.", 1)
    flags.integer("redis_capacity", 32, "Wait while the list holds this many.", 1)


def _estimator(
    model: Recognizer, config: et.RunConfig, start: et.Trained | None = None
) -> et.Estimator:
    """A new run takes its weights from `start`; only the encoder's if the vocabulary differs."""
    import tensorflow.compat.v1 as tf

    from estimator_trainer.recipes.speech.model_fn import make_model_fn
    from estimator_trainer.recipes.speech.network import ENCODER_SCOPE, SCOPE

    hp, model_fn = model.hp, make_model_fn(model)
    if hp.num_gpus > 1:
        count = len(tf.config.get_visible_devices("GPU"))
        devices = [f"/gpu:{index % count}" if count else "" for index in range(hp.num_gpus)]
        model_fn = et.replicate_model_fn(model_fn, devices)
    warm_start = None
    if start and start.record:
        scope = SCOPE if model.has_vocabularies_of(start.record) else ENCODER_SCOPE
        warm_start = et.WarmStartSettings(start.checkpoint, [scope])
    return et.Estimator(model_fn, config=config, warm_start_from=warm_start)


def _train(
    args: Args,
    run: et.Run,
    model: Recognizer,
    corpus: SpeechCorpus | None,
    held_out: SpeechCorpus | None,
    start: et.Trained | None,
) -> None:
    """From the queue if `--redis_host` names one, else from `corpus`."""
    from estimator_trainer.recipes.speech.input_fn import queue_input_fn, training_input_fn

    hp, eval_dir = model.hp, run.subfolder("eval")
    total_steps = model.total_steps(len(corpus)) if corpus else None
    max_steps = args.max_steps or total_steps
    if hp.num_epochs and not max_steps and args.max_minutes is None:
        raise UserError("num_epochs needs --manifest, to count the clips. Or give --max_steps.")
    _fit_schedule(hp, total_steps or max_steps, max_steps)
    if max_steps:
        _log.info("The run ends at step %d.", max_steps)
    minutes = _DEFAULT_MINUTES if not max_steps and args.max_minutes is None else args.max_minutes
    config = run.run_config(
        seed=hp.seed,
        checkpoints_to_keep=hp.keep_checkpoint_max,
        save_steps=hp.save_checkpoint_steps,
        save_summary_steps=hp.save_summaries_steps,
        log_step_count_steps=hp.print_loss_steps,
        deterministic=args.deterministic,
    )
    estimator = _estimator(model, config, start)
    validation = _scoring_input_fn(held_out) if held_out and config.is_chief else None
    hooks = []
    if validation and hp.eval_steps:
        steps = hp.eval_batches or None
        hooks.append(
            et.EvaluateEvery(hp.eval_steps, estimator, validation, steps=steps, output_dir=eval_dir)
        )

    def fit(input_fn: Callable[..., Any], data: str) -> None:
        run.train(
            estimator,
            input_fn,
            model.record(),
            max_steps=max_steps,
            max_minutes=minutes,
            hooks=hooks,
            facts={"data": data},
        )

    if args.redis_host is None:
        assert corpus is not None
        fit(training_input_fn(corpus), args.manifest)
    else:
        with _queue(args, model) as queue:
            input_fn = queue_input_fn(queue, model)
            fit(input_fn, f"the Redis list {args.redis_list}")
        input_fn.raise_if_failed()
    if validation:
        run.score(et.ScoringPlan(estimator, validation), run.checkpoint().checkpoint, eval_dir)


def _scoring_input_fn(corpus: SpeechCorpus) -> Callable[..., Any]:
    from estimator_trainer.recipes.speech.input_fn import ordered_input_fn

    corpus.report_flaws("In the error rates, but not in the loss")
    return ordered_input_fn(corpus)


def _fit_schedule(hp: et.HParams, total_steps: int | None, max_steps: int | None) -> None:
    """Works out the schedule's length once. The run stores it, so a resumed run keeps its rate."""
    updates = max(total_steps // hp.iter_size, 1) if total_steps else 0
    if hp.lr_policy == "polynomial":
        hp.decay_steps = hp.decay_steps or updates
        if 0 < (last := hp.decay_steps * hp.iter_size) < (max_steps or 0):
            _log.warning("Nothing is learnt after step %d. Raise the hparam decay_steps.", last)
    elif hp.lr_policy != "constant" and not hp.warmup_steps:
        if not updates:
            raise UserError("The run's length is unknown: set warmup_steps, or give --max_steps.")
        hp.warmup_steps = max(updates // 10, 1)


def _infer(args: Args) -> None:
    """Writes a row for every clip. One that can't be read has an empty transcript."""
    refuse_empty(args, "run_dir", "checkpoint_path")
    read_overrides(args, "eval_manifest")
    _require(args, "manifest", "checkpoint_path" if args.checkpoint_path else "run_dir")
    output = check_output_file(args.output, "--output")
    clips = measure(read_manifests(args.manifest, "--manifest"))
    inputs = [*expand_list(args.manifest, "--manifest"), *(clip.recording.path for clip in clips)]
    check_inputs_kept([output], inputs, "--output")
    trained = et.Run(RECIPE, args.run_dir or os.curdir).checkpoint(args.checkpoint_path)
    model = choose_model(args, trained.record)
    start_tensorflow(args.log)
    from estimator_trainer.recipes.speech.input_fn import ordered_input_fn

    corpus = SpeechCorpus(clips, model)
    estimator = _estimator(model, et.RunConfig(trained.folder, model.hp.seed))
    predictions = estimator.predict(ordered_input_fn(corpus), checkpoint_path=trained.checkpoint)
    rows = (
        (clip.recording.name, prediction["transcript"].decode())
        for clip, prediction in zip(corpus.clips, predictions, strict=True)
    )
    write_table(output, itertools.chain([("wav_filename", "predicted_transcript")], rows))
    _log.info("Wrote %d transcripts to %s.", len(corpus), output)
    if corpus.failed:
        raise UserError(
            f"{len(corpus.failed)} of {len(corpus)} recordings can't be read, so their rows in "
            f"{output} are empty. The warnings above name them."
        )


def _produce(args: Args) -> None:
    """Sends the batches that the run would make itself, from its newest checkpoint on."""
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
    from estimator_trainer.recipes.speech.input_fn import message_signature, training_input_fn

    first_step = et.checkpoint_step(resumed) if resumed else 0
    corpus = SpeechCorpus(clips, model).for_training()
    count, total_steps = args.num_batches, model.total_steps(len(corpus))
    if count is None and total_steps:
        count = max(total_steps - first_step, 0)
    keys, sent = list(message_signature(model)), 0
    with _queue(args, model) as queue:
        number = queue.register_producer()  # Each draws batches of its own, as workers do.
        context = et.InputContext(
            start_step=first_step,
            seed=model.hp.seed,
            input_pipeline_id=number,
            num_input_pipelines=number + 1,
        )
        try:
            batches = training_input_fn(corpus)(context).as_numpy_iterator()
            for batch in itertools.islice(batches, count):
                queue.put({key: batch[key] for key in keys}, capacity=args.redis_capacity)
                sent += 1
        except et.QueueTimeout:
            if count:
                raise
            _log.info("Nobody takes batches any more.")
    _log.info("Sent %d batches.", sent)


def _queue(args: Args, model: Recognizer) -> et.RedisQueue:
    stored = model.record().hparams
    meaning = [stored[name] for name in (*FEATURE_HPARAMS, "blank_at_zero", "vocabularies")]
    return et.RedisQueue(
        args.redis_host,
        args.redis_port,
        args.redis_list,
        timeout_secs=args.redis_timeout,
        settings=hashlib.sha256(json.dumps(meaning, sort_keys=True).encode()).hexdigest(),
    )


def _require(args: Args, *names: str) -> None:
    """These can't be required flags, since the YAML files may give them."""
    for name in names:
        if not getattr(args, name):
            raise UserError(f"--{name} is required. See --help.")


def _clips(args: Args, flag: str) -> list[Clip]:
    return measure(read_manifests(getattr(args, flag), f"--{flag}", transcribed=True))


if __name__ == "__main__":
    sys.exit(main())
