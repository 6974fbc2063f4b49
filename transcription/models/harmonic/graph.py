"""`harmonic` in TensorFlow: its outputs, losses, schedule and use of the cores.

Fine-tuning must keep what its data leaves unlabelled, such as velocity and pedal. To leave those
out of the loss is not enough, because the layers below them change. So the frozen starting model
supplies the missing targets.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import tensorflow.compat.v1 as tf

import estimator_trainer as et
from estimator_trainer.cpu import usable_cores
from transcription.models.graph import FamilyGraph, Tensors, quick_to_start
from transcription.models.harmonic import checkpoints, waveform
from transcription.models.harmonic.family import Harmonic
from transcription.models.harmonic.layout import PEDAL_HEADS, part_heads
from transcription.models.harmonic.network import EARLY, network
from transcription.models.harmonic.waveform import cents_of
from transcription.notes import NUM_KEYS

_WARM_UP_STEPS = 50
_LOSS_WEIGHTS = {
    **{"onset": 1.0, "frame": 0.2, "offset": 0.15, "velocity": 12.0},
    **{"key": 0.15, "release": 0.1, "pedal": 0.6, "lift": 0.6},
}
_EARLY_WEIGHT = 0.3

# The scope of the frozen model's variables, and the prefix of its outputs.
FROZEN = "first"


class HarmonicGraph(FamilyGraph[Harmonic]):
    def network(self, spec: tf.Tensor, lengths: tf.Tensor, training: bool) -> Tensors:
        if not training:  # Training examples bring their own margins.
            spec = tf.pad(spec, [[0, 0], [waveform.MARGIN_ROWS] * 2, [0, 0]])
        et.migrate_on_restore(checkpoints.migrate_variables)
        with tf.variable_scope("harmonic", use_resource=True):
            logits = network(spec, self.hparams, training)
        if training and self.hparams.keep_unlabelled:
            logits |= _frozen_outputs(spec, self.hparams)
        outputs = {}
        for name, value in logits.items():
            if name.endswith("velocity"):
                outputs[f"{name}_values"] = value
            else:
                outputs |= {f"{name}_logits": value, f"{name}_probs": tf.sigmoid(value)}
        return outputs

    def losses(self, outputs: Tensors, labels: Tensors, lengths: tf.Tensor) -> Tensors:
        """Sums over the keys and means over the frames, of which none is padding."""
        if f"{FROZEN}_onset_logits" in outputs:
            labels = _completed_labels(labels, outputs, len(self.family.parts))
        losses = self._head_losses(outputs, labels, "")
        if f"{EARLY}_onset_logits" in outputs:
            early = self._head_losses(outputs, labels, f"{EARLY}_")
            losses[EARLY] = _EARLY_WEIGHT * tf.add_n(list(early.values()))
        return losses

    def _head_losses(self, outputs: Tensors, labels: Tensors, prefix: str) -> Tensors:
        losses, note_weights = {}, NUM_KEYS * labels["note_weights"]
        for name in [*_LOSS_WEIGHTS, *part_heads(len(self.family.parts))]:
            if name == "velocity":
                errors = outputs[f"{prefix}velocity_values"] - labels["velocities"]
                cells = tf.square(errors) * labels["onsets"] * labels["velocity_weights"]
            else:
                logits = outputs[f"{prefix}{name}_logits"]
                targets = labels[name if name == "pedal" else f"{name}s"]
                cells = tf.nn.softplus(logits) - logits * targets
            cells *= labels["pedal_weights"] if name in PEDAL_HEADS else note_weights
            if name not in _LOSS_WEIGHTS:
                cells *= labels["part_weights"]
            losses[name] = _LOSS_WEIGHTS[name.rpartition("_")[2]] * tf.reduce_mean(cells)
        return losses

    def training_step(
        self, loss_fn: Callable[[Any], tf.Tensor], batch: Any
    ) -> tuple[tf.Tensor, tf.Operation]:
        loss, gradients = et.gradients_in_threads(loss_fn, batch, self._towers())
        rate = et.budget_decay(self.hparams.learning_rate, _WARM_UP_STEPS)
        et.summaries.scalar("learning_rate", rate)
        store_layout(self.hparams)
        # In a short run, Muon reaches a clearly higher F1 than Adam.
        optimizer = et.optimizers.Muon(rate, self.hparams.weight_decay)
        limit = self.hparams.clip_norm
        return loss, et.create_train_op(
            loss, optimizer, gradients=gradients, clip_global_norm=limit
        )

    def spectrogram_graph(self, samples: tf.Tensor) -> tf.Tensor:
        """`waveform.levelled_rows` in the graph, which looks for neither clicks nor the tuning."""
        padding = waveform.HOP_SAMPLES - tf.size(samples) % waveform.HOP_SAMPLES
        rows = tf.reshape(tf.pad(samples, [[0, padding]]), [-1, waveform.HOP_SAMPLES])
        powers = tf.reduce_mean(tf.square(rows), 1)
        level = tf.reduce_sum(powers) / tf.maximum(tf.reduce_sum(tf.sqrt(powers)), 1e-30)
        rows *= waveform.LEVEL / tf.maximum(level, waveform.QUIETEST)
        cents = cents_of(self.hparams.tuning_hz or 440)
        return tf.concat([rows, tf.fill([tf.shape(rows)[0], 1], cents)], 1)

    def images(self, outputs: Tensors, labels: Tensors) -> dict[str, tuple[tf.Tensor, tf.Tensor]]:
        return {
            "OnsetPianorolls": (labels["onsets"], outputs["onset_probs"]),
            "ActivationPianorolls": (labels["frames"], outputs["frame_probs"]),
            "OffsetPianorolls": (labels["offsets"], outputs["offset_probs"]),
        }

    def recognise(self, checkpoint: str, preferred: bool) -> dict[str, Any] | None:
        return checkpoints.recognise(self.family, checkpoint, preferred)

    def session_config(self, training: bool) -> tf.ConfigProto:
        # The ops are too small to gain from being split among threads: a tower a core is faster.
        threads = self._towers() if training else 1
        return quick_to_start(
            tf.ConfigProto(intra_op_parallelism_threads=1, inter_op_parallelism_threads=threads)
        )

    def _towers(self) -> int:
        if tf.config.get_visible_devices("GPU"):
            return self.hparams.towers or 1
        return self.hparams.towers or min(usable_cores(), self.hparams.batch_size)


def store_layout(hparams: et.HParams) -> None:
    """Stores what leaves no trace in the weights, since a checkpoint may lose its run.json."""
    values = {checkpoints.STORED_DILATIONS: hparams.dilations}
    if hparams.causal:
        values[checkpoints.STORED_CAUSAL] = [1]
    with tf.variable_scope(tf.get_variable_scope(), reuse=tf.AUTO_REUSE):
        for name, value in values.items():
            collections = [tf.GraphKeys.GLOBAL_VARIABLES, et.OPTIONAL_VARIABLES]
            tf.get_variable(
                name, initializer=value, dtype=tf.int32, trainable=False, collections=collections
            )


def _frozen_outputs(rows: tf.Tensor, hparams: et.HParams) -> Tensors:
    """The outputs of `network` before this run trained it. Its variables must exist already."""
    with tf.variable_scope("harmonic", reuse=tf.AUTO_REUSE, custom_getter=_starting_value):
        logits = network(rows, hparams, training=True)
    return {f"{FROZEN}_{name}": tf.stop_gradient(value) for name, value in logits.items()}


def _completed_labels(labels: Tensors, outputs: Tensors, num_parts: int) -> Tensors:
    """`labels`, with the frozen model's outputs where their weights are 0."""
    lacks_velocity, lacks_pedal = 1 - labels["velocity_weights"], 1 - labels["pedal_weights"]
    # Labels without a pedal don't know that a note rings on under it.
    rings_on = lacks_pedal * outputs[f"{FROZEN}_pedal_probs"]
    completed = dict(labels)
    for label, output, share in (
        ("velocities", "velocity_values", lacks_velocity),
        ("pedal", "pedal_probs", lacks_pedal),
        ("lifts", "lift_probs", lacks_pedal),
        ("frames", "frame_probs", rings_on),
        ("offsets", "offset_probs", rings_on),
        *((f"{x}s", f"{x}_probs", 1 - labels["part_weights"]) for x in part_heads(num_parts)),
    ):
        completed[label] += share * (outputs[f"{FROZEN}_{output}"] - labels[label])
    # Where the notes themselves are in doubt, the starting model is no judge either.
    filled = labels.keys() & {"velocity_weights", "pedal_weights", "part_weights"}
    return completed | {name: tf.ones_like(labels[name]) for name in filled}


def _starting_value(getter: Callable[..., Any], name: str, **settings: Any) -> tf.Tensor:
    """A variable's value at the first step, which is taken after any warm start."""
    variable = getter(name, **settings)
    blank = {
        "initializer": tf.zeros_initializer(),
        "trainable": False,
        "use_resource": True,
        "collections": [tf.GraphKeys.GLOBAL_VARIABLES, et.OPTIONAL_VARIABLES],
    }
    copy = getter(f"{FROZEN}/{name}", **(settings | blank))
    with tf.init_scope():  # Outside the towers' loop, in which they would take turns to assign.
        is_blank = tf.cast(tf.reduce_all(tf.equal(copy, 0)), tf.float32)
        return tf.identity(copy.assign(copy + is_blank * variable))
