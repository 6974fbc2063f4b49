"""`tf.contrib.predictor`: a model that stays loaded, called with a dict of arrays."""

from collections.abc import Callable, Mapping
from typing import Any

import tensorflow.compat.v1 as tf

import estimator_trainer as et

__all__ = ["Predictor", "from_contrib_estimator", "from_estimator", "from_saved_model"]

_DEFAULT = tf.saved_model.DEFAULT_SERVING_SIGNATURE_DEF_KEY


class Predictor:
    """Maps a dict with the keys of `feed_tensors` to one with the keys of `fetch_tensors`."""

    def __init__(
        self, session: Any, graph: tf.Graph, inputs: Mapping[str, str], outputs: Mapping[str, str]
    ) -> None:
        self.session = session
        self.graph = graph
        self.feed_tensors = {key: graph.as_graph_element(name) for key, name in inputs.items()}
        self.fetch_tensors = {key: graph.as_graph_element(name) for key, name in outputs.items()}

    def __call__(self, input_dict: Mapping[str, Any]) -> dict[str, Any]:
        if unknown := sorted(set(input_dict) - set(self.feed_tensors)):
            raise ValueError(f"The model takes {sorted(self.feed_tensors)}, and not {unknown}.")
        feed = {self.feed_tensors[k]: value for k, value in input_dict.items() if value is not None}
        return self.session.run(self.fetch_tensors, feed)

    def __repr__(self) -> str:
        return f"Predictor from {self.feed_tensors} to {self.fetch_tensors}"


def from_saved_model(
    export_dir: Any,
    signature_def_key: str | None = None,
    signature_def: Any = None,
    input_names: Mapping[str, str] | None = None,
    output_names: Mapping[str, str] | None = None,
    tags: str | None = None,
    graph: tf.Graph | None = None,
    config: tf.ConfigProto | None = None,
) -> Predictor:
    """Loads an export. Give a signature's key, a signature, or the names of the tensors."""
    session = tf.Session(graph=graph or tf.Graph(), config=config)
    tag_list = [tag.strip() for tag in (tags or tf.saved_model.SERVING).split(",")]
    with session.graph.as_default():
        model = tf.saved_model.load(session, tag_list, tf.compat.as_str_any(export_dir))
    if not (input_names and output_names):
        signature = signature_def or _chosen(model.signature_def, signature_def_key)
        input_names, output_names = _names(signature.inputs), _names(signature.outputs)
    return Predictor(session, session.graph, input_names, output_names)


def from_estimator(
    estimator: et.Estimator,
    serving_input_receiver_fn: Callable[[], Any],
    output_key: str | None = None,
    graph: tf.Graph | None = None,
    config: tf.ConfigProto | None = None,
) -> Predictor:
    """Loads an estimator's latest checkpoint, as the signature `output_key` of its export."""
    if not isinstance(estimator, et.Estimator):
        raise TypeError(f"{estimator!r} is no tf.estimator.Estimator. Use from_contrib_estimator.")
    with (graph or tf.Graph()).as_default() as graph:
        tf.train.get_or_create_global_step()
        receiver = serving_input_receiver_fn()
        spec = estimator.model_fn(receiver.features, None, et.ModeKeys.PREDICT, estimator.config)
        output = _chosen(spec.export_outputs, output_key)
        signature = output.as_signature_def(receiver.receiver_tensors)
        creator = tf.train.ChiefSessionCreator(
            spec.scaffold, config=config, checkpoint_dir=estimator.model_dir
        )
        session = tf.train.MonitoredSession(creator)
    return Predictor(session, graph, _names(signature.inputs), _names(signature.outputs))


def from_contrib_estimator(
    estimator: Any,
    prediction_input_fn: Callable[[], Any],
    input_alternative_key: str | None = None,
    output_alternative_key: str | None = None,
    graph: tf.Graph | None = None,
    config: tf.ConfigProto | None = None,
) -> Predictor:
    """`from_estimator` for an estimator of `tf.contrib.learn`."""
    if isinstance(estimator, et.Estimator):
        raise TypeError(f"{estimator!r} is a tf.estimator.Estimator. Use from_estimator.")
    if input_alternative_key not in (None, "default_input_alternative"):
        raise KeyError(f"input_alternative_key is {input_alternative_key!r}. Leave it out.")
    return from_estimator(
        estimator.as_estimator(output_key=output_alternative_key),
        lambda: prediction_input_fn().as_receiver(),
        graph=graph,
        config=config,
    )


def _chosen(signatures: Mapping[str, Any], key: str | None) -> Any:
    if (key or _DEFAULT) not in signatures:
        raise ValueError(f"The model has the signatures {sorted(signatures)}, and no {key!r}.")
    return signatures[key or _DEFAULT]


def _names(tensor_infos: Mapping[str, Any]) -> dict[str, str]:
    return {key: info.name for key, info in tensor_infos.items()}
