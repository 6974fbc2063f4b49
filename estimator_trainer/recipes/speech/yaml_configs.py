"""TensorflowASR's `--data_config` and `--model_config` files, as our hparams and flags."""

import logging
import re
import reprlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import yaml

from estimator_trainer import HParams
from estimator_trainer.data.tables import read_text
from estimator_trainer.errors import UserError, did_you_mean
from estimator_trainer.recipes.speech.configs import EFFECTS, default_hparams

_log = logging.getLogger(__name__)

_Values = dict[str, Any]

_MAX_MEGABYTES = 1
_MAX_ALIASES = 30  # Each can double the size of what is loaded.
_SAMPLE_HOST = "1.127.0.1"
_MESSAGE_KEYS = ["feature", "wavs", "input_length", "label", "label_length"]
_MODEL_NAME = re.compile(r"(multi(?:task)?)?(conformer|deepspeech2)?(ctc|las|transducer)?")
_RUNNING, _REDIS = "learning_config.running_config", "learning_config.redis_config"


def _section(section: str, same: str = "", **renamed: str) -> dict[str, str]:
    names = {name: name for name in same.split()} | renamed
    return {f"{section}.{theirs}": ours for theirs, ours in names.items()}


_TRANSDUCER = "embed_dim embed_dropout num_lstms lstm_units joint_dim"
_HPARAMS = {
    **_section(
        "speech_config",
        """sample_rate frame_ms stride_ms preemphasis normalize_signal normalize_feature
        normalize_per_feature delta delta_delta use_mel_layer trainable_kernel add_wav_info
        only_chinese wav_max_duration""",
        num_feature_bins="num_audio_features",
        feature_type="input_type",
    ),
    **_section("decoder_config", "blank_at_zero beam_width"),
    **_section("decoder4_config", "blank_at_zero beam_width"),
    **{f"augments_config.{effect}.active": f"augment_{effect}" for effect in EFFECTS},
    **_section("augments_config.noise", snr="noise_snr"),
    **_section("augments_config.masking", "mask_ratio mask_with_noise", zone="masking_zone"),
    **_section("augments_config.pitch", zone="pitch_zone", factor="pitch_factor"),
    **_section("augments_config.speed", factor="speed_factor"),
    **_section(
        _RUNNING,
        "batch_size num_epochs guide_attention",
        log_interval_steps="print_loss_steps",
        eval_interval_steps="eval_steps",
        save_interval_steps="save_checkpoint_steps",
        eval_steps_per_batches="eval_batches",
    ),
    **{
        key: name
        for section in ("optimizer_config", "learning_config.optimizer_config")
        for key, name in _section(
            section,
            "learning_rate beta_1 beta_2 epsilon warmup_steps",
            beta1="beta_1",
            beta2="beta_2",
        ).items()
    },
    **_section(
        "model_config",
        f"""dmodel reduction_factor num_blocks head_size num_heads kernel_size fc_factor dropout
        {_TRANSDUCER}""",
    ),
    **_section("model_config.transducer_decoder", _TRANSDUCER),
    **_section(
        "model_config.las_decoder",
        """embedding_hidden_size initializer_range layer_norm_eps n_prenet_layers prenet_units
        prenet_activation prenet_dropout_rate n_lstm_decoder decoder_lstm_units attention_dim
        attention_filters attention_kernel""",
    ),
    **_section("model_config.conv_conf", "conv_dropout", conv_filters="conv_channels"),
    **_section(
        "model_config.rnn_conf", "rnn_layers rnn_type rnn_units rnn_bidirectional rnn_dropout"
    ),
    **_section("model_config.fc_conf", "fc_units fc_dropout"),
}
_PATHS = {
    **_section("speech_config", train_list="manifest", eval_list="eval_manifest"),
    **{f"decoder{n}_config.vocabulary": f"head{n}_vocab_file" for n in (1, 2, 3)},
    "decoder_config.vocabulary": "vocab_file",
    "decoder4_config.vocabulary": "vocab_file",
    f"{_RUNNING}.outdir": "run_dir",
}
_QUEUE = _section(_REDIS, "use_redis redis_port", redis_ip="redis_host", data_name="redis_list")
# Keys of which we support one value.
_ONLY: dict[str, object] = {
    "speech_config.pitch": False,
    "model_config.enable_tflite_convertible": False,
    "model_config.conv_conf.conv_type": 2,
    "model_config.las_decoder.n_classes": "None",
    **{f"decoder{n}_config.beam_width": 1 for n in (1, 2, 3)},
    f"{_REDIS}.data_dict_key": _MESSAGE_KEYS,
}
_SUPERSEDED = {
    "speech_config.reduction_factor": "the model's time reduction is used",
    f"{_RUNNING}.train_steps_per_batches": "it had none in TensorflowASR either",
    "augments_config.noise.sample_rate": "effects work at speech_config.sample_rate",
    "augments_config.pitch.sample_rate": "effects work at speech_config.sample_rate",
    **{f"decoder{n}_config.blank_at_zero": "that of decoder4_config is used" for n in (1, 2, 3)},
}


