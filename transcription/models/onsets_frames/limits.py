"""The values that the Onsets and Frames hparams may take."""

from __future__ import annotations

import math

import estimator_trainer as et
from estimator_trainer.errors import UserError, did_you_mean

_ABOVE_ZERO = 1e-12
_PER_LAYER = ("temporal_sizes", "freq_sizes", "pool_sizes", "dropout_keep_amts")
# By the ending of an hparam's name; the first that fits holds. The featurizer checks its own.
_RANGES = {
    "lstm_units": (0, 8192),
    "stack_size": (1, 16),
    "num_filters": (1, 4096),
    "_sizes": (1, 255),
    "fc_size": (1, 32768),
    "batch_size": (1, 65536),
    "keep_amts": (_ABOVE_ZERO, 1),
    "keep_amt": (_ABOVE_ZERO, 1),
    "keep_prob": (_ABOVE_ZERO, 1),
    "drop_amt": (0, 0.999),
    "threshold": (0, 1),
    "viterbi_alpha": (0, 1),
    "batch_norm_decay": (0, 1),
    "decay_rate": (_ABOVE_ZERO, 1),
    "decay_steps": (1, math.inf),
    "learning_rate": (0, math.inf),
    "clip_norm": (0, math.inf),
    "_weight": (0, math.inf),
}
_PRECISIONS = ("auto", "float32", "bfloat16")
_UNREAD_HOP_LENGTH = 441  # The default of `drums`.


def check_hparams(hparams: et.HParams) -> None:
    """Raises `UserError` for a value that is out of range, or that could have no effect."""
    for name, value in hparams.values().items():
        low, high = next((r for end, r in _RANGES.items() if name.endswith(end)), (None, None))
        items = value if isinstance(value, list) else [value]
        if low is not None and not all(low <= item <= high for item in items):
            least = "above 0" if low == _ABOVE_ZERO else f"at least {low}"
            most = "" if high == math.inf else f" and at most {high}"
            raise UserError(f"The hparam {name}={value} must be {least}{most}.")
    layers = len(hparams.num_filters)
    if not layers:
        raise UserError("The hparam num_filters needs an item for each layer, such as [48,48,96].")
    for name in _PER_LAYER:
        if len(hparams.get(name)) < layers:
            raise UserError(f"The hparam {name} needs {layers} items, as num_filters has.")
    if hparams.precision not in _PRECISIONS:
        raise UserError(
            f"The hparam precision must be one of {', '.join(_PRECISIONS)}."
            + did_you_mean(hparams.precision, _PRECISIONS)
        )
    if hparams.stop_activation_gradient and not hparams.activation_loss:
        raise UserError(
            "With stop_activation_gradient=true the frame stack learns nothing. "
            "Add the hparam activation_loss=true."
        )
    if hparams.get("drums_only"):
        if not hparams.predict_onset_threshold:
            raise UserError("With drums_only, the hparam predict_onset_threshold must be above 0.")
        if hparams.viterbi_decoding:
            raise UserError("The hparam viterbi_decoding needs frames: add drums_only=false.")
    if hparams.get("hop_length", _UNREAD_HOP_LENGTH) != _UNREAD_HOP_LENGTH:
        raise UserError("The hparam hop_length never had an effect. Set spec_hop_length.")
