"""The hparams, their limits, and the configs that a new run can start from."""

import math
from collections.abc import Callable, Iterable
from typing import Any

from estimator_trainer import HParams
from estimator_trainer.errors import UserError, did_you_mean

EFFECTS = ("noise", "masking", "pitch", "speed")

# The numbers in a batch depend on these.
_FEATURES: dict[str, Any] = {
    "sample_rate": 0,  # 0 is the training clips' own, up to 16 kHz.
    "frame_ms": 25.0,
    "stride_ms": 10.0,
    "input_type": "logfbank",
    "num_audio_features": 40,
    "preemphasis": 0.97,
    "normalize_signal": True,
    "normalize_feature": True,
    "normalize_per_feature": False,
    "delta": False,
    "delta_delta": False,
    "pad_to": 1,
}
FEATURE_HPARAMS = tuple(_FEATURES)

# The weights depend on these.
_FIXED: dict[str, Any] = {
    **_FEATURES,
    "trainable_kernel": False,
    "add_wav_info": False,
    "only_chinese": False,
    "objective": "ctc",
    "encoder": "conformer",
    # Conformer.
    "reduction_factor": 2,
    "subsampling_channels": 24,  # 0 is dmodel.
    "dmodel": 96,
    "num_blocks": 3,
    "num_heads": 4,
    "head_size": 24,
    "kernel_size": 15,
    "fc_factor": 0.5,
    # DeepSpeech2.
    "conv_channels": [32, 64],
    "conv_time_kernels": [5, 5],
    "conv_freq_kernels": [11, 11],
    "conv_time_strides": [2, 1],
    "conv_freq_strides": [2, 2],
    "rnn_type": "gru",
    "rnn_layers": 1,
    "rnn_units": 128,
    "rnn_bidirectional": True,
    "row_conv_width": 8,
    "fc_units": [128],
    "bn_epsilon": 1e-3,
    # Transducer.
    "embed_dim": 64,
    "num_lstms": 1,
    "lstm_units": 96,
    "joint_dim": 128,
    # Attention decoder.
    "embedding_hidden_size": 64,
    "layer_norm_eps": 1e-6,
    "n_prenet_layers": 2,
    "prenet_units": 64,
    "prenet_activation": "mish",
    "n_lstm_decoder": 1,
    "decoder_lstm_units": 128,
    "attention_dim": 64,
    "attention_filters": 8,
    "attention_kernel": 15,
}
FIXED_HPARAMS = tuple(_FIXED)

_FREE: dict[str, Any] = {
    "use_mel_layer": False,
    "blank_at_zero": False,
    "beam_width": 1,
    "wav_max_duration": 30.0,
    # Regularisation.
    "dropout": 0.1,
    "conv_dropout": 0.1,
    "rnn_dropout": 0.1,
    "fc_dropout": 0.1,
    "embed_dropout": 0.0,
    "prenet_dropout_rate": 0.1,
    "initializer_range": 0.02,
    "guide_attention": True,
    "bn_momentum": 0.95,
    "regularizer_scale": 0.0,
    # Augmentation.
    "time_stretch_ratio": 0.15,
    "noise_level_min": -90.0,
    "noise_level_max": -46.0,  # -inf is no noise.
    "freq_masks": 2,
    "freq_mask_bands": 6,
    "time_masks": 1,
    "time_mask_frames": 6,
    **{f"augment_{effect}": False for effect in EFFECTS},
    "noise_snr": [0.0, 15.0],
    "noise_dir": "",
    "masking_zone": [0.1, 0.9],
    "mask_ratio": 0.3,
    "mask_with_noise": True,
    "pitch_zone": [0.0, 1.0],
    "pitch_factor": [-1.0, 3.0],
    "speed_factor": [0.5, 2.0],
    # Optimisation.
    "optimizer": "adam",
    "learning_rate": 0.002,
    "lr_policy": "budget",
    "warmup_steps": 200,  # 0 is a tenth of the run.
    "decay_steps": 0,  # 0 is the whole run.
    "decay_power": 2.0,
    "momentum": 0.9,
    "beta_1": 0.9,
    "beta_2": 0.98,
    "epsilon": 1e-6,
    "clip_norm": 5.0,
    "larc_eta": 0.0,
    "iter_size": 1,
    "dtype": "float32",
    "loss_scaling": True,
    # The run.
    "seed": 0,
    "batch_size": 32,
    "num_gpus": 1,
    "num_epochs": 0,
    "shuffle": True,
    "sorted_batches": 8,
    "save_checkpoint_steps": 0,
    "keep_checkpoint_max": 10,
    "save_summaries_steps": 100,
    "summarize_variables": False,
    "print_loss_steps": 200,
    "print_samples_steps": 1000,
    "eval_steps": 1000,
    "eval_batches": 0,
}

