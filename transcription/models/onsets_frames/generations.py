"""The generations of Onsets and Frames: their hparams' defaults and limits, and fixed choices."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

import estimator_trainer as et
from estimator_trainer.errors import UserError, did_you_mean

BATCH_NORM_EPSILON = 0.001


@dataclass(frozen=True)
class Generation:
    """One row over the network builder. Scope names are those of the original's checkpoints."""

    name: str
    hparams: Mapping[str, Any]
    #: Which version's handling of audio and labels the featurizer follows.
    features: Literal["paper", "2018", "2019", "2022"]
    first_conv: int = 0
    dense_scope: str = "fc_end"
    #: An output layer's scope is `onset_<this>`, and so on.
    head_suffix: str = "probs"
    #: Templates over {layer}, for one-way and for two-way LSTMs.
    forward_lstm_scope: str = "rnn"
    bidirectional_lstm_scope: str = "bidirectional_rnn"
    lstm_cell: str = "lstm_cell"
    has_offsets: bool = False
    #: Magenta 2 changed the optimizer's variables, clipping, summaries and metrics together.
    trainer: Literal["slim", "estimator"] = "slim"
    #: Whether the losses are the drum model's: from logits, and velocity averaged over onsets.
    logit_losses: bool = False


_SHARED = {
    # Spectrogram.
    "sample_rate": 16000,
    "spec_type": "mel",
    "spec_hop_length": 512,
    "spec_n_bins": 229,
    "spec_fmin": 30.0,
    "spec_mel_htk": True,
    "spec_log_amplitude": True,
    "cqt_bins_per_octave": 36,
    # Labels.
    "onset_mode": "length_ms",
    "onset_length": 32,
    "onset_delay": 0,
    "offset_length": 32,
    "min_duration_ms": 0,
    "min_frame_occupancy_for_label": 0.0,
    "jitter_amount_ms": 0,
    # Network.
    "num_filters": [48, 48, 96],
    "temporal_sizes": [3, 3, 3],
    "freq_sizes": [3, 3, 3],
    "pool_sizes": [1, 2, 2],
    "dropout_keep_amts": [1.0, 0.25, 0.25],
    "fc_size": 768,
    "fc_dropout_keep_amt": 0.5,
    "frame_lstm_units": 0,
    "velocity_lstm_units": 0,
    "share_conv_features": False,
    "stop_activation_gradient": False,
    # Training.
    "activation_loss": False,
    "velocity_loss_weight": 1.0,
    "batch_size": 8,
    "learning_rate": 0.0006,
    "decay_steps": 10000,
    "decay_rate": 0.98,
    "clip_norm": 3.0,
    # Decoding.
    "predict_onset_threshold": 0.5,
    "predict_frame_threshold": 0.5,
    "velocity_scale": 80.0,
    "velocity_bias": 10.0,
    "viterbi_decoding": False,
    "viterbi_alpha": 0.5,
    # Ours alone.
    "apply_sustain": True,
    "excerpt_secs": 20.0,
    "shuffle_examples": True,
    "batch_norm_decay": 0.999,
    "batch_norm_warm_up": True,
    "lstm_forget_bias": 1.0,
    "onset_positive_weight": 1.0,
    "precision": "auto",
}

_UNTIL_2019 = {"truncated_length": 1500, "normalize_audio": False, "onset_overlap": True}

_SINCE_2019 = {
    "onset_lstm_units": 256,
    "offset_lstm_units": 256,
    "combined_lstm_units": 256,
    "acoustic_rnn_stack_size": 1,
    "combined_rnn_stack_size": 1,
    "bidirectional": True,
    "use_lengths": False,
    "stop_onset_gradient": True,
    "stop_offset_gradient": True,
    "weight_frame_and_activation_loss": False,
    "predict_offset_threshold": 0.0,
    "backward_shift_amount_ms": 0,
    "transform_audio": True,
    "audio_transform_noise_type": "pinknoise",
    **{
        f"audio_transform_{end}_{setting}": value
        for setting, values in {
            "noise_vol": (0.0, 0.04),
            "pitch_n_semitones": (-0.1, 0.1),
            "contrast_amount": (0.0, 100.0),
            "equalizer_frequency": (32.0, 4096.0),
            "equalizer_width_q": (2.0, 2.0),
            "equalizer_gain_db": (-10.0, 5.0),
            "reverb_reverberance": (0.0, 70.0),
        }.items()
        for end, value in zip(("min", "max"), values, strict=True)
    },
}

