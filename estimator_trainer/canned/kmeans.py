"""K-means clustering as an estimator."""

import os
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf

from estimator_trainer import summaries
from estimator_trainer.canned.columns import Features, checked_columns
from estimator_trainer.config.run_config import RunConfig
from estimator_trainer.core.estimator import Estimator
from estimator_trainer.errors import UserError
from estimator_trainer.graph.model import InputFn
from estimator_trainer.graph.spec import EstimatorSpec, ModeKeys, PredictOutput


class KMeans(Estimator):
    """Finds cluster centers. `input_fn` gives a matrix of points, or a dict of features.

    Args:
        num_clusters: How many centers to find, unless `initial_clusters` is an array.
        model_dir: As for `Estimator`.
        initial_clusters: "random", "kmeans_plus_plus", an array of centers, or a function of a
            batch and a count that picks at most that many.
        distance_metric: "squared_euclidean" or "cosine".
        seed: For the choice of the first centers.
        use_mini_batch: Whether each batch moves the centers a little. Otherwise each batch must
            be the whole data.
        mini_batch_steps_per_iteration: How many batches pass before points are assigned to the
            moved centers.
        kmeans_plus_plus_num_retries: How many more candidates k-means++ draws for each center.
        relative_tolerance: Training stops when the loss changes by less than this fraction.
        config: As for `Estimator`.
        feature_columns: The dense columns that make a point. By default, every feature in the
            order of their names.
    """

    SQUARED_EUCLIDEAN_DISTANCE = "squared_euclidean"
    COSINE_DISTANCE = "cosine"
    RANDOM_INIT = "random"
    KMEANS_PLUS_PLUS_INIT = "kmeans_plus_plus"
    SCORE = "score"
    CLUSTER_INDEX = "cluster_index"
    ALL_DISTANCES = "all_distances"
    CLUSTER_CENTERS_VAR_NAME = "clusters"

    def __init__(
        self,
        num_clusters: int,
        model_dir: str | os.PathLike[str] | None = None,
        initial_clusters: Any = RANDOM_INIT,
        distance_metric: str = SQUARED_EUCLIDEAN_DISTANCE,
        seed: int | None = None,
        use_mini_batch: bool = True,
        mini_batch_steps_per_iteration: int = 1,
        kmeans_plus_plus_num_retries: int = 2,
        relative_tolerance: float | None = None,
        config: RunConfig | None = None,
        feature_columns: Iterable[Any] | None = None,
    ) -> None:
        if distance_metric not in (self.SQUARED_EUCLIDEAN_DISTANCE, self.COSINE_DISTANCE):
            raise UserError(
                f"distance_metric is {distance_metric!r}. Choose squared_euclidean or cosine."
            )
        self._pick = _picker(initial_clusters, seed, kmeans_plus_plus_num_retries)
        is_given = not (isinstance(initial_clusters, str) or callable(initial_clusters))
        self._count = len(initial_clusters) if is_given else int(num_clusters)
        self._is_cosine = distance_metric == self.COSINE_DISTANCE
        self._use_mini_batch = use_mini_batch
        self._delay = int(mini_batch_steps_per_iteration) if use_mini_batch else 1
        self._tolerance = relative_tolerance
        self._columns = checked_columns(feature_columns)
        super().__init__(self._spec, model_dir, config)

    def cluster_centers(self) -> np.ndarray:
        """[clusters, width]: the centers in the latest checkpoint."""
        return self.get_variable_value(self.CLUSTER_CENTERS_VAR_NAME)

    def predict_cluster_index(self, input_fn: InputFn) -> Iterator[np.int64]:
        """Yields the number of each point's nearest center."""
        return (row[self.CLUSTER_INDEX] for row in self.predict(input_fn, [self.CLUSTER_INDEX]))

    def transform(self, input_fn: InputFn) -> Iterator[np.ndarray]:
        """Yields each point's distance to every center."""
        return (row[self.ALL_DISTANCES] for row in self.predict(input_fn, [self.ALL_DISTANCES]))

    def score(self, input_fn: InputFn) -> float:
        """The sum of the distances from the first batch's points to their nearest centers."""
        return self.evaluate(input_fn, steps=1)[self.SCORE]

    def _spec(self, features: Any, labels: Any, mode: str, config: RunConfig) -> EstimatorSpec:
        points = self._normalized(self._points(features))
        centers = _centers_variable(self.CLUSTER_CENTERS_VAR_NAME)
        is_ready = tf.Variable(False, False, name="initialized", use_resource=True)
        distances = self._distances(points, centers)
        nearest = tf.argmin(distances, 1)
        loss = tf.reduce_sum(tf.maximum(tf.reduce_min(distances, 1), 0.0))
        predictions = {self.ALL_DISTANCES: distances, self.CLUSTER_INDEX: nearest}
        if mode == ModeKeys.PREDICT:
            signatures = {key: PredictOutput(value) for key, value in predictions.items()}
            default = {tf.saved_model.DEFAULT_SERVING_SIGNATURE_DEF_KEY: PredictOutput(nearest)}
            return EstimatorSpec(mode, predictions, export_outputs={**signatures, **default})
        if mode == ModeKeys.EVAL:
            metrics = {self.SCORE: tf.metrics.mean(loss)}
            return EstimatorSpec(mode, predictions, loss, eval_metric_ops=metrics)
        summaries.scalar("loss/raw", loss)
        moving = _centers_variable("clusters_updated") if self._delay > 1 else centers
        with tf.control_dependencies([loss]):
            sums = tf.unsorted_segment_sum(points, nearest, self._count)
            sizes = tf.unsorted_segment_sum(tf.ones_like(nearest), nearest, self._count)
        with tf.control_dependencies([self._move(centers, moving, sums, sizes)]):
            train_op = tf.assign_add(tf.train.get_global_step(), 1)
        wanted = tf.placeholder(tf.int32, [])
        picked = self._normalized(tf.cast(self._pick(points, wanted), tf.float32))
        hooks: list[tf.train.SessionRunHook] = [
            _PickCenters(picked, wanted, self._count, [centers, moving], is_ready, config.is_chief)
        ]
        if self._tolerance is not None:
            hooks.append(_StopWhenSteady(loss, self._tolerance))
        return EstimatorSpec(mode, predictions, loss, train_op, training_hooks=hooks)

    def _points(self, features: Any) -> tf.Tensor:
        if not isinstance(features, Mapping):
            return tf.cast(features, tf.float32)
        if self._columns:
            return Features(features).dense_input(self._columns)
        return tf.concat([tf.cast(features[key], tf.float32) for key in sorted(features)], 1)

    def _normalized(self, points: tf.Tensor) -> tf.Tensor:
        return tf.nn.l2_normalize(points, 1) if self._is_cosine else points

    def _distances(self, points: tf.Tensor, centers: tf.Variable) -> tf.Tensor:
        products = tf.matmul(points, self._normalized(centers), transpose_b=True)
        if self._is_cosine:
            return 1 - products
        lengths = tf.reduce_sum(tf.square(points), 1, keepdims=True)
        return lengths - 2 * products + tf.reduce_sum(tf.square(centers), 1)

    def _move(
        self, centers: tf.Variable, moving: tf.Variable, sums: tf.Tensor, sizes: tf.Tensor
    ) -> Any:
        """Moves each center towards the mean of its points in this batch."""
        batch_sizes = tf.cast(sizes, tf.float32)[:, None]
        if not self._use_mini_batch:
            return centers.assign(self._normalized(sums / (batch_sizes + 1e-6)))
        start = tf.fill([self._count], tf.constant(int(self._delay == 1), tf.int64))
        counts = tf.Variable(start, False, name="Variable", use_resource=True)
        first = [self._publish(centers, moving, counts, sizes)] if self._delay > 1 else []
        with tf.control_dependencies(first):
            totals = tf.cast(counts.assign_add(sizes), tf.float32)[:, None]
            return moving.assign_add(tf.math.divide_no_nan(sums - batch_sizes * moving, totals))

    def _publish(
        self, centers: tf.Variable, moving: tf.Variable, counts: tf.Variable, after: tf.Tensor
    ) -> tf.Operation:
        """At the start of each iteration, makes the moved centers the ones that points go to."""
        left = tf.Variable(
            self._delay, False, name="update_in_steps", dtype=tf.int64, use_resource=True
        )
        with tf.control_dependencies([after]):
            is_due = left <= 0
            return tf.group(
                centers.assign(tf.where_v2(is_due, self._normalized(moving), centers)),
                counts.assign(tf.where_v2(is_due, tf.zeros_like(counts), counts)),
                left.assign(tf.where_v2(is_due, tf.cast(self._delay, tf.int64), left) - 1),
            )


