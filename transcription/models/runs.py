"""How a command learns which model a run or a checkpoint holds.

A model's hparams are its config's defaults, then what the run stored (or, with nothing stored,
what the variables imply), then the user's overrides.
"""

from __future__ import annotations

import contextlib
import logging
import os
import sys
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeAlias

import estimator_trainer as et
from estimator_trainer import storage
from estimator_trainer.errors import UserError
from estimator_trainer.storage import Place
from transcription.models.bundled import BUNDLED_MODELS, bundled_folder
from transcription.models.configs import CONFIGS, Config, choose_config, get_config
from transcription.models.exports import (
    edited_thresholds,
    export_metadata,
    find_export,
    is_export,
    read_export_record,
)
from transcription.models.family import Family

if TYPE_CHECKING:
    from transcription.models.graph import FamilyGraph

_log = logging.getLogger(__name__)

DEFAULT_CONFIG = "onsets_frames_2018"
#: The figure whose highest value makes a checkpoint its run's best.
BEST_METRIC = "scores/note_f1"
TASK_NAME = "transcription"

_MAGENTA_2_CONFIG = "onsets_frames"

Overrides: TypeAlias = str | Mapping[str, Any] | et.HParams


@dataclass(frozen=True)
class Model:
    """A config with its hparams, and the checkpoint or export that they are of, if any.

    A command sets `start_tensorflow`, which `open_backend` calls before it imports that.
    """

    config: Config
    hparams: et.HParams
    checkpoint: str | None = None
    start_tensorflow: Callable[[], None] | None = field(default=None, compare=False, repr=False)

    @property
    def is_export(self) -> bool:
        """Whether `checkpoint` is an ONNX file."""
        return is_export(self.checkpoint or "")

    def family(self) -> Family:
        """The half of the model that needs only NumPy."""
        return self.config.make_family(self.hparams)

    def graph(self, *, portable: bool = False) -> FamilyGraph:
        """The half that needs TensorFlow. A `portable` one is for export."""
        return self.config.make_graph(self.hparams, portable=portable)

    def to_onnx(self) -> bytes:
        """The network with its checkpoint's weights and its hparams, as an ONNX file's contents.

        Raises:
            MissingWeightsError: The checkpoint lacks a variable, or stores it in parts.
        """
        if self.is_export:
            return self.config.migrate_export(storage.read_bytes(str(self.checkpoint)) or b"")
        graph = self.config.make_onnx_graph(self.hparams, str(self.checkpoint))
        return graph.serialized(export_metadata(self.config.name, self.family()))

    def record(self) -> et.RunRecord:
        return et.RunRecord(self.config.name, self.hparams.values(), TASK_NAME)

    def explaining_mismatch(self) -> contextlib.AbstractContextManager[None]:
        """Adds the likely config to the error of a checkpoint that doesn't fit."""
        return explaining_mismatch(self.config.name)


def open_run(folder: Place, *, flat: bool = False, train_dir: Place | None = None) -> et.Run:
    """The transcription run in `folder`. The `flat` layout is Magenta 2's."""
    return et.Run(TASK_NAME, folder, flat=flat, train_dir=train_dir, adopts=True)


def default_config_of(run: et.Run | None) -> str:
    """The config of a new run in that layout: each is its generation's."""
    return _MAGENTA_2_CONFIG if run and run.flat else DEFAULT_CONFIG


def load_model(
    run_dir: Place | et.Run | None = None,
    checkpoint_path: Place | None = None,
    config: str | Config | None = None,
    hparams: Overrides = "",
) -> Model:
    """A trained model. With neither a run nor a checkpoint, it is the bundled one.

    Args:
        run_dir: A run's folder, whose newest checkpoint is used, or a bundled model's name.
        checkpoint_path: A checkpoint to use instead: any of its files, its prefix, its folder, its
            run, its name inside `run_dir`, or a bundled model's name, such as `"bundled"`.
            Either argument may also be an export: its `model.onnx` or its folder.
        config: Needed only for a model of your own, or to overrule what is recognised.
        hparams: Overrides: a `name=value,...` string, a dict or an `HParams`.
    """
    run = run_dir if isinstance(run_dir, et.Run | None) else open_run(run_dir)
    trained = find_trained(run, checkpoint_path, takes_export=True)
    return resolve_model(trained, config, hparams, default_config_of(run))


