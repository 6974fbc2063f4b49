"""The network in TensorFlow, with its losses and metrics. `onnx_form.py` has it again."""

from __future__ import annotations

import functools
from collections.abc import Mapping

import numpy as np
import tensorflow.compat.v1 as tf

import estimator_trainer as et
from transcription.notation.model.classes import CHORD_HEADS, LOG_PERIODS, METRES, NOTE_HEADS

Tensors = Mapping[str, tf.Tensor]

_WARM_UP_STEPS = 60
_PULSE_WEIGHT = 0.2
_LOSS_WEIGHTS = {
    **{"phase": 1.0, "gap": 1.0, "beat": 1.0, "metre": 0.7, "period": 0.5, "unit": 0.1, "key": 0.4},
    **{"value": 0.4, "span": 0.3, "staff": 1.5, "spelling": 1.5, "grace": 0.7},
}


def network(inputs: Tensors, hparams: et.HParams, *, training: bool) -> dict[str, tf.Tensor]:
    """The logits of each head: [examples, chords, classes] or [notes, classes].

    A small LSTM reads the notes. Its outputs at a chord's lowest and highest note join the chord's
    features, and residual LSTMs read the chords. A note's heads see both levels.

    Apart from those, `pulse` is [examples, metres, periods]: one small network scores every period
    from its row of the tempogram. It can't learn pieces by heart, and so is a second opinion.
    """
    dense, small = et.layers.dense, hparams.note_units
    dropout = functools.partial(et.layers.dropout, keep_prob=1 - hparams.dropout, training=training)
    notes = tf.nn.relu(dense(inputs["notes"], small, scope="notes/input"))
    read = _swapped(_bidirectional_lstm(_swapped(notes), small, "notes/lstm"))
    notes, read = tf.reshape(notes, [-1, small]), tf.reshape(read, [-1, 2 * small])

    edges = [dropout(tf.gather(read, inputs[name])) for name in ("lowest", "highest")]
    x = _swapped(tf.concat([inputs["chords"], *edges], 2))
    x = tf.nn.relu(dense(x, hparams.width, scope="chords/input"))
    for layer in range(hparams.layers):
        with tf.variable_scope(f"chords/layer{layer}"):
            states = _bidirectional_lstm(_normalised(x), hparams.units, "lstm")
            x += dense(dropout(states), hparams.width, scope="output")
    x = _swapped(_normalised(x))

    context = tf.reshape(
        dense(x, hparams.head_units, scope="notes/context"), [-1, hparams.head_units]
    )
    notes = dense(tf.concat([notes, read], 1), hparams.head_units, scope="notes/hidden")
    notes = tf.nn.relu(notes + tf.gather(context, inputs["of_note"]))
    x = tf.nn.relu(dense(x, hparams.width, scope="chords/hidden"))
    logits = _heads(x, CHORD_HEADS, "chords/heads") | _heads(notes, NOTE_HEADS, "notes/heads")

    pulse = tf.nn.relu(dense(inputs["tempograms"], hparams.head_units, scope="pulse/input"))
    pulse = tf.nn.relu(dense(pulse, hparams.head_units, scope="pulse/hidden"))
    pulse = dense(pulse, len(METRES), scope="pulse/output")
    pulse = tf.reduce_max(tf.reshape(pulse, [-1, len(LOG_PERIODS), 2, len(METRES)]), 2)
    return logits | {"pulse": tf.transpose(pulse, [0, 2, 1])}


