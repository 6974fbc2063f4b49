"""Stochastic dual coordinate ascent for the linear estimators, on TensorFlow's kernel for it."""

from collections.abc import Sequence
from typing import Any

import tensorflow.compat.v1 as tf

from estimator_trainer import summaries
from estimator_trainer.canned.builder import Part, scope_of
from estimator_trainer.canned.columns import Features, is_categorical
from estimator_trainer.canned.heads.classification import BinaryClassHead
from estimator_trainer.canned.heads.regression import RegressionHead
from estimator_trainer.canned.networks import Wide, summarize_weights
from estimator_trainer.errors import UserError
from estimator_trainer.graph.model import ModelFn
from estimator_trainer.graph.spec import EstimatorSpec

_LOSSES: dict[type, str] = {BinaryClassHead: "logistic_loss", RegressionHead: "squared_loss"}


class LinearSDCA:
    """An `optimizer` for a binary `LinearClassifier` or a `LinearRegressor` of one number.

    It has no learning rate, and keeps four numbers for each example that it has seen.

    Args:
        example_id_column: The feature that holds a different string for each example.
        num_loss_partitions: How many workers train at once.
        num_table_shards: How many tables the examples' numbers are spread over.
        symmetric_l1_regularization: The strength of the L1 penalty.
        symmetric_l2_regularization: The strength of the L2 penalty. Less than 1 counts as 1.
        adaptive: Whether examples with larger errors are drawn more often within a batch.
    """

    def __init__(
        self,
        example_id_column: str,
        num_loss_partitions: int = 1,
        num_table_shards: int | None = None,
        symmetric_l1_regularization: float = 0.0,
        symmetric_l2_regularization: float = 1.0,
        adaptive: bool = False,
    ) -> None:
        if symmetric_l1_regularization < 0 or symmetric_l2_regularization <= 0:
            raise UserError("LinearSDCA needs an L1 strength of 0 or more, and an L2 one above 0.")
        self._id_column = example_id_column
        self._partitions = num_loss_partitions
        self._shards = num_table_shards or 1
        self._l1 = symmetric_l1_regularization
        self._l2 = max(symmetric_l2_regularization, 1.0)
        self._adaptive = adaptive

    def _step(
        self,
        features: Features,
        columns: Sequence[Any],
        weights: Sequence[Any],
        bias: Any,
        batch: Any,
        loss_type: str,
        tag: str,
    ) -> tf.Operation:
        if self._id_column not in features.raw:
            raise UserError(f"input_fn gave no feature {self._id_column!r} for the examples' ids.")
        labels = tf.reshape(batch.labels, [-1])
        dense, sparse = [], []
        for column, table in zip(columns, weights, strict=True):
            if is_categorical(column):
                sparse.append((_Weights(table), *_entries(features, column)))
            else:
                dense.append((_Weights(table), features.dense(column)))
        dense.append((_Weights(bias), tf.ones_like(labels)[:, None]))
        touched = [tf.unique(ids)[0] for _, _, ids, _ in sparse]
        examples = _ExampleState(features.raw[self._id_column], self._shards)
        state, sparse_changes, dense_changes = tf.raw_ops.SdcaOptimizerV2(
            sparse_example_indices=[rows for _, rows, _, _ in sparse],
            sparse_feature_indices=[ids for _, _, ids, _ in sparse],
            sparse_feature_values=[values for _, _, _, values in sparse],
            dense_features=[values for _, values in dense],
            example_weights=tf.reshape(batch.weights * tf.ones_like(batch.labels), [-1]),
            example_labels=labels,
            sparse_indices=touched,
            sparse_weights=[
                table.rows(ids) for (table, *_), ids in zip(sparse, touched, strict=True)
            ],
            dense_weights=[table.rows(table.every_id()) for table, _ in dense],
            example_state_data=examples.read(),
            loss_type=loss_type,
            l1=self._l1,
            l2=self._l2,
            num_loss_partitions=self._partitions,
            num_inner_iterations=1,
            adaptive=self._adaptive,
        )
        tables = [table for table, *_ in (*sparse, *dense)]
        summaries.scalar(f"{tag}approximate_duality_gap", self._duality_gap(tables, examples))
        summaries.scalar(f"{tag}examples_seen", examples.count())
        all_ids = [*touched, *(table.every_id() for table, _ in dense)]
        changes = zip(tables, all_ids, [*sparse_changes, *dense_changes], strict=True)
        updates = [table.add(ids, change, self._l1 / self._l2) for table, ids, change in changes]
        with tf.control_dependencies([*updates, examples.write(state)]):
            return tf.assign_add(tf.train.get_global_step(), 1).op

    def _duality_gap(self, tables: Sequence["_Weights"], examples: "_ExampleState") -> tf.Tensor:
        """How far the loss may still be from its least, by each example's last visit."""
        _, primal_loss, dual_loss, total_weight = tf.unstack(examples.totals(), 4)
        weights = tf.concat([table.values() for table in tables], 0)
        # The primal and the dual objective each have half of the L2 term.
        penalty = tf.reduce_sum(self._l1 * tf.abs(weights) + self._l2 * tf.square(weights))
        return tf.math.divide_no_nan(primal_loss + dual_loss + penalty, total_weight)