def find_trained(
    run: et.Run | None, path: Place | None = None, *, takes_export: bool = False
) -> et.Trained:
    """The checkpoint at `path`, or else the newest of `run`, or else the bundled one.

    An ONNX export will do for a caller that `takes_export`.
    """
    place = path or (run.folder if run else None)
    if place and (export := find_export(place)):
        if not takes_export:
            raise UserError(f"{export} is an export, which can only transcribe. Name its run.")
        return et.Trained(export, read_export_record(export))
    if path is None and (run is None or _is_bundled(run.folder)):
        return open_run(bundled_folder(run.folder if run else "bundled")).checkpoint()
    if path == "bundled" or (isinstance(path, str) and _is_bundled(path)):
        return open_run(bundled_folder(str(path))).checkpoint()
    if run:
        return run.checkpoint(path)
    assert path is not None
    return open_run(os.curdir).checkpoint_at(path)


def resolve_model(
    trained: et.Trained | None,
    config: str | Config | None,
    hparams: Overrides,
    default_config: str = DEFAULT_CONFIG,
    *,
    is_warm_start: bool = False,
) -> Model:
    """The `trained` model, or a new one. An explicit `config` is never second-guessed.

    A run refuses overrides that its weights depend on, unless it only starts a new one.
    """
    name = choose_config(config).name if config else None
    overrides = hparams.values() if isinstance(hparams, et.HParams) else hparams
    if not isinstance(overrides, str):
        default_config = _likeliest_config(overrides, default_config)
    checkpoint, record = trained or (None, None)
    is_stored = record is not None and name in (None, record.config)
    edits: Mapping[str, Any] = {}
    if checkpoint and record and is_export(checkpoint):
        if not is_stored:
            raise UserError(f"{checkpoint} has config {record.config}, not {name}. Leave that out.")
        edits = edited_thresholds(checkpoint, record)
    if checkpoint and not is_stored:
        record = _recognise(checkpoint, name or default_config)
        if record:
            _log.info("The variables of %s are those of config %s.", checkpoint, record.config)
    chosen = get_config(name or (record.config if record else default_config))
    if checkpoint and not is_stored and not isinstance(overrides, str):
        # A whole set of hparams says nothing by its defaults, so they don't undo what was found.
        overrides = {k: v for k, v in overrides.items() if chosen.defaults.get(k) != v}
    if checkpoint and is_warm_start:
        edits = chosen.fine_tuning
    is_of_config = record is not None and record.config == chosen.name
    found = chosen.migrate_hparams(record.hparams) if record and is_of_config else {}
    fixed = chosen.fixed_hparams if is_stored and not is_warm_start else ()
    merged = et.merge_hparams(
        chosen.hparams(), found, edits, overrides, fixed=fixed, renamed=chosen.renamed
    )
    return Model(chosen, merged, checkpoint)


@contextlib.contextmanager
def explaining_mismatch(expected_config: str) -> Iterator[None]:
    """Adds the likely config to the error of a checkpoint that doesn't fit the model."""
    try:
        yield
    except UserError as error:
        # Only TensorFlow raises that error, and naming its class would import TensorFlow.
        if "tensorflow" not in sys.modules or not isinstance(error, et.CheckpointMismatchError):
            raise
        stored = et.RunRecord.load(os.path.dirname(error.checkpoint) or os.curdir)
        found = stored or _recognise(error.checkpoint, expected_config)
        if found is None:
            raise UserError(f"{error} It is no checkpoint of a known config.") from None
        config = get_config(found.config)
        sizes = ",".join(
            f"{name}={value}".replace(" ", "").lower()
            for name, value in config.migrate_hparams(found.hparams).items()
            if name in config.fixed_hparams and value != config.defaults[name]
        )
        flags = f"--config={config.name}" + (f" --hparams={sizes}" if sizes else "")
        raise UserError(f"{error} The checkpoint looks like {flags}.") from None


def _is_bundled(name: str) -> bool:
    """A run of the user's own that happens to have that name goes first."""
    is_known = name == "bundled" or name in BUNDLED_MODELS
    return is_known and not et.holds_checkpoint(open_run(name).train_dir)


def _recognise(checkpoint: str, preferred: str) -> et.RunRecord | None:
    for name in (preferred, *CONFIGS):
        found = get_config(name).recognise(checkpoint, name == preferred)
        if found is not None:
            return et.RunRecord(name, found)
    return None


def _likeliest_config(hparams: Mapping[str, Any], preferred: str) -> str:
    """The config that knows most of the names; for a whole set, that with most of the values."""

    def likeness(name: str) -> tuple[int, int]:
        defaults = get_config(name).defaults
        known = [key for key in hparams if key in defaults]
        is_whole_set = len(known) > len(defaults) // 2
        unchanged = sum(defaults[key] == hparams[key] for key in known) if is_whole_set else 0
        return len(known), unchanged

    return max([preferred, *CONFIGS], key=likeness)
