"""Reading an Onsets and Frames checkpoint's generation and sizes from its variables."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from typing import Any

from estimator_trainer import CheckpointArrays
from transcription.models.onsets_frames import generations
from transcription.models.onsets_frames.family import OnsetsFrames
from transcription.models.onsets_frames.generations import Generation

STORED_RATE = "training/learning_rate"

Shapes = Mapping[str, tuple[int, ...]]

# TensorFlow named an LSTM's variables differently with each cell class, wrapper and version.
_LSTM = re.compile(
    r"(?P<owner>frame/activation|\w+)/(?P<middle>(?:\w+/)*?\w*(?:lstm|rnn)\w*(?:/\w+)*)"
    r"/(?P<kind>kernel|weights|bias|biases)(?P<slot>/Adam(?:_1)?)?"
)


def recognise(family: OnsetsFrames, checkpoint: str, preferred: bool) -> dict[str, Any] | None:
    """`FamilyGraph.recognise`, without TensorFlow."""
    arrays = CheckpointArrays(checkpoint)
    if not _has_network_of(family.generation, arrays.shapes, preferred):
        return None
    # Training goes on exactly as the original's would have.
    found = {"batch_norm_warm_up": False, "precision": "float32"}
    if STORED_RATE in arrays.shapes and (rate := arrays[STORED_RATE][()]):
        found["learning_rate"] = float(str(rate))
    return found | _implied_hparams(family.generation, arrays.shapes)


def _has_network_of(generation: Generation, shapes: Shapes, preferred: bool) -> bool:
    """Whether the variables are this generation's, or could be and it is `preferred`."""
    if f"onsets/onset_{generation.head_suffix}/weights" not in shapes:
        return False
    if f"onsets/{generation.dense_scope}/weights" not in shapes:
        return False
    if generation is generations.DRUMS:
        return True
    if generation.has_offsets != ("offsets/offset_probs/weights" in shapes):
        return False
    if preferred or not generation.has_offsets:
        return True
    # Two generations share this network. Google's piano checkpoint has the earlier one's optimizer
    # and cuDNN's leftovers, but was released for the later one's commands.
    earlier = "beta1_power" in shapes and not any("opaque_kernel" in name for name in shapes)
    return earlier == (generation is generations.JANUARY_2019)


def _implied_hparams(generation: Generation, shapes: Shapes) -> dict[str, Any]:
    """The hparams that decide the variables' shapes, as far as those tell."""
    convs: list[tuple[int, ...]] = []
    while kernel := shapes.get(f"onsets/conv{generation.first_conv + len(convs)}/weights"):
        convs.append(kernel)
    found: dict[str, Any] = {
        "fc_size": shapes[f"onsets/{generation.dense_scope}/weights"][-1],
        "share_conv_features": f"frame/{generation.dense_scope}/weights" not in shapes,
        "offset_network": any(name.startswith("offsets/") for name in shapes),
    }
    if convs:
        found["temporal_sizes"], found["freq_sizes"], _, found["num_filters"] = map(
            list, zip(*convs, strict=True)
        )
    roles = {
        "onsets": "onset",
        "offsets": "offset",
        "velocity": "velocity",
        "frame/activation": "frame",
        "frame": "combined",
    }
    found |= {f"{role}_lstm_units": 0 for role in roles.values()}
    for name in sorted(shapes):
        match _canonical(name):
            case (owner, layer, direction, "kernel") if owner in roles:
                role = roles[owner]
                depth = "combined_rnn_stack_size" if owner == "frame" else "acoustic_rnn_stack_size"
                side = "frame" if owner.startswith("frame") else "onset"
                found[f"{role}_lstm_units"] = shapes[name][-1] // 4
                found[depth] = max(found.get(depth, 1), int(layer) + 1)
                for switch in ("bidirectional", f"{side}_bidirectional"):
                    found[switch] = found.get(switch, False) or direction == "bw"
                found["lstm_forget_bias"] = 0.0 if "cudnn_compatible" in name else 1.0
    return {name: value for name, value in found.items() if name in generation.hparams}


def aliases(shapes: Shapes) -> Callable[[str], list[str]]:
    """Maps one of our variables to the checkpoint's that are the same but for their names."""
    by_meaning: dict[tuple[str, ...], list[str]] = {}
    for name in shapes:
        by_meaning.setdefault(_canonical(name), []).append(name)
    return lambda name: by_meaning.get(_canonical(name), [])


def _canonical(name: str) -> tuple[str, ...]:
    """For an LSTM's variable (owner, layer, direction, kind); for any other, its bare name."""
    name = name.removeprefix("training/")
    match = _LSTM.fullmatch(name)
    if not match:
        return (name,)
    layer = re.search(r"(?:^|/)cell_(\d+)", match["middle"])
    direction = "bw" if "bw" in match["middle"].lower().split("/") else "fw"
    kind = "kernel" if match["kind"] in ("kernel", "weights") else "bias"
    return match["owner"], layer[1] if layer else "0", direction, kind + (match["slot"] or "")
