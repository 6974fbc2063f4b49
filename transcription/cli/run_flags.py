"""The flags that name a model, shared by the commands that use one."""

from __future__ import annotations

from estimator_trainer.cli.flags import Args, Flags
from estimator_trainer.cli.runtime import start_tensorflow
from estimator_trainer.errors import UserError
from transcription.models.configs import CONFIGS, Config
from transcription.models.runs import (
    Model,
    RunFolders,
    expected_config,
    load_model,
    refuse_bad_hparams,
)

__all__ = [
    "add_model_flags",
    "add_trained_model_flags",
    "checked_config",
    "named_run",
    "open_trained_model",
    "refuse_remote_master",
]


def add_model_flags(flags: Flags) -> None:
    flags.path("model_dir", None, "A run in Magenta 2's layout, with its checkpoints at the top.")
    flags.string("config", None, f"One of {', '.join(CONFIGS)}. A run or checkpoint knows its own.")
    flags.string("hparams", "", "Overrides, such as batch_size=4,num_filters=[8,8,16].")
    flags.path("checkpoint_path", None, "A checkpoint to use instead of the run's newest.")


def add_trained_model_flags(flags: Flags) -> None:
    """The flags of every generation's transcribe and infer commands, apart from `--run_dir`."""
    add_model_flags(flags)
    flags.path("acoustic_run_dir", None, "The 2018 name for the run's folder.")
    flags.path("acoustic_checkpoint_filename", None, "The 2018 name for --checkpoint_path.")
    for head in ("onset", "frame"):
        flags.number(f"{head}_threshold", None, f"The probability above which {head}s count.", 0)


def named_run(run_dir: str | None, model_dir: str | None) -> RunFolders | None:
    if run_dir and model_dir:
        raise UserError("Both --model_dir and a run folder were given. Give one.")
    if model_dir:
        return RunFolders.of_model_dir(model_dir)
    return RunFolders.of_run_dir(run_dir) if run_dir else None


def checked_config(args: Args, run: RunFolders | None, source: str | None) -> Config:
    """The config to expect, after refusing a misspelt one or hparam without TensorFlow."""
    config = expected_config(args.config, run, source)
    refuse_bad_hparams(args.hparams, config, certain=bool(args.config))
    return config


def open_trained_model(args: Args, run_dir: str | None) -> Model:
    """Starts TensorFlow, and finds the model that `add_trained_model_flags` name."""
    if run_dir and args.acoustic_run_dir:
        raise UserError("Both --run_dir and --acoustic_run_dir were given. Give one.")
    run = named_run(run_dir or args.acoustic_run_dir, args.model_dir)
    checkpoint = args.checkpoint_path or args.acoustic_checkpoint_filename
    start_tensorflow(args.log, checked_config(args, run, checkpoint).onednn)
    model = load_model(run, checkpoint, args.config, args.hparams)
    for head in ("onset", "frame"):
        if (threshold := getattr(args, f"{head}_threshold")) is not None:
            model.hparams.set_hparam(f"predict_{head}_threshold", threshold)
    return model


def refuse_remote_master(master: str) -> None:
    if master not in ("", "local"):
        raise UserError("--master is not supported. Describe a cluster in TF_CONFIG instead.")
