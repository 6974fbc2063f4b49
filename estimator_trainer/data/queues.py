"""Batches through a Redis list: producers push on the left, and trainers pop from the right."""

import contextlib
import itertools
import os
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Self

import numpy as np
import tensorflow.compat.v1 as tf
from numpy.typing import NDArray

from estimator_trainer.data.batches import numpy_batches
from estimator_trainer.data.messages import MessageError, decode_batch, encode_batch
from estimator_trainer.errors import UserError, import_extra
from estimator_trainer.interrupts import is_interrupted
from estimator_trainer.logs import logger

Batch = dict[str, NDArray[Any]]

_PASSWORD_VARIABLE = "REDIS_PASSWORD"
_SOCKET_SECS = 30
_POP_SECS = 1.0  # One wait on the server. It must stay under the socket's own limit.
_FULL_POLL_SECS = 0.05


class QueueTimeout(UserError):
    """The queue stayed empty, or full, for longer than its timeout."""


class RedisQueue:
    """One list on one server. The password, if there is one, comes from $REDIS_PASSWORD.

    Messages that are sent state `settings`, and `QueueInput` refuses those that state others.
    """

    def __init__(
        self,
        host: str,
        port: int = 6379,
        name: str = "data",
        *,
        timeout_secs: float = 60,
        settings: str = "",
    ) -> None:
        if not host.strip():
            raise UserError("The Redis host is empty. Name it: there is no default.")
        self._redis = import_extra("redis", "redis")
        self._name = name
        self.settings = settings
        self._timeout_secs = timeout_secs
        self._where = f"Redis list {name!r} at {host}:{port}"
        self._client = self._redis.Redis(
            host,
            port,
            password=os.environ.get(_PASSWORD_VARIABLE),
            socket_timeout=_SOCKET_SECS,
            socket_connect_timeout=_SOCKET_SECS,
        )
        self._subscriptions = self._client.pubsub()
        len(self)  # A wrong address shows now.

    def __len__(self) -> int:
        with self._explained():
            return self._client.llen(self._name)

    def register_producer(self) -> int:
        """A number from 0 up that no other producer of this list has, until the queue is closed."""
        # The server ends a subscription with its connection, so a killed producer's number is free.
        with self._explained():
            for number in itertools.count():
                channel = f"{self._name}/producer/{number}"
                self._subscriptions.subscribe(channel)
                self._subscriptions.get_message(timeout=_SOCKET_SECS)
                if self._client.pubsub_numsub(channel)[0][1] <= 1:
                    break
                self._subscriptions.unsubscribe(channel)
                self._subscriptions.get_message(timeout=_SOCKET_SECS)
        return number

    def put(self, batch: Mapping[str, NDArray[Any]], *, capacity: int) -> None:
        """Waits until the list holds fewer than `capacity` messages, and adds `batch`."""
        message = encode_batch(batch, self.settings)
        deadline = time.monotonic() + self._timeout_secs
        while len(self) >= capacity:
            if time.monotonic() >= deadline:
                raise self._timeout("full", "a trainer")
            time.sleep(_FULL_POLL_SECS)
        with self._explained():
            self._client.lpush(self._name, message)

    def get(self, read: Callable[[bytes], Batch]) -> Batch:
        """The oldest message that `read` accepts. One that it refuses is logged and dropped."""
        deadline, refusal = time.monotonic() + self._timeout_secs, ""
        while True:
            wait_secs = min(max(deadline - time.monotonic(), 0.01), _POP_SECS)
            with self._explained():
                popped = self._client.brpop([self._name], wait_secs)
            if popped:
                try:
                    return read(popped[1])
                except MessageError as error:
                    logger().warning("Refused a message from the %s. %s", self._where, error)
                    refusal = f" The last message was refused: {error}"
            if is_interrupted():
                raise UserError(f"Interrupted while waiting for the {self._where}.")
            if time.monotonic() >= deadline:
                raise self._timeout("empty", "a producer", refusal)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._subscriptions.close()
        self._client.close()

    def _timeout(self, state: str, missing: str, more: str = "") -> QueueTimeout:
        return QueueTimeout(
            f"The {self._where} stayed {state} for {self._timeout_secs:g} s: "
            f"start {missing}, or allow more time.{more}"
        )

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except self._redis.RedisError as error:
            raise UserError(f"Cannot use the {self._where}: {error}") from None


class QueueInput:
    """An `input_fn` of a queue's batches, each a dict laid out as `signature`.

    A timeout or a lost server ends the input instead of failing the step, so that the trainer
    saves. Call `raise_if_failed` after training to learn of it.

    Args:
        check: Raises `MessageError` for a batch that has the right shapes but is of no use.
    """

    def __init__(
        self,
        queue: RedisQueue,
        signature: Mapping[str, tf.TensorSpec],
        check: Callable[[Batch], None] | None = None,
    ) -> None:
        self._queue = queue
        self._signature = dict(signature)
        self._check = check
        self._failure: UserError | None = None

    def __call__(self) -> tf.data.Dataset:
        # A batch that was fetched ahead would be lost when training ends.
        return numpy_batches(self._next, self._signature, prefetch=0)

    def raise_if_failed(self) -> None:
        if self._failure:
            raise self._failure

    def _next(self, _: int) -> Batch:
        try:
            return self._queue.get(self._read)
        except UserError as error:
            self._failure = error
            raise StopIteration from None

    def _read(self, message: bytes) -> Batch:
        batch = decode_batch(message, list(self._signature), self._queue.settings)
        for key, spec in self._signature.items():
            array, dtype = batch[key], spec.dtype.as_numpy_dtype
            if not spec.shape.is_compatible_with(array.shape):
                raise MessageError(f"{key!r} has the shape {array.shape}, not {spec.shape}.")
            if not np.can_cast(array.dtype, dtype, "same_kind"):
                raise MessageError(f"{key!r} has the type {array.dtype}, not {spec.dtype.name}.")
            with np.errstate(over="ignore"):
                batch[key] = array.astype(dtype, copy=False)
            if not np.isfinite(batch[key]).all():
                raise MessageError(f"{key!r} holds a NaN or an infinity.")
            if spec.dtype.is_integer and not np.array_equal(batch[key], array):
                raise MessageError(f"{key!r} holds a number beyond {spec.dtype.name}.")
        if self._check:
            self._check(batch)
        return batch