class _PickCenters(tf.train.SessionRunHook):
    """Before the first step of a new run, the chief takes the centers from the first batches."""

    def __init__(
        self,
        picked: tf.Tensor,
        wanted: tf.Tensor,
        count: int,
        variables: list[tf.Variable],
        is_ready: tf.Variable,
        is_chief: bool,
    ) -> None:
        self._picked, self._wanted, self._count = picked, wanted, count
        self._is_ready, self._is_chief = is_ready, is_chief
        self._chosen = tf.placeholder(tf.float32)
        with tf.control_dependencies([variable.assign(self._chosen) for variable in variables]):
            self._store = is_ready.assign(True)

    def after_create_session(self, session: tf.Session, coord: tf.train.Coordinator) -> None:
        while not (self._is_chief or session.run(self._is_ready)):
            time.sleep(1)
        if session.run(self._is_ready):
            return
        chosen: list[np.ndarray] = []
        while len(chosen) < self._count:
            try:
                chosen.extend(session.run(self._picked, {self._wanted: self._count - len(chosen)}))
            except tf.errors.OutOfRangeError:
                raise UserError(
                    f"The input ended after {len(chosen)} of the {self._count} first centers were "
                    "picked. Give more points, or ask for fewer clusters."
                ) from None
        session.run(self._store, {self._chosen: chosen})


