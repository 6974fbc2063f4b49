"""Towers: copies of a model on several devices, over shared variables, in one process."""

import dataclasses
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import tensorflow.compat.v1 as tf

from estimator_trainer.config.run_config import RunConfig
from estimator_trainer.graph.model import ModelFn, call_model_fn, check_model_fn
from estimator_trainer.graph.spec import EstimatorSpec, ModeKeys
from estimator_trainer.summaries import tag_of

Gradients = list[tuple[Any, tf.Variable]]

_TOWERS = ("estimator_trainer", "towers")
_LAST_TOWER_ONLY = (tf.GraphKeys.SUMMARIES, tf.GraphKeys.UPDATE_OPS, tf.GraphKeys.LOSSES)


class OptimizerWrapper(tf.train.Optimizer):
    """Leaves the gradients, the update and the slots to `opt`."""

    def __init__(self, opt: tf.train.Optimizer, name: str) -> None:
        super().__init__(use_locking=False, name=name)
        self._opt = opt

    def compute_gradients(self, *args: Any, **kwargs: Any) -> Any:
        return self._opt.compute_gradients(*args, **kwargs)

    def apply_gradients(
        self, grads_and_vars: Iterable[Any], global_step: Any = None, name: str | None = None
    ) -> tf.Operation:
        return self._opt.apply_gradients(grads_and_vars, global_step, name)

    def get_slot(self, var: tf.Variable, name: str) -> tf.Variable | None:
        return self._opt.get_slot(var, name)

    def get_slot_names(self) -> list[str]:
        return self._opt.get_slot_names()

    def variables(self) -> list[tf.Variable]:
        return self._opt.variables()


@dataclasses.dataclass
class _Towers:
    """The towers being built. A model may make several updates, each with its own gradients."""

    shares: list[tf.Tensor]
    updates: list[list[Gradients]] = dataclasses.field(default_factory=list)  # By tower.


def replicate_model_fn(model_fn: ModelFn, devices: Sequence[str] | None = None) -> ModelFn:
    """A `model_fn` that trains on a part of each batch on each device, and updates once.

    `model_fn` must make its variables with `get_variable`, have a loss that is a mean over the
    batch, and train with `create_train_op` or a `TowerOptimizer`. Summaries and update ops come
    from the last tower. Evaluation and prediction run whole batches on the first device.

    Args:
        devices: The default is every GPU, or else the CPU. A device may be named twice.
    """
    check_model_fn(model_fn, None)

    def replicated(
        features: Any, labels: Any, mode: str, params: Any, config: RunConfig
    ) -> EstimatorSpec:
        chosen = devices or _local_devices()
        if mode != ModeKeys.TRAIN or len(chosen) == 1:
            with tf.device(chosen[0]):
                return call_model_fn(model_fn, features, labels, mode, params, config)
        parts = [_part((features, labels), tower, len(chosen)) for tower in range(len(chosen))]
        batches, shares = map(list, zip(*parts, strict=True))
        towers = _Towers(shares)
        tf.add_to_collection(_TOWERS, towers)
        sizes = {key: len(tf.get_collection(key)) for key in _LAST_TOWER_ONLY}
        specs: list[EstimatorSpec] = []
        for device, (part, answers) in zip(chosen, batches, strict=True):
            for key, size in sizes.items():
                del tf.get_collection_ref(key)[size:]
            towers.updates.append([])
            is_last = len(specs) == len(chosen) - 1
            with (
                tf.variable_scope(tf.get_variable_scope(), reuse=tf.AUTO_REUSE),
                tf.name_scope(None if is_last else f"tower_{len(specs)}"),
                tf.device(device),
            ):
                trainable = len(tf.trainable_variables())
                specs.append(call_model_fn(model_fn, part, answers, mode, params, config))
            _check_tower(towers, made_weights=len(tf.trainable_variables()) > trainable)
        tf.get_default_graph().clear_collection(_TOWERS)
        # The trainer then summarises the loss of the whole batch.
        kept = tf.get_collection_ref(tf.GraphKeys.SUMMARIES)
        kept[:] = [summary for summary in kept if tag_of(summary) != "loss"]
        return specs[-1]._replace(loss=_weighted_sum([spec.loss for spec in specs], shares))

    return replicated


