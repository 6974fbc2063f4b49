"""The hparams of `harmonic`, apart from the network so that reading them needs no TensorFlow."""

import math
from collections.abc import Mapping
from typing import Any

from estimator_trainer import HParams
from estimator_trainer.errors import UserError

DEFAULT_STEPS = 10_000

HPARAMS: dict[str, Any] = {
    # Network.
    "channels": 32,
    "stem_channels": 24,
    "stem_layers": 1,
    "dilations": [1, 2, 1, 4, 1, 2],
    "gated": True,
    "causal": False,
    "parts": "",
    "hand_dilation": 8,
    "early_blocks": 0,
    # Training.
    "batch_size": 6,
    "excerpt_frames": 40,
    "learning_rate": 0.01,
    "weight_decay": 0.03,
    "clip_norm": 1.0,
    "towers": 0,
    "keep_unlabelled": False,
    # Data.
    "apply_sustain": True,
    "tuning_hz": 0.0,
    "transform_audio": True,
    "max_transposition": 3,
    "mix_share": 0.2,
    "reverb_share": 0.8,
    "noise_share": 0.35,
    "soundboard_share": 0.0,
    "rooms_path": "",
    "noise_path": "",
    # Decoding.
    "predict_onset_threshold": 0.5,
    "predict_frame_threshold": 0.25,
    "predict_offset_threshold": 0.95,
    "predict_key_threshold": 0.45,
    "predict_release_threshold": 0.5,
    "predict_pedal_threshold": 0.5,
    "predict_lift_threshold": 0.5,
    "predict_velocity_smoothing": 0.0,
    "predict_end_delay_ms": 0.0,
    "predict_parts": False,
}

# Whatever the starting weights were trained with: a higher rate makes them worse on little data.
FINE_TUNING_HPARAMS = {"learning_rate": 0.0004, "keep_unlabelled": True}
RENAMED_HPARAMS = {
    "keep_untaught": "keep_unlabelled",
    "predict_even_touch": "predict_velocity_smoothing",
}

NETWORK_HPARAMS = (
    *("channels", "stem_channels", "stem_layers", "dilations", "hand_dilation"),
    *("gated", "causal", "parts"),
)
PEDAL_DILATIONS = (2, 5, 11)
# For A4: from French baroque pitch to the choir pitch of old organs.
TUNING_RANGE_HZ = (380, 500)

_MAX_PARTS = 15  # A MIDI file has so many pitched channels.
_RANGES = {
    "hand_dilation": (1, 1000),
    "early_blocks": (0, 256),
    "channels": (1, 1024),
    "stem_channels": (1, 1024),
    "stem_layers": (0, 6),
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
    "noise_share": (0, 1),
    "soundboard_share": (0, 1),
    "predict_velocity_smoothing": (0, 1),
    "predict_end_delay_ms": (0, 40),  # Less than the shortest lift of the pedal.
    **{name: (0.01, 1) for name in HPARAMS if name.endswith("_threshold")},
}


def part_names(hparams: HParams) -> list[str]:
    """The parts that the network tells apart. The last takes all tracks with other names."""
    return [name.strip().casefold() for name in hparams.parts.split("+") if hparams.parts]


def check_hparams(hparams: HParams) -> None:
    """Raises `UserError` for a value out of its range."""
    if not hparams.dilations:
        raise UserError("The hparam dilations needs an entry for each block, such as [1,2,4].")
    parts = part_names(hparams)
    if len(parts) == 1 or len(parts) > _MAX_PARTS or not all(parts) or len({*parts}) < len(parts):
        raise UserError(
            f"The hparam parts takes 2 to {_MAX_PARTS} different track names joined by +, such as "
            f"voice+bass+other, not {hparams.parts!r}."
        )
    if hparams.predict_parts and not parts:
        raise UserError("This model has no parts. Use --model=any, or train one with parts.")
    lowest, highest = TUNING_RANGE_HZ
    if hparams.tuning_hz and not lowest <= hparams.tuning_hz <= highest:
        raise UserError(f"A tuning is A4 in Hz, {lowest} to {highest}, not {hparams.tuning_hz:g}.")
    for name, (low, high) in _RANGES.items():
        value = hparams.get(name)
        if not all(low <= x <= high for x in (value if isinstance(value, list) else [value])):
            raise UserError(f"The hparam {name} must be from {low} to {high}, not {value}.")


def migrate_hparams(stored: Mapping[str, Any]) -> dict[str, Any]:
    """Today's hparams for those that any release stored. `checkpoints` migrates the weights."""
    hparams = {RENAMED_HPARAMS.get(name, name): value for name, value in stored.items()}
    if "hand_dilation" not in hparams and hparams.pop("network_version", 1) == 1:
        # No block looked at the hand, and a key came up where its note ended without the pedal.
        hparams["hand_dilation"] = _RANGES["hand_dilation"][1]
        for new, old in ("key", "frame"), ("release", "offset"):
            name = f"predict_{old}_threshold"
            hparams[f"predict_{new}_threshold"] = hparams.get(name, HPARAMS[name])
    plain = {"hand_dilation": 8, "stem_layers": 0, "gated": False, "causal": False, "parts": ""}
    return plain | hparams
