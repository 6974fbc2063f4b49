"""Run folders, and how a command learns which model a checkpoint belongs to.

A model's hparams are its config's defaults, then what the run stored (or, with nothing stored,
what the variables imply), then the user's overrides.
"""

from __future__ import annotations

import contextlib
import logging
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import estimator_trainer as et
from estimator_trainer.errors import UserError
from transcription.models.configs import CONFIGS, Config, choose_config, get_config
from transcription.models.family import Family

if TYPE_CHECKING:
    from transcription.models.graph import FamilyGraph

__all__ = [
    "BUNDLED",
    "DEFAULT_CONFIG",
    "Model",
    "Overrides",
    "RunFolders",
    "expected_config",
    "find_checkpoint",
    "load_model",
    "refuse_bad_hparams",
    "resolve_model",
]

_log = logging.getLogger(__name__)

BUNDLED = Path(__file__).resolve().parents[1] / "bundled"
DEFAULT_CONFIG = "onsets_frames_2018"

Overrides: TypeAlias = str | Mapping[str, Any] | et.HParams


@dataclass(frozen=True)
class RunFolders:
    """Where a run keeps its checkpoints, and the config that a new run there gets."""

    root: Path
    train: Path
    default_config: str

    @classmethod
    def of_run_dir(cls, run_dir: str | Path) -> RunFolders:
        return cls(Path(run_dir), Path(run_dir, "train"), DEFAULT_CONFIG)

    @classmethod
    def of_model_dir(cls, model_dir: str | Path) -> RunFolders:
        """Magenta 2's layout, which has no `train` folder."""
        return cls(Path(model_dir), Path(model_dir), "onsets_frames")

    def checkpoints(self) -> Path:
        """The checkpoints' folder: `train`, unless the run turns out to have the other layout."""
        candidates = (self.train, self.root, self.root / "train")
        return next(filter(et.holds_checkpoint, candidates), self.train)

    def find_checkpoint(self, path: str | None = None) -> str:
        """The newest checkpoint, or that at `path`, which may be a file name inside the run."""
        if path and _is_path(path):
            return find_checkpoint(path)
        return et.find_checkpoint(str(self.checkpoints() / (path or "")))


@dataclass(frozen=True)
class Model:
    """A config with its hparams, and the checkpoint that they were worked out for, if any."""

    config: Config
    hparams: et.HParams
    checkpoint: str | None = None

    def family(self) -> Family:
        """The half of the model that needs only NumPy."""
        return self.config.make_family(self.hparams)

    def graph(self, *, portable: bool = False) -> FamilyGraph:
        """The half that needs TensorFlow. A `portable` one is for export."""
        return self.config.make_graph(self.hparams, portable=portable)

    def record(self) -> et.RunRecord:
        return et.RunRecord(self.config.name, self.hparams.values())

    @contextlib.contextmanager
    def explaining_mismatch(self) -> Iterator[None]:
        """Adds the likely config to the error of a checkpoint that doesn't fit."""
        try:
            yield
        except et.CheckpointMismatchError as error:
            found = _stored(error.checkpoint) or _recognise(error.checkpoint, self.config.name)
            if found is None:
                raise UserError(f"{error} It is no checkpoint of a known config.") from None
            config = get_config(found.config)
            sizes = ",".join(
                f"{name}={value}".replace(" ", "").lower()
                for name, value in found.hparams.items()
                if name in config.fixed_hparams and value != config.defaults[name]
            )
            flags = f"--config={config.name}" + (f" --hparams={sizes}" if sizes else "")
            raise UserError(f"{error} The checkpoint looks like {flags}.") from None


def load_model(
    run_dir: str | Path | RunFolders | None = None,
    checkpoint_path: str | None = None,
    config: str | Config | None = None,
    hparams: Overrides = "",
) -> Model:
    """A trained model. With neither a run nor a checkpoint, it is the bundled one."""
    if run_dir is None:
        return resolve_model(find_checkpoint(checkpoint_path or "bundled"), config, hparams)
    run = run_dir if isinstance(run_dir, RunFolders) else RunFolders.of_run_dir(run_dir)
    return resolve_model(run.find_checkpoint(checkpoint_path), config, hparams, run.default_config)


