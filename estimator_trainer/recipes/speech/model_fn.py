"""The one `model_fn` of every encoder and objective, with its learning rate and train op."""

import functools
import logging
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf

import estimator_trainer as et
from estimator_trainer.recipes.speech.decoders import Tokens
from estimator_trainer.recipes.speech.error_rates import count_errors
from estimator_trainer.recipes.speech.network import labels_of, network
from estimator_trainer.recipes.speech.recognizer import LABEL, Recognizer
from estimator_trainer.recipes.speech.vocabulary import Vocabulary

_log = logging.getLogger(__name__)

Metric = tuple[tf.Tensor, tf.Operation]


def make_model_fn(model: Recognizer) -> Callable[..., et.EstimatorSpec]:
    """It predicts `transcript`, and evaluates `wer`, `cer`, `loss` and each term of the loss."""
    hp, vocabulary = model.hp, model.vocabularies[LABEL]

    def model_fn(features: Mapping[str, tf.Tensor], mode: str) -> et.EstimatorSpec:
        decoded, terms = network(features, model, mode)
        # A clip that can't be read has no samples, and gets an empty transcript.
        has_audio = tf.reduce_any(tf.not_equal(features["wavs"], 0.0), 1)
        transcripts = tf.where_v2(has_audio, _detokenized(decoded, vocabulary), "")
        if mode == et.ModeKeys.PREDICT:
            return et.EstimatorSpec(mode, {"transcript": transcripts})
        losses = tf.add_n(list(terms.values()))
        loss = tf.reduce_mean(losses)
        if mode == et.ModeKeys.EVAL:
            counted = tf.reduce_sum(tf.cast(losses > 0, tf.float32))
            sums = {et.LOSS_OVERRIDE: losses, **terms}
            metrics = {name: _ratio(tf.reduce_sum(x), counted) for name, x in sums.items()}
            metrics |= error_rate_metrics(features["text"], transcripts)
            hooks = [_LogErrorRate(features["text"], transcripts, metrics["wer"][0])]
            return et.EstimatorSpec(
                mode, loss=loss, eval_metric_ops=metrics, evaluation_hooks=hooks
            )
        for name, term in terms.items():
            et.summaries.scalar(name, tf.reduce_mean(term))
        if hp.regularizer_scale:
            loss += l2_penalty(hp.regularizer_scale)
        if "id" in features:
            et.name_batch(features["id"])
        reports = []
        if hp.print_samples_steps:
            pair = _detokenized(labels_of(features, LABEL, model), vocabulary), transcripts
            reports.append(
                et.ReportEvery(hp.print_samples_steps, pair, lambda _, texts: _log_sample(*texts))
            )
        return et.EstimatorSpec(
            mode, loss=loss, train_op=train_op(loss, hp), training_hooks=reports
        )

    return model_fn


def error_rate_metrics(references: tf.Tensor, predictions: tf.Tensor) -> dict[str, Metric]:
    """`wer` and `cer` over all batches."""

    def counts(reference: Sequence[bytes], predicted: Sequence[bytes]) -> Any:
        errors = count_errors(map(bytes.decode, reference), map(bytes.decode, predicted))
        return np.array(errors, np.int64)

    numbers = tf.numpy_function(counts, [references, predictions], tf.int64, stateful=False)
    word_edits, words, character_edits, characters = tf.unstack(tf.reshape(numbers, [4]))
    return {"wer": _ratio(word_edits, words), "cer": _ratio(character_edits, characters)}


def _ratio(part: tf.Tensor, whole: tf.Tensor) -> Metric:
    """The sum of `part` over the sum of `whole`; NaN while that is 0."""
    local = [tf.GraphKeys.LOCAL_VARIABLES]
    sums = tf.Variable(np.zeros(2), trainable=False, collections=local, use_resource=True)
    update = sums.assign_add(tf.cast(tf.stack([part, whole]), tf.float64), read_value=False)
    return tf.where_v2(sums[1] > 0, sums[0] / sums[1], np.float64("nan")), update