_ORIGINALS = {
    "sample_rate": 16000,
    "time_stretch_ratio": 0.0,
    "noise_level_max": -math.inf,
    "freq_masks": 0,
    "time_masks": 0,
    "warmup_steps": 0,
    "clip_norm": 0.0,
    "sorted_batches": 1,
}

CONFIGS: dict[str, dict[str, Any]] = {
    "small": {},
    "openseq2seq": _ORIGINALS
    | {"encoder": "deepspeech2", "bn_momentum": 0.1, "pad_to": 8, "preemphasis": 0.0}
    | {"input_type": "spectrogram", "frame_ms": 20.0, "num_audio_features": 160}
    | {"conv_dropout": 0.0, "rnn_dropout": 0.0, "loss_scaling": False}
    | {"optimizer": "momentum", "learning_rate": 0.001, "larc_eta": 0.001}
    | {"lr_policy": "polynomial", "decay_steps": 500, "num_epochs": 111, "batch_size": 10}
    | {"save_summaries_steps": 10, "print_loss_steps": 10, "print_samples_steps": 20}
    | {"eval_steps": 50, "save_checkpoint_steps": 50, "summarize_variables": True},
    "tensorflow_asr": _ORIGINALS
    | {"num_audio_features": 80, "use_mel_layer": True, "add_wav_info": True}
    | {"wav_max_duration": 7.0, "only_chinese": True, "objective": "transducer"}
    | {"reduction_factor": 4, "subsampling_channels": 0, "dmodel": 144, "num_blocks": 16}
    | {"head_size": 36, "kernel_size": 32, "bn_momentum": 0.99}
    | {"embed_dim": 256, "lstm_units": 320, "joint_dim": 1024}
    | {"embedding_hidden_size": 512, "prenet_units": 256, "prenet_dropout_rate": 0.5}
    | {"decoder_lstm_units": 256, "attention_dim": 128}
    | {"attention_filters": 32, "attention_kernel": 31}
    | {"augment_masking": True, "augment_pitch": True, "augment_speed": True}
    | {"optimizer": "adamax", "learning_rate": 1e-4, "lr_policy": "constant"}
    | {"batch_size": 8, "num_epochs": 10, "eval_steps": 500, "eval_batches": 10}
    | {"save_checkpoint_steps": 500, "save_summaries_steps": 300, "print_loss_steps": 300},
}

_CHOICES = {
    "input_type": ("logfbank", "mfcc", "spectrogram"),
    "objective": ("ctc", "las", "transducer", "multitask"),
    "encoder": ("conformer", "deepspeech2"),
    "rnn_type": ("gru", "lstm"),
    "prenet_activation": ("mish", "relu"),
    "optimizer": ("adam", "adamax", "momentum"),
    "lr_policy": ("budget", "constant", "polynomial", "warmup"),
    "dtype": ("float32", "float16", "mixed"),
}
_ANY_SIGN = "noise_level_min noise_level_max"
_FRACTIONS = """dropout conv_dropout rnn_dropout fc_dropout embed_dropout prenet_dropout_rate
    bn_momentum momentum beta_1 beta_2 time_stretch_ratio"""
_SHARES = "preemphasis mask_ratio masking_zone pitch_zone"
_MAY_BE_ZERO = """subsampling_channels rnn_layers row_conv_width n_prenet_layers
    regularizer_scale freq_masks freq_mask_bands time_masks time_mask_frames warmup_steps
    decay_steps clip_norm larc_eta seed num_epochs save_checkpoint_steps keep_checkpoint_max
    save_summaries_steps print_samples_steps eval_steps eval_batches"""
