"""How an exported model takes its input: placeholders, and the features made from them."""

import collections
import contextlib
import numbers
from collections.abc import Callable, Mapping
from typing import Any, Self

import numpy as np
import tensorflow.compat.v1 as tf

_Receiver = collections.namedtuple(
    "_Receiver", "features receiver_tensors receiver_tensors_alternatives"
)


class ServingInputReceiver(_Receiver):
    """The features of a served model, and the placeholders that a request fills.

    Args:
        features: What `model_fn` gets: a dict of tensors. One tensor is named "feature".
        receiver_tensors: The placeholders by name. One tensor is named "input".
        receiver_tensors_alternatives: Other groups of tensors that a request may fill instead, by
            name. Each gets signatures of its own, "NAME:SIGNATURE".
    """

    __slots__ = ()

    def __new__(
        cls,
        features: Any,
        receiver_tensors: Any,
        receiver_tensors_alternatives: Mapping[str, Any] | None = None,
    ) -> Self:
        features = _named(features, "features", "feature", str | int)
        return super().__new__(
            cls, features, _inputs(receiver_tensors), _alternatives(receiver_tensors_alternatives)
        )


class TensorServingInputReceiver(_Receiver):
    """A `ServingInputReceiver`, with the same arguments, whose `features` stay one bare tensor."""

    __slots__ = ()

    def __new__(
        cls,
        features: Any,
        receiver_tensors: Any,
        receiver_tensors_alternatives: Mapping[str, Any] | None = None,
    ) -> Self:
        _check_tensor(features, "features")
        return super().__new__(
            cls, features, _inputs(receiver_tensors), _alternatives(receiver_tensors_alternatives)
        )


class SupervisedInputReceiver(
    collections.namedtuple("SupervisedInputReceiver", "features labels receiver_tensors")
):
    """The input of an exported TRAIN or EVAL graph.

    Args:
        features: A tensor or a dict of them, as `model_fn` takes them.
        labels: The same for the labels.
        receiver_tensors: The placeholders by name. One tensor is named "input".
    """

    __slots__ = ()

    def __new__(cls, features: Any, labels: Any, receiver_tensors: Any) -> Self:
        _named(features, "features", "feature", str | int)
        _named(labels, "labels", "label", str | int)
        return super().__new__(cls, features, labels, _inputs(receiver_tensors))


def build_parsing_serving_input_receiver_fn(
    feature_spec: Mapping[str, Any], default_batch_size: int | None = None
) -> Callable[[], ServingInputReceiver]:
    """A receiver function that takes serialised `tf.train.Example`s as "examples".

    Args:
        feature_spec: How to parse each feature, as for `tf.io.parse_example`.
        default_batch_size: The number of examples in a request. None allows any.
    """

    def receiver_fn() -> ServingInputReceiver:
        examples = tf.placeholder(tf.string, [default_batch_size], "input_example_tensor")
        features = tf.io.parse_example(examples, feature_spec)
        return ServingInputReceiver(features, {"examples": examples})

    return receiver_fn


def build_raw_serving_input_receiver_fn(
    features: Mapping[str, Any], default_batch_size: int | None = None
) -> Callable[[], ServingInputReceiver]:
    """A receiver function that takes the features themselves.

    Args:
        features: Tensors or `tf.TensorSpec`s by name, which give the types and shapes.
        default_batch_size: Replaces their first dimension. None allows any size.
    """

    def receiver_fn() -> ServingInputReceiver:
        placeholders = _placeholders_like(features, default_batch_size)
        return ServingInputReceiver(placeholders, dict(placeholders))

    return receiver_fn


def build_raw_supervised_input_receiver_fn(
    features: Any, labels: Any, default_batch_size: int | None = None
) -> Callable[[], SupervisedInputReceiver]:
    """A receiver function for exporting a TRAIN or EVAL graph.

    Args:
        features: A tensor or a dict of them, for types and shapes. One tensor is named "input".
        labels: The same for the labels. One tensor is named "label".
        default_batch_size: Replaces their first dimension. None allows any size.
    """
    if shared := _as_dict(features, "input").keys() & _as_dict(labels, "label").keys():
        raise ValueError(f"features and labels share the names {sorted(shared)}. Rename them.")

    def receiver_fn() -> SupervisedInputReceiver:
        fed_features = _placeholders_like(features, default_batch_size)
        fed_labels = _placeholders_like(labels, default_batch_size)
        inputs = _as_dict(fed_features, "input") | _as_dict(fed_labels, "label")
        return SupervisedInputReceiver(fed_features, fed_labels, inputs)

    return receiver_fn


def _placeholders_like(tensors: Any, batch_size: int | None) -> Any:
    if isinstance(tensors, Mapping):
        return {key: _placeholders_like(tensor, batch_size) for key, tensor in tensors.items()}
    shape = tf.TensorShape([batch_size]).concatenate(tensors.shape[1:])
    # Eager tensors and specs have no op to be named after.
    name = getattr(getattr(tensors, "op", None), "name", None)
    return tf.placeholder(tensors.dtype, shape, name)


def _inputs(tensors: Any, argument: str = "receiver_tensors") -> dict[str, Any]:
    return _named(tensors, argument, "input", str)


def _alternatives(groups: Any) -> dict[str, Any] | None:
    if groups is None:
        return None
    if not isinstance(groups, dict):
        raise ValueError(
            f"receiver_tensors_alternatives takes a dict of inputs by name, not {groups!r}."
        )
    return {
        name: _inputs(group, f"receiver_tensors_alternatives[{name!r}]")
        for name, group in groups.items()
    }


def _as_dict(tensors: Any, default_key: str) -> dict[Any, Any]:
    return tensors if isinstance(tensors, dict) else {default_key: tensors}


def _named(tensors: Any, argument: str, default_key: str, key_type: Any) -> dict[Any, Any]:
    """The `argument`, checked, as a dict of tensors."""
    named = _as_dict(tensors, default_key)
    for key, tensor in named.items():
        if not isinstance(key, key_type):
            raise ValueError(f"{argument} has the key {key!r}. Use a string.")
        _check_tensor(tensor, f"{argument}[{key!r}]" if named is tensors else argument)
    return named


def _check_tensor(tensor: Any, name: str) -> None:
    if isinstance(tensor, tf.Tensor | tf.SparseTensor | tf.RaggedTensor):
        return
    # An object that stands for a tensor will do. Plain data would be the same for every request.
    if not isinstance(tensor, list | tuple | str | bytes | numbers.Number | np.ndarray):
        with contextlib.suppress(TypeError, ValueError):
            tf.convert_to_tensor(tensor)
            return
    raise ValueError(f"{name} takes a dense, sparse or ragged tensor, not {tensor!r}.")
