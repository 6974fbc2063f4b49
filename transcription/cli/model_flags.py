"""The flags that name a model, shared by the commands that use one."""

from __future__ import annotations

import copy
import dataclasses
import functools

import estimator_trainer as et
from estimator_trainer.cli.flags import Args, Flags
from estimator_trainer.cli.runtime import keep_freed_memory, start_tensorflow
from estimator_trainer.errors import UserError
from estimator_trainer.runs.flags import refuse_empty
from transcription.inference.choice import candidates
from transcription.models.bundled import BUNDLED_MODELS, bundled_folder
from transcription.models.configs import CONFIGS, Config, choose_config, get_config
from transcription.models.runs import (
    Model,
    default_config_of,
    find_trained,
    open_run,
    resolve_model,
)

_WEIGHTS_FLAGS = (
    *("run_dir", "model_dir", "checkpoint_path"),
    *("acoustic_run_dir", "acoustic_checkpoint_filename"),
)


def add_model_flags(flags: Flags) -> None:
    """The flags of every command that takes a model, apart from `--run_dir`."""
    flags.string("model", None, f"A bundled model: {', '.join(BUNDLED_MODELS)}.")
    flags.path("model_dir", None, "A run in Magenta 2's layout, with its checkpoints at the top.")
    flags.string(
        "config",
        None,
        f"One of {', '.join(CONFIGS)}, or MODULE:VARIABLE for your own. A run stores its own.",
    )
    flags.string("hparams", "", "Overrides, such as batch_size=4,num_filters=[8,8,16].")
    flags.path("checkpoint_path", None, "A checkpoint to use instead of the run's newest.")


def add_trained_model_flags(flags: Flags) -> None:
    """Those, and the others of every generation's transcribe and infer commands."""
    add_model_flags(flags)
    flags.path("acoustic_run_dir", None, "The 2018 name for the run's folder.")
    flags.path("acoustic_checkpoint_filename", None, "The 2018 name for --checkpoint_path.")
    for head in ("onset", "frame"):
        flags.number(f"{head}_threshold", None, f"The probability above which {head}s count.", 0)


def named_run(run_dir: str | None, model_dir: str | None) -> et.Run | None:
    if run_dir and model_dir:
        raise UserError("Both --model_dir and a run folder were given. Give one.")
    if model_dir:
        return open_run(model_dir, flat=True)
    return open_run(run_dir) if run_dir else None


def bundled_model(args: Args, other_weights: object) -> et.Trained | None:
    """The checkpoint that `--model` names, if it is given. It excludes any `other_weights`."""
    if args.model is None:
        return None
    if other_weights:
        raise UserError("--model names bundled weights: give it or your own run, not both.")
    return open_run(bundled_folder(args.model)).checkpoint()


def checked_config(args: Args, run: et.Run | None, record: et.RunRecord | None) -> Config:
    """The config to expect, after refusing a misspelt one or hparam without TensorFlow.

    With neither `--config` nor a `record`, a checkpoint's variables may yet show another.
    """
    if args.config:
        configs = [choose_config(args.config)]
    elif record:
        configs = [get_config(record.config)]
    else:
        configs = [get_config(default_config_of(run)), *CONFIGS.values()]
    errors = []
    for candidate in configs:
        try:
            et.merge_hparams(candidate.hparams(), {}, args.hparams, renamed=candidate.renamed)
        except UserError as error:
            errors.append(error)
        else:
            return configs[0]
    raise errors[0]


def open_trained_model(args: Args, run_dir: str | None, *, with_tensorflow: bool = True) -> Model:
    """Finds the model that `add_trained_model_flags` name.

    Unless the command asks for TensorFlow, that starts only once the model can't do without.
    """
    refuse_empty(args, "run_dir", "model_dir", "acoustic_run_dir")
    refuse_empty(args, "checkpoint_path", "acoustic_checkpoint_filename")
    if run_dir and args.acoustic_run_dir:
        raise UserError("Both --run_dir and --acoustic_run_dir were given. Give one.")
    run = named_run(run_dir or args.acoustic_run_dir, args.model_dir)
    checkpoint = args.checkpoint_path or args.acoustic_checkpoint_filename
    trained = bundled_model(args, run or checkpoint) or find_trained(
        run, checkpoint, takes_export=True
    )
    config = checked_config(args, run, trained.record)
    if with_tensorflow or not config.has_onnx_form:
        start_tensorflow(args.log, config.onednn)
    model = resolve_model(trained, args.config, args.hparams, default_config_of(run))
    for head in ("onset", "frame"):
        if (threshold := getattr(args, f"{head}_threshold")) is not None:
            model.hparams.set_hparam(f"predict_{head}_threshold", threshold)
    keep_freed_memory()  # Or each chunk would fault the pages of its buffers in again.
    start = functools.partial(start_tensorflow, args.log, model.config.onednn)
    return dataclasses.replace(model, start_tensorflow=start)


def has_own_weights(args: Args) -> bool:
    """Whether a flag names a run, a checkpoint or an export."""
    return any(getattr(args, flag) is not None for flag in _WEIGHTS_FLAGS)


def open_models(args: Args, parts: bool = False) -> list[Model]:
    """What `open_transcriber` needs for those flags and `--run_dir`: two for `--model=auto`."""
    models = []
    for name in candidates(args.model, has_own_weights(args), parts):
        named = copy.copy(args)
        named.model = name
        models.append(open_trained_model(named, args.run_dir, with_tensorflow=False))
    return models


def refuse_remote_master(master: str) -> None:
    if master not in ("", "local"):
        raise UserError("--master is not supported. Describe a cluster in TF_CONFIG instead.")