_RULES: dict[str, tuple[Callable[[float], bool], str]] = {
    **dict.fromkeys(_ANY_SIGN.split(), (lambda x: x < math.inf, "finite")),
    **dict.fromkeys(_FRACTIONS.split(), (lambda x: 0 <= x < 1, "at least 0 and below 1")),
    **dict.fromkeys(_SHARES.split(), (lambda x: 0 <= x <= 1, "from 0 to 1")),
    **dict.fromkeys(_MAY_BE_ZERO.split(), (lambda x: 0 <= x < math.inf, "0 or more")),
    "pitch_factor": (lambda x: -24 <= x <= 24, "from -24 to 24 semitones"),
    "noise_snr": (lambda x: -100 <= x <= 200, "from -100 to 200 dB"),
    "speed_factor": (lambda x: 0.1 <= x <= 10, "from 0.1 to 10"),
    "sample_rate": (lambda x: x == 0 or 1000 <= x <= 192_000, "0, or from 1000 to 192000"),
    "frame_ms": (lambda x: 2 <= x <= 1000, "from 2 to 1000"),
    "stride_ms": (lambda x: 1 <= x <= 1000, "from 1 to 1000"),
}
_POSITIVE: tuple[Callable[[float], bool], str] = (lambda x: 0 < x < math.inf, "more than 0")
_RANGES = ("noise_snr", "masking_zone", "pitch_zone", "pitch_factor", "speed_factor")
_CONV_LISTS = [name for name in _FIXED if name.startswith("conv_")]


def default_hparams(config: str) -> HParams:
    return HParams(**_FIXED, **_FREE).override_from_dict(CONFIGS[config])


def check_hparams(hp: HParams) -> None:
    """Raises `UserError` for a value out of range, and puts each choice in lower case."""
    for name, choices in _CHOICES.items():
        hp.set_hparam(name, value := hp.get(name).lower())
        if value not in choices:
            hint = did_you_mean(value, choices)
            raise UserError(f"The hparam {name} is {value!r}, not {' or '.join(choices)}.{hint}")
    for name, value in hp.values().items():
        allowed, wanted = _RULES.get(name, _POSITIVE)
        if not all(map(allowed, _numbers(value))):
            raise UserError(f"The hparam {name} must be {wanted}, not {value}.")
    for name in _RANGES:
        if len(hp.get(name)) != 2 or hp.get(name)[0] > hp.get(name)[1]:
            raise UserError(f"The hparam {name} takes [low,high], not {hp.get(name)}.")
    _check_together(hp)


def _check_together(hp: HParams) -> None:
    if len({len(hp.get(name)) for name in _CONV_LISTS}) > 1:
        raise UserError(f"The hparams {', '.join(_CONV_LISTS)} need an item for each layer.")
    if hp.noise_level_max > -math.inf and not -math.inf < hp.noise_level_min <= hp.noise_level_max:
        raise UserError("The hparam noise_level_min must be finite, and at most noise_level_max.")
    if hp.beam_width > 1 and hp.objective != "ctc":
        raise UserError(f"Beam search is for CTC. Set beam_width=1 for {hp.objective}.")
    if hp.trainable_kernel and (not hp.use_mel_layer or hp.input_type == "spectrogram"):
        raise UserError("trainable_kernel trains the mel filters: it needs use_mel_layer=true.")
    if hp.augment_noise and not hp.noise_dir:
        raise UserError("augment_noise needs the hparam noise_dir, a folder or list of recordings.")
    if any(hp.get(f"augment_{effect}") for effect in EFFECTS) and hp.batch_size % 2:
        raise UserError("With augment_*, half of a batch repeats the other: make batch_size even.")
    if hp.dtype == "float16" and hp.optimizer != "momentum":
        raise UserError(f"The state of {hp.optimizer} vanishes in float16. Use dtype=mixed.")


def _numbers(value: Any) -> Iterable[float]:
    items = value if isinstance(value, list) else [value]
    return [item for item in items if not isinstance(item, bool | str)]