def resolve_model(
    checkpoint: str | None,
    config: str | Config | None,
    hparams: Overrides,
    default_config: str = DEFAULT_CONFIG,
) -> Model:
    """The model of `checkpoint`, or a new one. An explicit `config` is never second-guessed."""
    config = choose_config(config).name if config else None
    if not isinstance(hparams, str):
        hparams = hparams.values() if isinstance(hparams, et.HParams) else hparams
        default_config = max(
            [default_config, *CONFIGS], key=lambda name: _likeness(CONFIGS[name], hparams)
        )
    record = _stored(checkpoint) if checkpoint else None
    recognised = bool(checkpoint) and (record is None or config not in (None, record.config))
    if checkpoint and recognised:
        record = _recognise(checkpoint, config or default_config)
        if record:
            _log.info("The variables of %s are those of config %s.", checkpoint, record.config)
    chosen = get_config(config or (record.config if record else default_config))
    values = chosen.hparams()
    if record and record.config == chosen.name:
        values.override_from_dict(record.hparams)
    if isinstance(hparams, str):
        values.parse(hparams)
    else:
        # A whole set of hparams says nothing by its defaults, so they don't undo what was found.
        values.override_from_dict(
            {k: v for k, v in hparams.items() if not (recognised and chosen.defaults.get(k) == v)}
        )
    return Model(chosen, values, checkpoint)


def expected_config(config: str | None, run: RunFolders | None, source: str | None) -> Config:
    """The config that a command will most likely use, worked out without TensorFlow.

    `source` is a checkpoint as the user named it, which goes before the run's own.
    """
    if config:
        return choose_config(config)
    if source == "bundled" or not (source or run):
        folder = BUNDLED
    elif run and not (source and _is_path(source)):
        folder = run.checkpoints()
    else:
        path = Path(str(source))
        folder = RunFolders.of_model_dir(path).checkpoints() if path.is_dir() else path.parent
    record = et.RunRecord.load(folder) if et.holds_checkpoint(folder) else None
    return get_config(record.config if record else run.default_config if run else DEFAULT_CONFIG)


def refuse_bad_hparams(hparams: str, expected: Config, certain: bool) -> None:
    """Raises at once if `hparams` fits neither the `expected` config nor, if in doubt, another."""
    errors = []
    for candidate in [expected] if certain else [expected, *CONFIGS.values()]:
        try:
            candidate.hparams().parse(hparams)
        except UserError as error:
            errors.append(error)
        else:
            return
    raise errors[0]


def find_checkpoint(path: str) -> str:
    """The checkpoint that `path` means: one of its files, its folder, a run, or `bundled`."""
    if path == "bundled":
        return et.find_checkpoint(str(BUNDLED))
    if Path(path).is_dir():
        return et.find_checkpoint(str(RunFolders.of_model_dir(path).checkpoints()))
    return et.find_checkpoint(path)


def _is_path(name: str) -> bool:
    """Whether `name` stands by itself, and is not that of a file inside a run."""
    path = Path(name)
    return (
        name == "bundled"
        or path.parent != Path()
        or path.exists()
        or Path(f"{name}.index").exists()
    )


def _stored(checkpoint: str) -> et.RunRecord | None:
    return et.RunRecord.load(Path(checkpoint).parent)


def _recognise(checkpoint: str, preferred: str) -> et.RunRecord | None:
    for name in (preferred, *CONFIGS):
        config = get_config(name)
        found = config.recognise(checkpoint, name == preferred)
        if found is not None:
            return et.RunRecord(name, found)
    return None


def _likeness(config: Config, hparams: Mapping[str, Any]) -> tuple[int, int]:
    """How many of the names the config has, then for how many of them the value is its default."""
    known = [name for name in hparams if name in config.defaults]
    whole = len(known) > len(config.defaults) // 2
    return len(known), whole * sum(config.defaults[name] == hparams[name] for name in known)
