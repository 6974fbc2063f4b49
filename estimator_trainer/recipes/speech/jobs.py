"""Training, evaluation, inference and producing batches, once the model and data are known."""

from __future__ import annotations

import itertools
import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any

import tensorflow.compat.v1 as tf

import estimator_trainer as et
from estimator_trainer.cli.flags import Args
from estimator_trainer.data.tables import write_table
from estimator_trainer.errors import UserError
from estimator_trainer.recipes.speech.corpus import SpeechCorpus
from estimator_trainer.recipes.speech.input_fn import (
    message_signature,
    ordered_input_fn,
    queue_input_fn,
    training_input_fn,
)
from estimator_trainer.recipes.speech.model_fn import make_model_fn
from estimator_trainer.recipes.speech.network import ENCODER_SCOPE, SCOPE
from estimator_trainer.recipes.speech.recognizer import Recognizer

__all__ = ["infer", "make_estimator", "produce", "scoring_plan", "train"]

_log = logging.getLogger(__name__)

_DEFAULT_MINUTES = 10


def make_estimator(
    model: Recognizer, config: et.RunConfig, start: et.Trained | None = None
) -> et.Estimator:
    """A new run takes its weights from `start`; only the encoder's if the vocabulary differs."""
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


def train(
    args: Args,
    run: et.Run,
    model: Recognizer,
    corpus: SpeechCorpus | None,
    held_out: SpeechCorpus | None,
    start: et.Trained | None,
) -> None:
    """From the queue if `--redis_host` names one, else from `corpus`."""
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
    estimator = make_estimator(model, config, start)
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
        with _queue(args) as queue:
            input_fn = queue_input_fn(queue, model)
            fit(input_fn, f"the Redis list {args.redis_list}")
        input_fn.raise_if_failed()
    if validation:
        run.score(et.ScoringPlan(estimator, validation), run.checkpoint().checkpoint, eval_dir)


def scoring_plan(corpus: SpeechCorpus, model_dir: str) -> et.ScoringPlan:
    hp, recordings = corpus.model.hp, [clip.recording for clip in corpus.clips]
    audio = et.digest_of_files(recording.path for recording in recordings)
    return et.ScoringPlan(
        make_estimator(corpus.model, et.RunConfig(model_dir, hp.seed)),
        _scoring_input_fn(corpus),
        hparams=hp.values(),
        data_id=[hp.beam_width, audio, [recording.transcript for recording in recordings]],
    )


def infer(corpus: SpeechCorpus, trained: et.Trained, output: Path) -> None:
    """Writes a row for every clip. One that can't be read has an empty transcript."""
    estimator = make_estimator(corpus.model, et.RunConfig(trained.folder, corpus.model.hp.seed))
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


def produce(args: Args, corpus: SpeechCorpus, first_step: int) -> None:
    """Sends the batches that the run would make itself, from `first_step` on."""
    model = corpus.model
    count, total_steps = args.num_batches, model.total_steps(len(corpus))
    if count is None and total_steps:
        count = max(total_steps - first_step, 0)
    context = et.InputContext(start_step=first_step, seed=model.hp.seed)
    keys, sent = list(message_signature(model)), 0
    with _queue(args) as queue:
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


def _queue(args: Args) -> et.RedisQueue:
    timeout_secs = args.redis_timeout
    return et.RedisQueue(
        args.redis_host, args.redis_port, args.redis_list, timeout_secs=timeout_secs
    )


def _scoring_input_fn(corpus: SpeechCorpus) -> Callable[[], tf.data.Dataset]:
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