def build_model_fn(generation: int, head: Any, part: Part, network: Wide) -> ModelFn:
    """The model function of a linear estimator whose optimizer is a `LinearSDCA`."""
    task = getattr(head, "task", head)
    if type(task) not in _LOSSES or head.logits_dimension != 1 or network.combiner != "sum":
        raise UserError(
            "LinearSDCA trains only a classifier of two classes or a regressor of one number, "
            'with sparse_combiner="sum". Use another optimizer.'
        )

    tag = "linear/" if generation == 1 else ""

    def model_fn(features: Any, labels: Any, mode: str) -> EstimatorSpec:
        inputs = Features(features)
        with scope_of(part) as scope:
            logits, weights, bias = inputs.linear_sum(network.columns, 1, "sum")
            summarize_weights(weights, bias, tag)

        def step(loss: tf.Tensor) -> tf.Operation:
            batch = task._scored(features, logits, labels)
            place = scope.original_name_scope if generation == 1 else ""
            # The reported loss is that of the weights before this step.
            with tf.control_dependencies([loss]):
                batch = batch._replace(labels=tf.identity(batch.labels))
            with tf.name_scope(place):
                loss_type = _LOSSES[type(task)]
                return part.optimizer._step(
                    inputs, network.columns, weights, bias, batch, loss_type, tag
                )

        return head.create_estimator_spec(features, mode, logits, labels, train_op_fn=step)

    return model_fn


class _Weights:
    """A column's weights, perhaps in parts, and their values before the L1 penalty shrinks them."""

    def __init__(self, table: Any) -> None:
        self._size = int(table.shape[0])
        self._parts = list(getattr(table, "_variable_list", [table]))
        self._unshrunk = []
        for part in self._parts:
            with tf.device(part.device):
                name = f"{part.op.name}_unshrunk"
                zeros = tf.zeros(part.shape)
                self._unshrunk.append(tf.Variable(zeros, False, name=name, use_resource=True))

    def every_id(self) -> tf.Tensor:
        return tf.range(self._size, dtype=tf.int64)

    def values(self) -> tf.Tensor:
        return tf.concat([tf.reshape(part, [-1]) for part in self._parts], 0)

    def rows(self, ids: tf.Tensor) -> tf.Tensor:
        return tf.reshape(tf.nn.embedding_lookup(self._unshrunk, ids, "div"), [-1])

    def add(self, ids: tf.Tensor, changes: tf.Tensor, shrinkage: float) -> tf.Operation:
        updates, start = [], 0
        for part, unshrunk in zip(self._parts, self._unshrunk, strict=True):
            stop = start + int(part.shape[0])
            inside = (ids >= start) & (ids < stop)
            rows = tf.boolean_mask(ids, inside) - start
            change = tf.reshape(tf.boolean_mask(changes, inside), [-1, *part.shape[1:]])
            with tf.control_dependencies([tf.scatter_add(unshrunk, rows, change)]):
                values = tf.gather(unshrunk, rows)
            shrunk = tf.sign(values) * tf.maximum(tf.abs(values) - shrinkage, 0.0)
            updates.append(tf.scatter_update(part, rows, shrunk))
            start = stop
        return tf.group(updates)


class _ExampleState:
    """Each example's dual variable, primal loss, dual loss and weight, by its id's fingerprint."""

    def __init__(self, ids: tf.Tensor, shards: int) -> None:
        keys = tf.raw_ops.SdcaFprint(input=tf.reshape(ids, [-1]))
        owners = tf.cast(keys[:, 0] % shards, tf.int32)
        self._places = tf.dynamic_partition(tf.range(tf.size(owners)), owners, shards)
        self._keys = tf.dynamic_partition(keys, owners, shards)
        with tf.name_scope(""):
            self._tables = [
                tf.lookup.experimental.DenseHashTable(
                    tf.int64,
                    tf.float32,
                    default_value=[0.0] * 4,
                    empty_key=[0, 0],
                    deleted_key=[1, 1],
                    name=f"ShardedMutableHashTable-{shard + 1}-of-{shards}",
                )
                for shard in range(shards)
            ]

    def read(self) -> tf.Tensor:
        found = [table.lookup(keys) for table, keys in zip(self._tables, self._keys, strict=True)]
        return tf.dynamic_stitch(self._places, found)

    def count(self) -> tf.Tensor:
        return tf.add_n([table.size() for table in self._tables])

    def totals(self) -> tf.Tensor:
        return tf.add_n([tf.reduce_sum(table.export()[1], 0) for table in self._tables])

    def write(self, state: tf.Tensor) -> tf.Operation:
        shards = zip(self._tables, self._keys, self._places, strict=True)
        return tf.group(
            [table.insert(keys, tf.gather(state, rows)) for table, keys, rows in shards]
        )


def _entries(features: Features, column: Any) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """The row, id and summed weight of each id that an example has, in order."""
    ids, strengths = features.categories(column)
    values = tf.ones_like(ids.values, tf.float32) if strengths is None else strengths.values
    is_known = ids.values >= 0
    codes = ids.indices[:, 0] * column.num_buckets + tf.cast(ids.values, tf.int64)
    distinct, which = tf.unique(tf.boolean_mask(codes, is_known))
    sums = tf.unsorted_segment_sum(tf.boolean_mask(values, is_known), which, tf.size(distinct))
    order = tf.argsort(distinct)
    distinct = tf.gather(distinct, order)
    return distinct // column.num_buckets, distinct % column.num_buckets, tf.gather(sums, order)
