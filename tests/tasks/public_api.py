"""Lists the public names, parameters and flags of whichever estimator-trainer is imported."""

import contextlib
import importlib
import inspect
import io
import pkgutil
import re

import estimator_trainer

_DOCUMENTED = [
    "estimator_trainer.audio.decode:read_audio",
    "transcription.data.midi_reader:read_midi",
    "transcription.metrics:piece_scores",
    "transcription.models.runs:load_model",
    "transcription.transcriber:Transcriber",
    *(f"transcription.train_util:{name}" for name in ("train", "evaluate", "test")),
]
_TRANSCRIPTION_COMMANDS = """check_data create_dataset create_dataset_maps create_tfrecords demo
    export infer render spectrogram_json train transcribe"""
_RECIPE_ACTIONS = {
    "speech": ["train", "eval", "infer", "produce"],
    "distillation": ["prepare", "train", "eval", "export"],
    "inversion": ["prepare", "train", "eval", "listen"],
}


def public_names():
    """Each as `module:name`, or `module:Class.member`."""
    names = list(_DOCUMENTED)
    for name in estimator_trainer.__all__:
        value = getattr(estimator_trainer, name)
        if inspect.ismodule(value):
            names += [f"{value.__name__}:{inner}" for inner in value.__all__]
        else:
            names.append(f"estimator_trainer:{name}")
    for name in list(names):
        value = pkgutil.resolve_name(name)
        if inspect.isclass(value) and _is_ours(value):
            members = {m for base in filter(_is_ours, value.__mro__) for m in vars(base)}
            names += [f"{name}.{member}" for member in members if not member.startswith("_")]
    return sorted(names)


def parameters_of(name):
    """[name, kind, default] for each. The default is `required`, its text, or None if it has none
    that is plain. What is no function or class of ours has no parameters."""
    value = pkgutil.resolve_name(name)
    if not (inspect.isroutine(value) or inspect.isclass(value)) or not _is_ours(value):
        return []
    try:
        parameters = inspect.signature(value).parameters.values()
    except ValueError:  # An exception class with no __init__ of its own.
        return []
    return [[p.name, p.kind.name, _default(p)] for p in parameters]


def command_flags():
    """The flags that each command's help lists, by its module and its action, if it has those."""
    commands = [f"transcription.cli.{name}" for name in _TRANSCRIPTION_COMMANDS.split()]
    commands.append("estimator_trainer.distributed.local_cluster")
    for recipe, actions in _RECIPE_ACTIONS.items():
        commands += [f"estimator_trainer.recipes.{recipe}.cli {action}" for action in actions]
    return {command: _flags(*command.split()) for command in commands}


def _flags(module, *action):
    with contextlib.redirect_stdout(io.StringIO()) as shown, contextlib.suppress(SystemExit):
        importlib.import_module(module).main([*action, "--help"])
    lines = [line for line in shown.getvalue().splitlines() if line.startswith("  -")]
    return sorted(re.findall(r"--(?:\[no\])?(\w+)", "\n".join(lines)))


def _default(parameter):
    if parameter.default is parameter.empty:
        return "required"
    is_plain = isinstance(parameter.default, str | int | float | tuple | None)
    return repr(parameter.default) if is_plain else None


def _is_ours(value):
    return (getattr(value, "__module__", None) or "").startswith(("estimator_", "transcription"))
