"""Batches from queues: bucketed by a key, or resampled."""

from collections.abc import Callable, Sequence
from typing import Any

import tensorflow.compat.v1 as tf

__all__ = ["bucket", "bucket_by_sequence_length", "rejection_sample", "resample_at_rate"]


def bucket(
    tensors: Any,
    which_bucket: Any,
    batch_size: Any,
    num_buckets: int,
    num_threads: int = 1,
    capacity: int = 32,
    bucket_capacities: Sequence[int] | None = None,
    shapes: Sequence[Any] | None = None,
    dynamic_pad: bool = False,
    allow_smaller_final_batch: bool = False,
    keep_input: Any = True,
    shared_name: str | None = None,
    name: str | None = None,
) -> tuple[tf.Tensor, Any]:
    """A bucket's number, and a batch of the examples that `which_bucket` sent there.

    `tensors` is one example, as a list or a dict. Each bucket has a queue, whose full batches go
    to one last queue. `batch_size` may be a list, with a size for each bucket.
    """
    sizes = batch_size if isinstance(batch_size, list | tuple) else [batch_size] * num_buckets
    capacities = bucket_capacities or [capacity] * num_buckets
    if not len(sizes) == len(capacities) == num_buckets:
        raise ValueError(
            f"There are {num_buckets} buckets, {len(sizes)} batch sizes and {len(capacities)} "
            "capacities. Give one of each for every bucket."
        )
    with tf.name_scope(name, "bucket"):
        example = [tf.convert_to_tensor(tensor) for tensor in tf.nest.flatten(tensors)]
        dtypes = [tensor.dtype for tensor in example]
        shapes = [tf.TensorShape(shape) for shape in shapes or [part.shape for part in example]]
        queue_type = tf.PaddingFIFOQueue if dynamic_pad else tf.FIFOQueue
        queues = [
            queue_type(room, dtypes, shapes, shared_name=shared_name and f"{shared_name}_{number}")
            for number, room in enumerate(capacities)
        ]
        chosen = tf.QueueBase.from_list(which_bucket, queues)
        enqueue = tf.cond(
            tf.convert_to_tensor(keep_input), lambda: chosen.enqueue(example), tf.no_op
        )
        tf.train.add_queue_runner(
            tf.train.QueueRunner(
                queues[0],
                [enqueue] * num_threads,
                close_op=tf.group([queue.close() for queue in queues]),
                cancel_op=tf.group([queue.close(cancel_pending_enqueues=True) for queue in queues]),
            )
        )

        batches = tf.FIFOQueue(
            capacity, [tf.int32, *dtypes], shared_name=shared_name and f"{shared_name}_batches"
        )
        moves = []
        for number, (queue, size) in enumerate(zip(queues, sizes, strict=True)):
            take = queue.dequeue_up_to if allow_smaller_final_batch else queue.dequeue_many
            moves.append(batches.enqueue([number, *tf.nest.flatten(take(size))]))
        tf.train.add_queue_runner(tf.train.QueueRunner(batches, moves))

        number, *batch = batches.dequeue()
        number.set_shape([])
        is_fixed = isinstance(batch_size, int) and not allow_smaller_final_batch
        for part, shape in zip(batch, shapes, strict=True):
            part.set_shape(tf.TensorShape([batch_size if is_fixed else None]).concatenate(shape))
        return number, tf.nest.pack_sequence_as(tensors, batch)


def bucket_by_sequence_length(
    input_length: Any,
    tensors: Any,
    batch_size: Any,
    bucket_boundaries: Sequence[int],
    num_threads: int = 1,
    capacity: int = 32,
    bucket_capacities: Sequence[int] | None = None,
    shapes: Sequence[Any] | None = None,
    dynamic_pad: bool = False,
    allow_smaller_final_batch: bool = False,
    keep_input: Any = True,
    shared_name: str | None = None,
    name: str | None = None,
) -> tuple[tf.Tensor, Any]:
    """The lengths of a batch, and the batch, whose examples lie between the same two boundaries."""
    length = tf.convert_to_tensor(input_length)
    passed = length >= tf.constant(list(bucket_boundaries), length.dtype)
    _, (lengths, batch) = bucket(
        (length, tensors),
        tf.reduce_sum(tf.cast(passed, tf.int32)),
        batch_size,
        len(bucket_boundaries) + 1,
        num_threads,
        capacity,
        bucket_capacities,
        None if shapes is None else [[], *shapes],
        dynamic_pad,
        allow_smaller_final_batch,
        keep_input,
        shared_name,
        name or "bucket_by_sequence_length",
    )
    return lengths, batch


def resample_at_rate(
    inputs: Sequence[Any],
    rates: Any,
    scope: str | None = None,
    seed: int | None = None,
    back_prop: bool = False,
) -> list[tf.Tensor]:
    """The rows of `inputs`, each repeated a random number of times whose mean is its rate."""
    with tf.name_scope(scope, "resample_at_rate"):
        counts = tf.random.poisson(rates, [], dtype=tf.int32, seed=seed)
        rows = tf.repeat(tf.range(tf.size(counts)), counts)
        chosen = [tf.gather(tensor, rows) for tensor in inputs]
        return chosen if back_prop else [tf.stop_gradient(tensor) for tensor in chosen]


def rejection_sample(
    tensors: Sequence[Any],
    accept_prob_fn: Callable[[Sequence[tf.Tensor]], tf.Tensor],
    batch_size: int,
    queue_threads: int = 1,
    enqueue_many: bool = False,
    prebatch_capacity: int = 16,
    prebatch_threads: int = 1,
    runtime_checks: bool = False,
    name: str | None = None,
) -> Any:
    """Batches of the examples that are accepted, each with the probability that it is given."""
    with tf.name_scope(name, "rejection_sample"):
        if enqueue_many:
            rows = tf.train.batch(
                tensors, 1, prebatch_threads, prebatch_capacity, enqueue_many=True
            )
            tensors = [row[0] for row in tf.nest.flatten(rows)]
        probability = tf.convert_to_tensor(accept_prob_fn(tensors))
        checks = []
        if runtime_checks:
            checks = [tf.assert_non_negative(probability), tf.assert_less_equal(probability, 1.0)]
        with tf.control_dependencies(checks):
            accepted = tf.random_uniform([]) < probability
        return tf.train.maybe_batch(tensors, accepted, batch_size, queue_threads)
