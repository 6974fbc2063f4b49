"""Fine-tuning that keeps what its labels don't teach.

Leaving touch and pedal out of the loss is not enough, because the layers below them move. So a
copy of the network stays as it was at the start, and its answers stand in for the missing labels.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import tensorflow.compat.v1 as tf

import estimator_trainer as et
from transcription.models.graph import Tensors
from transcription.models.harmonic.layout import part_heads
from transcription.models.harmonic.network import network

__all__ = ["FIRST", "completed_labels", "first_answers"]

# The scope of the copy's variables, and the prefix of its outputs.
FIRST = "first"


def first_answers(rows: tf.Tensor, hparams: et.HParams) -> Tensors:
    """What `network` answered before this run trained it. Its variables must exist already."""
    with tf.variable_scope("harmonic", reuse=tf.AUTO_REUSE, custom_getter=_first_value):
        logits = network(rows, hparams, training=True)
    return {f"{FIRST}_{name}": tf.stop_gradient(value) for name, value in logits.items()}


def completed_labels(labels: Tensors, outputs: Tensors, num_parts: int) -> Tensors:
    """`labels`, with the first answers where their weights say that they can't tell."""
    lacks_velocity, lacks_pedal = 1 - labels["velocity_weights"], 1 - labels["pedal_weights"]
    # Labels without a pedal don't know that a note rings on under it.
    rings_on = lacks_pedal * outputs[f"{FIRST}_pedal_probs"]
    completed = dict(labels)
    for label, output, share in (
        ("velocities", "velocity_values", lacks_velocity),
        ("pedal", "pedal_probs", lacks_pedal),
        ("lifts", "lift_probs", lacks_pedal),
        ("frames", "frame_probs", rings_on),
        ("offsets", "offset_probs", rings_on),
        *((f"{x}s", f"{x}_probs", 1 - labels["part_weights"]) for x in part_heads(num_parts)),
    ):
        completed[label] += share * (outputs[f"{FIRST}_{output}"] - labels[label])
    return completed | {k: tf.ones_like(x) for k, x in labels.items() if k.endswith("_weights")}


def _first_value(getter: Callable[..., Any], name: str, **settings: Any) -> tf.Tensor:
    """A variable's value at the first step, which is taken after any warm start."""
    variable = getter(name, **settings)
    blank = {
        "initializer": tf.zeros_initializer(),
        "trainable": False,
        "use_resource": True,
        "collections": [tf.GraphKeys.GLOBAL_VARIABLES, et.OPTIONAL_VARIABLES],
    }
    copy = getter(f"{FIRST}/{name}", **(settings | blank))
    is_blank = tf.cast(tf.reduce_all(tf.equal(copy, 0)), tf.float32)
    return tf.identity(copy.assign(copy + is_blank * variable))