class _StopWhenSteady(tf.train.SessionRunHook):
    def __init__(self, loss: tf.Tensor, tolerance: float) -> None:
        self._loss, self._tolerance = loss, tolerance
        self._last: float | None = None

    def before_run(self, run_context: tf.train.SessionRunContext) -> tf.train.SessionRunArgs:
        return tf.train.SessionRunArgs(self._loss)

    def after_run(self, run_context: tf.train.SessionRunContext, run_values: Any) -> None:
        last, self._last = self._last, run_values.results
        if last is not None and abs(run_values.results - last) < self._tolerance * (1 + abs(last)):
            run_context.request_stop()


def _centers_variable(name: str) -> tf.Variable:
    """Its width is that of the points, which may be known only when the first batch comes."""
    return tf.Variable(
        tf.zeros([0, 0]), False, name=name, shape=tf.TensorShape([None, None]), use_resource=True
    )


def _picker(initial: Any, seed: int | None, retries: int) -> Callable[[tf.Tensor, tf.Tensor], Any]:
    """A function of a batch of points and a count, that gives at most that many centers."""
    if callable(initial):
        return initial
    if not isinstance(initial, str):
        return lambda points, count: np.asarray(initial, np.float32)
    if initial == KMeans.RANDOM_INIT:
        return lambda points, count: tf.random.shuffle(points, seed)[:count]
    if initial == KMeans.KMEANS_PLUS_PLUS_INIT:
        return lambda points, count: tf.raw_ops.KmeansPlusPlusInitialization(
            points=points,
            num_to_sample=tf.cast(count, tf.int64),
            seed=tf.random.uniform([], 0, 2**31, tf.int64) if seed is None else seed,
            num_retries_per_sample=retries,
        )
    raise UserError(
        f"initial_clusters is {initial!r}. Give random, kmeans_plus_plus, an array or a function."
    )
