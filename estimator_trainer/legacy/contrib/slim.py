"""`tf.contrib.slim`: tf-slim, with the layers, metrics and losses that it lacks."""

import importlib

from . import framework, layers
from ._borrow import borrow, moved_module
from ._tf_slim import tf_slim

losses, metrics = moved_module("losses"), moved_module("metrics")
nets = importlib.import_module("tf_slim.nets")
variables = framework

__all__ = ["layers", "losses", "metrics", "nets", "variables"]
_BORROWED = {
    layers: " ".join(set(layers.__all__) - {"summaries"}),
    framework: " ".join([*framework.SCOPES_AND_VARIABLES, "deprecated deprecated_arg_values nest"]),
    tf_slim: """data_decoder data_provider dataset dataset_data_provider parallel_reader
        prefetch_queue tfexample_decoder evaluation learning model_analyzer queues summaries""",
}
__all__ += borrow(globals(), _BORROWED)