def read_yaml(paths: Sequence[Path]) -> tuple[_Values, _Values]:
    """The hparams and the flags that the files set. A later file overrides an earlier."""
    hp: _Values = {}
    flags: _Values = {}
    entries = [(path, *entry) for path in paths for entry in _flat(_load(path))]
    known = {*_HPARAMS, *_PATHS, *_QUEUE, *_ONLY, *_SUPERSEDED, *_SPECIAL}
    if unknown := [(path, key) for path, key, _ in entries if key.lower() not in known]:
        listed = ", ".join(f"{key} in {path}" for path, key in unknown[:50])
        hint = did_you_mean(unknown[0][1], known) if len(unknown) == 1 else ""
        raise UserError(f"These keys are not supported, so remove them: {listed}.{hint}")
    # The special keys come last, since they depend on others.
    for path, key, value in sorted(entries, key=lambda entry: entry[1].lower() in _SPECIAL):
        try:
            _apply(key.lower(), value, path.parent, hp, flags)
        except UserError as error:
            raise UserError(f"{path}, {key}: {error}") from None
    _choose_schedule(hp)
    if not flags.pop("use_redis", False):
        flags.pop("redis_host", None)
    elif flags.get("redis_host", _SAMPLE_HOST) == _SAMPLE_HOST:
        flags["redis_host"] = ""  # The sample's address is public, and nobody means it.
    return hp, flags


def _apply(key: str, value: Any, folder: Path, hp: _Values, flags: _Values) -> None:
    if key in _HPARAMS:
        _set(hp, _HPARAMS[key], value)
        if _HPARAMS[key] == "print_loss_steps":
            hp["save_summaries_steps"] = hp["print_loss_steps"]
    elif key in _PATHS:
        flags[_PATHS[key]] = _path(value, folder)
    elif key in _QUEUE:
        _set(flags, _QUEUE[key], value)
    elif key in _SUPERSEDED:
        _log.info("%s has no effect: %s.", key, _SUPERSEDED[key])
    elif key in _SPECIAL:
        _SPECIAL[key](hp, value, folder)
    elif ("None" if value is None else value) != _ONLY[key]:
        raise UserError(f"only {_ONLY[key]} is supported, not {reprlib.repr(value)}.")


def _set(values: _Values, name: str, value: Any) -> None:
    """YAML leaves `1e-9` and `(0.1,0.9)` as text, so every value goes through the hparam's type."""
    if value is None:
        raise UserError("it has no value.")
    items = value if isinstance(value, list) else [value]
    if any(not isinstance(item, str | int | float) for item in items):
        raise UserError(f"{reprlib.repr(value)} is not a number, a word or a list of them.")
    text = f"[{','.join(map(str, items))}]" if isinstance(value, list) else str(value)
    queue = {"use_redis": False, "redis_port": 0, "redis_host": "", "redis_list": ""}
    typed = HParams(**default_hparams("tensorflow_asr").values(), **queue)
    if isinstance(typed.get(name), str):
        values[name] = text
    elif re.fullmatch(r"[\w.+-]+|[(\[][\w.+\-, ]*[)\]]", text.strip()):
        values[name] = typed.parse(f"{name}={text.replace('(', '[').replace(')', ']')}").get(name)
    else:
        raise UserError(f"{reprlib.repr(value)} is not a number or a range such as (0.1,0.9).")