def model_fn(features: Tensors, labels: Tensors, mode: str, params: et.HParams) -> et.EstimatorSpec:
    logits = network(features, params, training=mode == et.ModeKeys.TRAIN)
    # Only the row of the true metre is taught, so each row is the period given that metre.
    rows = tf.reshape(logits["period"], [-1, len(METRES), len(LOG_PERIODS)])
    periods = tf.reshape(labels["period"], [-1])
    logits["period"] = tf.gather(rows, tf.maximum(periods, 0) // len(LOG_PERIODS), batch_dims=1)
    labels = {**labels, "period": tf.where(periods < 0, periods, periods % len(LOG_PERIODS))}

    losses, metrics = {}, {}
    for name, weight in _LOSS_WEIGHTS.items():
        scores = tf.reshape(logits[name], [-1, logits[name].shape[-1]])
        targets = tf.reshape(labels[name], [-1])
        shares = tf.one_hot(targets, scores.shape[-1])
        losses[name] = weight * _cross_entropy(
            shares @ _blur() if name == "period" else shares, scores
        )
        if mode == et.ModeKeys.EVAL:
            misses = tf.abs(tf.argmax(scores, 1, output_type=tf.int32) - targets)
            is_right = tf.cast(misses <= int(name == "period"), tf.float32)
            metrics[f"accuracy/{name}"] = tf.metrics.mean(is_right, tf.reduce_sum(shares, 1))
    # A passage's target is the share of its chords in each metre and period.
    shares = tf.reduce_mean(tf.one_hot(labels["pulse"], CHORD_HEADS["period"]), 1)
    shares = et.layers.matmul_last_axis(tf.reshape(shares, tf.shape(logits["pulse"])), _blur())
    flat = (tf.reshape(x, [-1, CHORD_HEADS["period"]]) for x in (shares, logits["pulse"]))
    losses["pulse"] = _PULSE_WEIGHT * _cross_entropy(*flat)
    for name, value in losses.items():
        et.summaries.scalar(f"losses/{name}", value)
    loss = tf.add_n(list(losses.values()))
    if mode == et.ModeKeys.EVAL:
        return et.EstimatorSpec(mode, loss=loss, eval_metric_ops=metrics)
    rate = et.budget_decay(params.learning_rate, _WARM_UP_STEPS)
    et.summaries.scalar("learning_rate", rate)
    optimizer = et.optimizers.Muon(rate, params.weight_decay)
    train_op = et.create_train_op(loss, optimizer, clip_global_norm=params.clip_norm)
    return et.EstimatorSpec(mode, loss=loss, train_op=train_op)


def session_config() -> tf.ConfigProto:
    """The ops are too small to gain from being split, but independent ones run at once."""
    config = et.default_session_config()
    config.intra_op_parallelism_threads = 1
    config.inter_op_parallelism_threads = min(et.cpu.usable_cores(), 4)
    return config


def _bidirectional_lstm(inputs: tf.Tensor, units: int, scope: str) -> tf.Tensor:
    """[time, batch, depth] to [time, batch, 2 * units], the forward outputs first.

    The variables have ONNX's layout, with the gates in the order input, output, forget, candidate.
    """

    def gates(name: str, *rows: int, initializer: object = None) -> tf.Tensor:
        variable = tf.get_variable(name, [*rows, 4 * units], initializer=initializer)
        enter, leave, forget, candidate = tf.split(variable, 4, -1)
        return tf.concat([enter, candidate, forget, leave], -1)

    remembers = tf.constant_initializer(np.repeat([0, 0, 1, 0], units))
    projected, kernels = [], []
    for way, sequence in ("forward", inputs), ("backward", tf.reverse(inputs, [0])):
        with tf.variable_scope(f"{scope}/{way}"):
            kernel = gates("input/kernel", inputs.shape[-1])
            bias = gates("input/bias", initializer=remembers)
            projected.append(et.layers.matmul_last_axis(sequence, kernel, bias))
            kernels.append(gates("recurrent/kernel", units))
    outputs = et.layers.lstm_recurrence(tf.stack(projected, 1), tf.stack(kernels))
    forward, backward = tf.unstack(outputs, axis=1)
    return tf.concat([forward, tf.reverse(backward, [0])], 2)


def _cross_entropy(shares: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
    """The mean over the rows that are taught. The others' `shares` are all 0."""
    return tf.reduce_sum(shares * tf.nn.log_softmax(logits)) / (-1 - tf.reduce_sum(shares))


def _swapped(x: tf.Tensor) -> tf.Tensor:
    return tf.transpose(x, [1, 0, 2])


def _normalised(x: tf.Tensor) -> tf.Tensor:
    return x * tf.rsqrt(tf.reduce_mean(tf.square(x), -1, keepdims=True) + 1e-6)


def _heads(x: tf.Tensor, sizes: Mapping[str, int], scope: str) -> dict[str, tf.Tensor]:
    logits = et.layers.dense(x, sum(sizes.values()), scope=scope)
    return dict(zip(sizes, tf.split(logits, list(sizes.values()), -1), strict=True))


def _blur() -> tf.Tensor:
    """Each period's target, which gives the neighbouring periods a share."""
    index = np.arange(len(LOG_PERIODS))
    shares = np.exp(-((index[:, None] - index) ** 2))
    return tf.constant(shares / shares.sum(axis=1, keepdims=True), tf.float32)