def _detokenized(tokens: Tokens, vocabulary: Vocabulary) -> tf.Tensor:
    used = tf.sequence_mask(tokens.lengths, tf.shape(tokens.numbers)[1])
    pieces = tf.gather(
        [*vocabulary.tokens, ""], tf.where_v2(used, tokens.numbers, vocabulary.blank)
    )
    text = tf.strings.reduce_join(pieces, 1, separator=vocabulary.separator)
    if vocabulary.has_word_pieces:
        text = tf.strings.regex_replace(text, " ?##", "")
    return tf.strings.strip(tf.strings.regex_replace(text, " +", " "))


def _log_sample(references: Sequence[bytes], predictions: Sequence[bytes]) -> None:
    reference, prediction = references[0].decode(), predictions[0].decode()
    _log.info("Sample WER: %.4f", count_errors([reference], [prediction]).wer)
    _log.info("Sample target:     %s", reference)
    _log.info("Sample prediction: %s", prediction)


class _LogErrorRate(et.SessionRunHook):
    """Logs the first utterance of each evaluation, and the error rate over all."""

    def __init__(self, references: tf.Tensor, predictions: tf.Tensor, wer: tf.Tensor) -> None:
        self._request = et.SessionRunArgs((references, predictions))
        self._wer = wer
        self._is_first = True

    def before_run(self, run_context: et.SessionRunContext) -> et.SessionRunArgs | None:
        return self._request if self._is_first else None

    def after_run(self, run_context: et.SessionRunContext, run_values: et.SessionRunValues) -> None:
        if self._is_first:
            _log_sample(*run_values.results)
        self._is_first = False

    def end(self, session: tf.Session) -> None:
        _log.info("Eval WER: %.4f", session.run(self._wer))
        self._is_first = True


def learning_rate(hp: et.HParams) -> tf.Tensor:
    """Schedules count updates, of which there is one for every `iter_size` steps."""
    step = tf.train.get_or_create_global_step() // hp.iter_size
    if hp.lr_policy == "polynomial":
        return et.polynomial_decay(hp.learning_rate, hp.decay_steps, hp.decay_power, step=step)
    if hp.lr_policy == "warmup":
        return et.warmup_decay(hp.dmodel, hp.warmup_steps, step=step)
    if hp.lr_policy == "budget":
        return et.budget_decay(hp.learning_rate, hp.warmup_steps, step=step)
    return tf.constant(hp.learning_rate)


def l2_penalty(scale: float) -> tf.Tensor:
    """`scale` times half the sum of squares of the kernels and of the norms' scales."""
    weights = [v for v in tf.trainable_variables() if v.op.name.endswith(("/kernel", "/gamma"))]
    return scale * tf.add_n([tf.nn.l2_loss(tf.cast(weight, tf.float32)) for weight in weights])


def train_op(loss: tf.Tensor, hp: et.HParams) -> tf.Operation:
    rate = learning_rate(hp)
    et.summaries.scalar("learning_rate", rate)
    if hp.summarize_variables:
        for variable in tf.trainable_variables():
            et.summaries.histogram(f"variables/{variable.op.name}", variable)
            norm = tf.norm(tf.cast(variable, tf.float32))
            et.summaries.scalar(f"variable_norm/{variable.op.name}", norm)
    if hp.optimizer == "momentum":
        optimizer = tf.train.MomentumOptimizer(rate, hp.momentum)
    else:
        kind = tf.train.AdamOptimizer if hp.optimizer == "adam" else et.optimizers.Adamax
        optimizer = kind(rate, hp.beta_1, hp.beta_2, hp.epsilon)
    larc = functools.partial(
        et.optimizers.larc, rate=rate, eta=hp.larc_eta, summarize=hp.summarize_variables
    )
    return et.create_train_op(
        loss,
        optimizer,
        clip_global_norm=hp.clip_norm,
        transform=larc if hp.larc_eta else None,
        summarize_gradients=hp.summarize_variables,
        scope="optimizer",
        accumulate_steps=hp.iter_size,
        loss_scaling=hp.loss_scaling and hp.dtype == "mixed",
    )
