"""The table of configs: ours, and those that a user names or has installed.

It imports no TensorFlow, so a misspelt name is caught at once.
"""

from __future__ import annotations

import copy
import importlib
import importlib.metadata
import os
import pkgutil
import re
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any, NamedTuple

from estimator_trainer import CheckpointArrays, HParams
from estimator_trainer.errors import UserError, did_you_mean
from transcription.models.family import Family
from transcription.models.harmonic import defaults as harmonic
from transcription.models.onsets_frames import generations

if TYPE_CHECKING:
    from transcription.models.graph import FamilyGraph
    from transcription.models.onnx_graph import OnnxGraph

_ENTRY_POINTS = "transcription.configs"


class OnnxForm(NamedTuple):
    """A network written a second time, for ONNX Runtime. Each field is a `"module:name"`.

    Attributes:
        graph: The `FamilyGraph` that it equals. A config with another graph does not use it.
        build: From a family and a checkpoint's arrays to an `OnnxGraph`.
        recognise: `FamilyGraph.recognise` without TensorFlow, given a family first.
    """

    graph: str
    build: str
    recognise: str


@dataclass(frozen=True)
class Config:
    """A named model.

    Attributes:
        name: What runs store, and commands print. Letters, digits, `_`, `-` and `.`.
        family: Its `Family` subclass, or `"module:Class"` to import that only when needed.
        graph: Its `FamilyGraph` subclass, likewise. A string keeps TensorFlow out until then.
        defaults: Each hparam with its default. Training reads `batch_size`.
        default_steps: The step at which training ends, when no flag says when.
        onednn: Whether commands force oneDNN on. It speeds matrix products, but on AVX2 it slows
            convolutions 25 times.
        onnx_form: Lets it transcribe, and recognise its checkpoints, without TensorFlow.
        migrate_hparams: From the hparams that a run or an export has stored to those of today.
        renamed: For each other name that an override may use, the hparam's name.
        fine_tuning: Hparams that a warm start takes in place of its source's. Overrides still win.
    """

    name: str
    family: type[Family] | str
    graph: type[FamilyGraph] | str
    defaults: Mapping[str, Any]
    default_steps: int = 1_000_000
    onednn: bool = False
    onnx_form: OnnxForm | None = None
    migrate_hparams: Callable[[Mapping[str, Any]], dict[str, Any]] = dict
    renamed: Mapping[str, str] = field(default_factory=dict)
    fine_tuning: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[\w.-]+", self.name):
            raise UserError(f"A config's name has only letters, digits and _-. : {self.name!r}.")
        if "batch_size" not in self.defaults:
            raise UserError(f"Config {self.name} needs a batch_size among its defaults.")

    @property
    def fixed_hparams(self) -> tuple[str, ...]:
        """The hparams that the weights depend on."""
        return _resolve(self.family).fixed_hparams

    @property
    def has_onnx_form(self) -> bool:
        """Whether its network runs, and its checkpoints are recognised, without TensorFlow."""
        return self.onnx_form is not None and self.onnx_form.graph == self.graph

    def hparams(self) -> HParams:
        """A fresh copy of the defaults."""
        return HParams(**copy.deepcopy(dict(self.defaults)))

    def make_family(self, hparams: HParams) -> Family:
        """The half of the model with these `hparams` that needs only NumPy."""
        return _resolve(self.family)(hparams)

    def make_graph(self, hparams: HParams, *, portable: bool = False) -> FamilyGraph:
        """The half that needs TensorFlow, with these `hparams`. A `portable` one is for export."""
        return _resolve(self.graph)(self.make_family(hparams), portable=portable)

    def make_onnx_graph(self, hparams: HParams, checkpoint: str) -> OnnxGraph:
        """The network in ONNX, with the weights of `checkpoint`, if it `has_onnx_form`."""
        assert self.onnx_form and self.has_onnx_form
        build = _resolve(self.onnx_form.build)
        return build(self.make_family(hparams), CheckpointArrays(checkpoint))

    def recognise(self, checkpoint: str, preferred: bool) -> dict[str, Any] | None:
        """See `FamilyGraph.recognise`."""
        if self.onnx_form and self.has_onnx_form:
            recognise = _resolve(self.onnx_form.recognise)
            return recognise(self.make_family(self.hparams()), checkpoint, preferred)
        return self.make_graph(self.hparams()).recognise(checkpoint, preferred)


_HARMONIC = OnnxForm(
    "transcription.models.harmonic.graph:HarmonicGraph",
    "transcription.models.harmonic.onnx_form:onnx_form",
    "transcription.models.harmonic.checkpoints:recognise",
)
_ONSETS_FRAMES = OnnxForm(
    "transcription.models.onsets_frames.graph:OnsetsFramesGraph",
    "transcription.models.onsets_frames.onnx_form:onnx_form",
    "transcription.models.onsets_frames.checkpoints:recognise",
)