def gradients_in_threads(
    loss_fn: Callable[[Any], tf.Tensor], batch: Any, towers: int
) -> tuple[tf.Tensor, Gradients]:
    """The mean of `loss_fn` over `batch`, and its gradients, from `towers` parts side by side.

    The towers are the iterations of one parallel loop, on one device. So the model is built once
    and starts as quickly on any number of cores. It must be float32 and have no `UPDATE_OPS`.
    Summaries come from the last tower.
    """
    if towers == 1:
        loss = loss_fn(batch)
        return loss, _gradients(loss)
    variables: list[tf.Variable] = []
    summaries = tf.get_collection_ref(tf.GraphKeys.SUMMARIES)
    earlier = len(summaries)

    def add_tower(index: tf.Tensor, total: tf.Tensor, sums: tf.Tensor, _: tf.Tensor) -> Any:
        part, share = _part(batch, index, towers)
        loss = share * loss_fn(part)
        gradients, variables[:] = zip(*_gradients(loss), strict=True)
        # A loop's outputs are declared before its body is built, so the gradients leave it joined.
        joined = tf.concat([tf.reshape(gradient, [-1]) for gradient in gradients], 0)
        merged = tf.raw_ops.MergeSummary(inputs=["", *summaries[earlier:]])
        return index + 1, total + loss, sums + joined, merged

    _, loss, sums, merged = tf.while_loop(
        lambda index, *_: index < towers,
        add_tower,
        (0, 0.0, tf.zeros([1]), ""),
        shape_invariants=tuple(map(tf.TensorShape, ([], [], [None], []))),
        parallel_iterations=towers,
        back_prop=False,
    )
    summaries[earlier:] = [merged]
    parts = tf.split(sums, [variable.shape.num_elements() for variable in variables])
    return loss, [(tf.reshape(g, v.shape), v) for g, v in zip(parts, variables, strict=True)]


def _gradients(loss: tf.Tensor) -> Gradients:
    variables = tf.trainable_variables()
    pairs = zip(tf.gradients(loss, variables), variables, strict=True)
    return [(gradient, variable) for gradient, variable in pairs if gradient is not None]


class TowerOptimizer(OptimizerWrapper):
    """Lets a replicated `model_fn` train with `optimizer.minimize`."""

    def __init__(self, optimizer: tf.train.Optimizer) -> None:
        super().__init__(optimizer, "TowerOptimizer")

    def apply_gradients(
        self,
        grads_and_vars: Iterable[tuple[Any, tf.Variable]],
        global_step: tf.Variable | None = None,
        name: str | None = None,
    ) -> tf.Operation:
        pairs = average_over_towers([(g, v) for g, v in grads_and_vars if g is not None])
        if pairs is None:
            return tf.no_op()
        return super().apply_gradients(pairs, global_step, name)


def average_over_towers(pairs: Gradients) -> Gradients | None:
    """The mean gradients in the last tower, None in the others, and `pairs` without towers."""
    towers: _Towers | None = next(iter(tf.get_collection(_TOWERS)), None)
    if towers is None:
        return pairs
    towers.updates[-1].append(pairs)
    if len(towers.updates) < len(towers.shares):
        return None
    turn = len(towers.updates[-1]) - 1
    if turn >= len(towers.updates[0]):
        raise ValueError("Use create_train_op or a TowerOptimizer, not one inside the other.")
    by_tower = [{v.name: g for g, v in updates[turn]} for updates in towers.updates]
    return [
        (
            _weighted_sum([gradients[variable.name] for gradients in by_tower], towers.shares),
            variable,
        )
        for _, variable in pairs
    ]


def _check_tower(towers: _Towers, *, made_weights: bool) -> None:
    if not towers.updates[-1]:
        raise ValueError(
            "A replicated model_fn must train with create_train_op or a TowerOptimizer."
        )
    if made_weights and len(towers.updates) > 1:
        raise ValueError(
            "A tower made weights of its own. Make them with tf.compat.v1.get_variable."
        )


def _part(batch: Any, tower: int | tf.Tensor, count: int) -> tuple[Any, tf.Tensor]:
    """A tower's part of the batch, and its fraction of the examples."""
    leaves = tf.nest.flatten(batch)
    batched = [isinstance(leaf, tf.Tensor) and leaf.shape.rank != 0 for leaf in leaves]
    if not any(batched) or any(isinstance(x, tf.SparseTensor | tf.RaggedTensor) for x in leaves):
        raise ValueError("Towers need features that are dense tensors with a batch dimension.")
    first = leaves[batched.index(True)]
    size = tf.compat.dimension_value(first.shape[0]) or tf.shape(first)[0]
    start, stop = size * tower // count, size * (tower + 1) // count
    larger, smaller = (max, min) if isinstance(start, int) else (tf.maximum, tf.minimum)
    # A mean over no examples is NaN, so an idle tower gets one example with weight 0.
    span = slice(start, smaller(larger(stop, start + 1), size))
    cut = [leaf[span] if cuts else leaf for leaf, cuts in zip(leaves, batched, strict=True)]
    share = tf.cast(stop - start, tf.float32) / tf.cast(size, tf.float32)
    return tf.nest.pack_sequence_as(batch, cut), share


def _weighted_sum(values: list[Any], shares: list[tf.Tensor]) -> Any:
    pairs = [(v, tf.cast(share, v.dtype)) for v, share in zip(values, shares, strict=True)]
    if all(isinstance(value, tf.IndexedSlices) for value in values):
        return tf.IndexedSlices(
            tf.concat([value.values * share for value, share in pairs], 0),
            tf.concat([value.indices for value in values], 0),
            values[0].dense_shape,
        )
    return tf.add_n([tf.convert_to_tensor(value) * share for value, share in pairs])


def _local_devices() -> list[str]:
    gpus = tf.config.experimental.get_visible_devices("GPU")
    return [f"/gpu:{index}" for index in range(len(gpus))] or ["/cpu:0"]
