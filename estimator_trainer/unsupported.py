"""The parts of tf.estimator that are out of scope, and what to say when one is named."""

from collections.abc import Iterable
from typing import NoReturn

from estimator_trainer.errors import did_you_mean

__all__ = ["refuse_name"]

_CANNED_PREFIXES = ("Baseline", "BoostedTrees", "DNN", "KMeans", "Linear", "RNN")
_CANNED_NAMES = frozenset(
    {
        "call_logit_fn",
        "classifier_parse_example_spec",
        "dnn_logit_fn_builder",
        "linear_logit_fn_builder",
        "regressor_parse_example_spec",
    }
)


def refuse_name(module: str, name: str, known: Iterable[str]) -> NoReturn:
    """Raises the error for a name that `module` lacks."""
    if name.startswith(_CANNED_PREFIXES) or name.endswith("Head") or name in _CANNED_NAMES:
        reason = "canned estimators and their heads are out of scope. Write a model_fn instead."
    elif name.startswith("feature_column"):
        reason = "feature columns are out of scope. Build the features in input_fn or model_fn."
    elif name.lower().startswith("tpu"):
        reason = "TPUs are out of scope. Use Estimator, on CPUs or GPUs."
    elif name in ("EvalOutput", "build_raw_supervised_input_receiver_fn"):
        reason = "only the PREDICT graph can be exported."
    else:
        raise AttributeError(
            f"module {module!r} has no attribute {name!r}.{did_you_mean(name, known)}"
        )
    # `from module import name` would replace an AttributeError's message with its own.
    raise NotImplementedError(f"{module}.{name} is not supported: {reason}")
