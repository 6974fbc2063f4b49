"""How a served model takes its input: placeholders, and the features made from them."""

import collections
from collections.abc import Callable, Mapping
from typing import Any, Self

import tensorflow.compat.v1 as tf

__all__ = [
    "ServingInputReceiver",
    "TensorServingInputReceiver",
    "build_parsing_serving_input_receiver_fn",
    "build_raw_serving_input_receiver_fn",
]

_Receiver = collections.namedtuple(
    "_Receiver", "features receiver_tensors receiver_tensors_alternatives"
)


class ServingInputReceiver(_Receiver):
    """`features` for the model, and the `receiver_tensors` that a request fills.

    A single tensor becomes a dict: `{"feature": ...}` and `{"input": ...}`.
    """

    __slots__ = ()

    def __new__(
        cls, features: Any, receiver_tensors: Any, receiver_tensors_alternatives: Any = None
    ) -> Self:
        features = _named(features, "features", "feature")
        return super().__new__(
            cls, features, *_receivers(receiver_tensors, receiver_tensors_alternatives)
        )


class TensorServingInputReceiver(_Receiver):
    """A `ServingInputReceiver` for a model whose features are one bare tensor."""

    __slots__ = ()

    def __new__(
        cls, features: Any, receiver_tensors: Any, receiver_tensors_alternatives: Any = None
    ) -> Self:
        _check_tensor(features, "features")
        return super().__new__(
            cls, features, *_receivers(receiver_tensors, receiver_tensors_alternatives)
        )


def build_parsing_serving_input_receiver_fn(
    feature_spec: Mapping[str, Any], default_batch_size: int | None = None
) -> Callable[[], ServingInputReceiver]:
    """A receiver function that takes serialised `tf.train.Example`s as "examples"."""

    def receiver_fn() -> ServingInputReceiver:
        examples = tf.placeholder(tf.string, [default_batch_size], "input_example_tensor")
        features = tf.io.parse_example(examples, feature_spec)
        return ServingInputReceiver(features, {"examples": examples})

    return receiver_fn


def build_raw_serving_input_receiver_fn(
    features: Mapping[str, Any], default_batch_size: int | None = None
) -> Callable[[], ServingInputReceiver]:
    """A receiver function that takes tensors like `features`, but for their batch size."""

    def like(tensor: Any) -> tf.Tensor:
        shape = [default_batch_size, *tensor.shape.as_list()[1:]]
        # Eager tensors and specs have no op to be named after.
        name = getattr(getattr(tensor, "op", None), "name", None)
        return tf.placeholder(tensor.dtype, shape, name)

    def receiver_fn() -> ServingInputReceiver:
        placeholders = {key: like(tensor) for key, tensor in features.items()}
        return ServingInputReceiver(placeholders, dict(placeholders))

    return receiver_fn


def _receivers(tensors: Any, alternatives: Any) -> tuple[dict[str, Any], dict[str, Any] | None]:
    named = _named(tensors, "receiver_tensors", "input")
    if alternatives is None:
        return named, None
    if not isinstance(alternatives, dict):
        raise ValueError(
            f"receiver_tensors_alternatives takes a dict of inputs by name, not {alternatives!r}."
        )
    return named, {
        name: _named(group, f"receiver_tensors_alternatives[{name!r}]", "input")
        for name, group in alternatives.items()
    }


def _named(tensors: Any, kind: str, default_key: str) -> dict[str, Any]:
    named = tensors if isinstance(tensors, dict) else {default_key: tensors}
    for key, tensor in named.items():
        if not isinstance(key, str | int):
            raise ValueError(f"{kind} has the key {key!r}. Use a str or an int.")
        _check_tensor(tensor, f"{kind}[{key!r}]" if named is tensors else kind)
    return named


def _check_tensor(tensor: Any, name: str) -> None:
    if not isinstance(tensor, tf.Tensor | tf.SparseTensor | tf.RaggedTensor):
        raise ValueError(f"{name} takes a dense, sparse or ragged tensor, not {tensor!r}.")