def _onsets_frames(generation: generations.Generation, family: str, steps: int) -> Config:
    family = f"transcription.models.onsets_frames.family:{family}"
    name, hparams = generation.name, generation.hparams
    return Config(name, family, _ONSETS_FRAMES.graph, hparams, steps, onnx_form=_ONSETS_FRAMES)


CONFIGS = {
    config.name: config
    for config in (
        _onsets_frames(generations.PAPER, "Paper", 50_000),
        _onsets_frames(generations.NOVEMBER_2018, "November2018", 50_000),
        _onsets_frames(generations.JANUARY_2019, "January2019", 1_000_000),
        _onsets_frames(generations.MAGENTA_2, "Magenta2", 1_000_000),
        _onsets_frames(generations.DRUMS, "Drums", 1_000_000),
        Config(
            "harmonic",
            "transcription.models.harmonic.family:Harmonic",
            _HARMONIC.graph,
            harmonic.HPARAMS,
            harmonic.DEFAULT_STEPS,
            onednn=True,
            onnx_form=_HARMONIC,
            migrate_hparams=harmonic.migrate_hparams,
            renamed=harmonic.RENAMED_HPARAMS,
            fine_tuning=harmonic.FINE_TUNING_HPARAMS,
        ),
    )
}

# The user's own configs that this process was asked for, by name.
_chosen: dict[str, Config] = {}


def choose_config(choice: str | Config) -> Config:
    """The config that the user asks for. From then on `get_config` knows it by its name.

    This may import code, so it is never called with what a file says.

    Args:
        choice: A config, its name, or where to find it: `module:VARIABLE` or `file.py:VARIABLE`.
    """
    if isinstance(choice, str) and ":" not in choice:
        return get_config(choice)
    config = _import_config(choice) if isinstance(choice, str) else choice
    if CONFIGS.get(config.name, config) != config:
        raise UserError(f"The name {config.name!r} is that of a built-in config. Rename yours.")
    _chosen[config.name] = config
    return config


def get_config(name: str) -> Config:
    """The built-in, chosen or installed config that has this `name`, which may come from a file."""
    if config := CONFIGS.get(name) or _chosen.get(name):
        return config
    installed = {
        entry.name: entry for entry in importlib.metadata.entry_points(group=_ENTRY_POINTS)
    }
    if name in installed:
        config = choose_config(installed[name].value)
        if config.name != name:
            raise UserError(f"The entry point {name!r} must have its config's name, {config.name}.")
        return config
    names = list(dict.fromkeys([*CONFIGS, *_chosen, *installed]))
    raise UserError(
        f"Unknown --config {name!r}.{did_you_mean(name, names)} The configs are "
        f"{', '.join(names)}. For a model of your own, give --config=MODULE:VARIABLE."
    )


def _resolve(class_or_name: Any) -> Any:
    if not isinstance(class_or_name, str):
        return class_or_name
    try:
        return pkgutil.resolve_name(class_or_name)
    except ModuleNotFoundError as error:
        raise UserError(f"The model's class {class_or_name} can't be imported: {error}.") from None


def _import_config(choice: str) -> Config:
    source, _, variable = choice.rpartition(":")
    try:
        module = _import_file(Path(source)) if source.endswith(".py") else _import_module(source)
    except ModuleNotFoundError as error:
        raise UserError(f"--config={choice} can't be imported: {error}.") from None
    configs = {name: value for name, value in vars(module).items() if isinstance(value, Config)}
    if variable not in configs:
        hint = did_you_mean(variable, configs)
        raise UserError(f"--config={choice}: {source} has no Config named {variable!r}.{hint}")
    return configs[variable]


def _import_module(name: str) -> ModuleType:
    if not all(part.isidentifier() for part in name.split(".")):
        raise UserError(f"--config: {name!r} is neither a module's name nor a .py file.")
    # Unlike `python -m`, a console command doesn't look in the working directory.
    _search_in(Path.cwd())
    return importlib.import_module(name)


def _import_file(path: Path) -> ModuleType:
    """As a module of its folder, so that it can import the files beside it."""
    path = path.expanduser()
    if not path.is_file():
        raise UserError(f"--config: {path} does not exist. Check the path.")
    _search_in(path.absolute().parent)
    module = importlib.import_module(path.stem)
    if not path.samefile(getattr(module, "__file__", None) or os.devnull):
        raise UserError(f"--config: another module is already called {path.stem}. Rename {path}.")
    return module


def _search_in(folder: Path) -> None:
    """Last, so that none of the user's files takes the place of a library."""
    if str(folder) not in sys.path:
        sys.path.append(str(folder))
