"""Losses of sequences that are lists of steps."""

from collections.abc import Callable, Sequence

import tensorflow.compat.v1 as tf

from estimator_trainer.errors import UserError

from .decoders import Decoded, Steps


def sequence_loss_by_example(
    logits: Steps,
    targets: Steps,
    weights: Steps,
    average_across_timesteps: bool = True,
    softmax_loss_function: Callable[..., tf.Tensor] | None = None,
    name: str | None = None,
) -> tf.Tensor:
    """Each sequence's weighted cross-entropy, over the sum of its weights if averaged."""
    if not len(logits) == len(targets) == len(weights):
        raise UserError(
            f"There are {len(logits)} steps of logits, {len(targets)} of targets and "
            f"{len(weights)} of weights, but they must agree."
        )
    loss_function = softmax_loss_function or _cross_entropy
    with tf.name_scope(name, "sequence_loss_by_example"):
        steps = zip(logits, targets, weights, strict=True)
        total = tf.add_n(
            [loss_function(labels=ids, logits=scores) * weight for scores, ids, weight in steps]
        )
        return total / (tf.add_n(list(weights)) + 1e-12) if average_across_timesteps else total


def _cross_entropy(labels: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
    labels = tf.reshape(labels, [-1])
    return tf.nn.sparse_softmax_cross_entropy_with_logits(labels=labels, logits=logits)


def sequence_loss(
    logits: Steps,
    targets: Steps,
    weights: Steps,
    average_across_timesteps: bool = True,
    average_across_batch: bool = True,
    softmax_loss_function: Callable[..., tf.Tensor] | None = None,
    name: str | None = None,
) -> tf.Tensor:
    """The mean or the sum of `sequence_loss_by_example` over the batch."""
    with tf.name_scope(name, "sequence_loss"):
        total = tf.reduce_sum(
            sequence_loss_by_example(
                logits, targets, weights, average_across_timesteps, softmax_loss_function
            )
        )
        if not average_across_batch:
            return total
        return total / tf.cast(tf.shape(targets[0])[0], total.dtype)


def model_with_buckets(
    encoder_inputs: Steps,
    decoder_inputs: Steps,
    targets: Steps,
    weights: Steps,
    buckets: Sequence[tuple[int, int]],
    seq2seq: Callable[[Steps, Steps], Decoded],
    softmax_loss_function: Callable[..., tf.Tensor] | None = None,
    per_example_loss: bool = False,
    name: str | None = None,
) -> tuple[list[list[tf.Tensor]], list[tf.Tensor]]:
    """The outputs and the loss of one model, unrolled to each bucket's two lengths."""
    longest_source, longest_target = buckets[-1]
    if len(encoder_inputs) < longest_source or min(len(targets), len(weights)) < longest_target:
        raise UserError(f"The inputs have too few steps for the last bucket, {buckets[-1]}.")
    loss = sequence_loss_by_example if per_example_loss else sequence_loss
    all_outputs, losses = [], []
    with tf.name_scope(name, "model_with_buckets"):
        for index, (source_steps, steps) in enumerate(buckets):
            with tf.variable_scope(tf.get_variable_scope(), reuse=True if index else None):
                outputs, _ = seq2seq(encoder_inputs[:source_steps], decoder_inputs[:steps])
                all_outputs.append(outputs)
                arguments = outputs, targets[:steps], weights[:steps]
                losses.append(loss(*arguments, softmax_loss_function=softmax_loss_function))
    return all_outputs, losses