def _path(value: Any, folder: Path) -> str:
    """Beside the YAML file if it is there, else from the working directory as in the original."""
    if not isinstance(value, str) or not value or "\0" in value:
        raise UserError(f"{reprlib.repr(value)} is not a path.")
    path = Path(value.replace("\\", "/")).expanduser()
    return str(folder / path if (folder / path).exists() else path)


def _model_name(hp: _Values, value: Any, _: Path) -> None:
    match = _MODEL_NAME.fullmatch(value.lower()) if isinstance(value, str) else None
    if not match or not (match[1] or (match[2] and match[3])):
        raise UserError(
            f"{reprlib.repr(value)} is not supported. Join Conformer or DeepSpeech2 with CTC, LAS "
            "or Transducer, or use MultiTaskConformerLAS."
        )
    hp.update(encoder=match[2] or "conformer", objective="multitask" if match[1] else match[3])


def _mel_layer_type(hp: _Values, value: Any, _: Path) -> None:
    kind = value.lower() if isinstance(value, str) else None
    if kind not in ("melspectrogram", "spectrogram"):
        raise UserError(f"{reprlib.repr(value)} is not Melspectrogram or Spectrogram.")
    if hp.get("use_mel_layer", True):
        chosen = "spectrogram" if kind == "spectrogram" else "logfbank"
        if hp.get("input_type", chosen) != chosen:
            _log.info("speech_config.feature_type has no effect: mel_layer_type is used.")
        hp["input_type"] = chosen


def _conv_pairs(hp: _Values, name: str, value: Any) -> None:
    if not isinstance(value, list) or any(not isinstance(x, list) or len(x) != 2 for x in value):
        raise UserError("give a [time, frequency] pair for each layer.")
    for index, axis in enumerate(("time", "freq")):
        _set(hp, f"conv_{axis}_{name}", [pair[index] for pair in value])


_SPECIAL = {
    "model_config.name": _model_name,
    "speech_config.mel_layer_type": _mel_layer_type,
    "model_config.conv_conf.conv_kernels": lambda hp, x, _: _conv_pairs(hp, "kernels", x),
    "model_config.conv_conf.conv_strides": lambda hp, x, _: _conv_pairs(hp, "strides", x),
    "model_config.rnn_conf.rnn_rowconv": lambda hp, x, _: _set(hp, "row_conv_width", x or 0),
    "augments_config.noise.noises": lambda hp, x, folder: _set(hp, "noise_dir", _path(x, folder)),
}


def _choose_schedule(hp: _Values) -> None:
    if "warmup_steps" in hp and "learning_rate" in hp:
        _log.info(
            "warmup_steps has no effect beside learning_rate, unless lr_policy=warmup is set."
        )
    elif "warmup_steps" in hp:
        hp["lr_policy"] = "warmup"


def _flat(section: dict[Any, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in section.items():
        if isinstance(value, dict) and prefix.count(".") < 3:
            yield from _flat(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


class _Loader(yaml.SafeLoader):
    """Also refuses a key given twice, of which YAML would silently keep the last."""

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node = super().compose_mapping_node(anchor)
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    raise yaml.MarkedYAMLError(None, None, "a key is given twice", key.start_mark)
                seen.add(key.value)
        return node


def _load(path: Path) -> dict[Any, Any]:
    text = read_text(path, _MAX_MEGABYTES)
    try:
        if sum(isinstance(t, yaml.AliasToken) for t in yaml.scan(text, _Loader)) > _MAX_ALIASES:
            raise ValueError(f"it has over {_MAX_ALIASES} aliases")
        loaded = yaml.load(text, _Loader)
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        problem = " ".join(str(error).replace('"<unicode string>", ', "").split())
        raise UserError(f"{path} is not plain YAML: {problem}") from None
    if not isinstance(loaded, dict):
        raise UserError(f"{path} must hold sections such as speech_config or model_config.")
    return loaded