_CUDNN = {"use_cudnn": False, "rnn_dropout_drop_amt": 0.0, "lstm_forget_bias": 0.0}

_SINCE_MAGENTA_2 = {
    "truncated_length_secs": 0.0,
    "max_expected_train_example_len": 0,
    "splice_n_examples": 0,
    "shuffle_buffer_size": 64,
    "eval_batch_size": 1,
    "predict_batch_size": 1,
    "drum_data_map": "",
    "drum_prediction_map": "",
}

NOVEMBER_2018 = Generation(
    "onsets_frames_2018",
    {
        **_SHARED,
        **_UNTIL_2019,
        "offset_length": 100,
        "jitter_wav_and_label_separately": False,
        "onset_lstm_units": 384,
        "combined_lstm_units": 384,
        "onset_bidirectional": False,
        "frame_bidirectional": False,
        "stop_onset_gradient": False,
        "weight_frame_and_activation_loss": True,
    },
    features="2018",
)

PAPER = Generation(
    "onsets_frames_paper",
    {
        **NOVEMBER_2018.hparams,
        "spec_mel_htk": False,
        "num_filters": [32, 32, 64],
        "fc_size": 512,
        "onset_lstm_units": 128,
        "combined_lstm_units": 128,
        "onset_bidirectional": True,
        "frame_bidirectional": True,
    },
    features="paper",
    first_conv=1,
    dense_scope="fc5",
)

_STACKED = "stack_bidirectional_rnn/cell_{layer}/bidirectional_rnn"

JANUARY_2019 = Generation(
    "onsets_frames_2019",
    {
        **_SHARED,
        **_UNTIL_2019,
        **_SINCE_2019,
        **_CUDNN,
        "combined_lstm_units": 128,
        "crop_training_sequence_to_notes": False,
    },
    features="2019",
    forward_lstm_scope="cudnn_lstm/rnn/multi_rnn_cell/cell_{layer}",
    bidirectional_lstm_scope=f"cudnn_lstm/{_STACKED}",
    lstm_cell="cudnn_compatible_lstm_cell",
    has_offsets=True,
)

MAGENTA_2 = replace(
    JANUARY_2019,
    name="onsets_frames",
    hparams={
        **_SHARED,
        **_SINCE_2019,
        **_SINCE_MAGENTA_2,
        **_CUDNN,
        "dropout_keep_amts": [1.0, 0.75, 0.75],
    },
    features="2022",
    trainer="estimator",
)

DRUMS = Generation(
    "drums",
    {
        **_SHARED,
        **_SINCE_2019,
        **_SINCE_MAGENTA_2,
        "sample_rate": 44100,
        "hop_length": 441,
        "spec_n_bins": 250,
        "onset_length": 0,
        "drums_only": True,
        "drum_data_map": "8-hit",
        "num_filters": [16, 16, 32],
        "fc_size": 256,
        "onset_lstm_units": 64,
        "offset_network": True,
        "acoustic_rnn_dropout_keep_prob": 0.5,
        "combined_rnn_dropout_keep_prob": 1.0,
        "use_tflite_compatible": False,
        "batch_size": 128,
        "learning_rate": 0.0001,
        "velocity_loss_weight": 0.5,
        "transform_audio": False,
        "max_expected_train_example_len": 100,
        "splice_n_examples": 12,
        "velocity_scale": 127.0,
        "velocity_bias": 0.0,
    },
    features="2022",
    head_suffix="logits",
    forward_lstm_scope="lstm/rnn/multi_rnn_cell/cell_{layer}",
    bidirectional_lstm_scope=f"lstm/{_STACKED}",
    lstm_cell="basic_lstm_cell",
    has_offsets=True,
    trainer="estimator",
    logit_losses=True,
)

GENERATIONS = {row.name: row for row in (PAPER, NOVEMBER_2018, JANUARY_2019, MAGENTA_2, DRUMS)}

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
