"""The hparams of `harmonic`, apart from the network so that reading them needs no TensorFlow."""

import math
from typing import Any

from estimator_trainer import HParams
from estimator_trainer.errors import UserError

__all__ = ["DEFAULT_STEPS", "HPARAMS", "NETWORK_HPARAMS", "PEDAL_DILATIONS", "check_hparams"]

DEFAULT_STEPS = 10_000

HPARAMS: dict[str, Any] = {
    # Network.
    "channels": 32,
    "stem_channels": 24,
    "dilations": [1, 2, 1, 4, 1, 2],
    # Training.
    "batch_size": 6,
    "excerpt_frames": 40,
    "learning_rate": 0.01,
    "weight_decay": 0.03,
    "clip_norm": 1.0,
    "towers": 0,
    # Data.
    "apply_sustain": True,
    "transform_audio": True,
    "max_transposition": 3,
    "mix_share": 0.3,
    "reverb_share": 0.7,
    # Decoding.
    "predict_onset_threshold": 0.5,
    "predict_frame_threshold": 0.25,
    "predict_offset_threshold": 0.95,
    "predict_pedal_threshold": 0.5,
}

NETWORK_HPARAMS = ("channels", "stem_channels", "dilations")
PEDAL_DILATIONS = (2, 5)

_RANGES = {
    "channels": (1, 1024),
    "stem_channels": (1, 1024),
    "dilations": (1, 256),
    "batch_size": (1, 4096),
    "excerpt_frames": (1, 4096),
    "learning_rate": (0, math.inf),
    "weight_decay": (0, math.inf),
    "clip_norm": (0, math.inf),
    "towers": (0, 256),
    "max_transposition": (0, 12),
    "mix_share": (0, 1),
    "reverb_share": (0, 1),
    **{name: (0.01, 1) for name in HPARAMS if name.endswith("_threshold")},
}


def check_hparams(hparams: HParams) -> None:
    """Raises `UserError` for a value out of its range."""
    if not hparams.dilations:
        raise UserError("The hparam dilations needs an entry for each block, such as [1,2,4].")
    for name, (low, high) in _RANGES.items():
        value = hparams.get(name)
        if not all(low <= x <= high for x in (value if isinstance(value, list) else [value])):
            raise UserError(f"The hparam {name} must be from {low} to {high}, not {value}.")
