"""How a command learns which model a run, a checkpoint or an ONNX export holds.

A model's hparams are its config's defaults, then what the run stored (or, with nothing stored,
what the variables imply), then the user's overrides.
"""

from __future__ import annotations

import contextlib
import json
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
from transcription.models.bundled import AUTO, BUNDLED_MODELS, bundled_folder
from transcription.models.configs import CONFIGS, Config, choose_config, get_config
from transcription.models.family import Family
from transcription.notes import MIN_PITCH

if TYPE_CHECKING:
    from transcription.models.graph import FamilyGraph

_log = logging.getLogger(__name__)

DEFAULT_CONFIG = "onsets_frames_2018"
#: The figure whose highest value makes a checkpoint its run's best.
BEST_METRIC = "scores/note_f1"
TASK_NAME = "transcription"

_MAGENTA_2_CONFIG = "onsets_frames"
#: The ONNX model's name in the folder that the export command writes.
ONNX_FILE = "model.onnx"
_EXPORT_VERSION = "1"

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
            return storage.read_bytes(str(self.checkpoint)) or b""
        graph = self.config.make_onnx_graph(self.hparams, str(self.checkpoint))
        return graph.serialized(export_metadata(self.config.name, self.family()))

    def fingerprint(self) -> str:
        """The same for two models only if they have the same config, hparams and weights."""
        path = str(self.checkpoint)
        weights = et.digest_of_files([path]) if self.is_export else et.weights_digest(path)
        return json.dumps([self.config.name, self.hparams.values(), weights], sort_keys=True)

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
    is_known = name in ("bundled", AUTO, *BUNDLED_MODELS)
    return is_known and not et.holds_checkpoint(open_run(name).train_dir)


def _recognise(checkpoint: str, preferred: str) -> et.RunRecord | None:
    for name in (preferred, *CONFIGS):
        found = get_config(name).recognise(checkpoint, name == preferred)
        if found is not None:
            return et.RunRecord(name, found)
    return None


def _likeliest_config(hparams: Mapping[str, Any], preferred: str) -> str:
    """The config that has most of the names; for a whole set, that with most of the values."""

    def likeness(name: str) -> tuple[int, int]:
        defaults = get_config(name).defaults
        known = [key for key in hparams if key in defaults]
        is_whole_set = len(known) > len(defaults) // 2
        unchanged = sum(defaults[key] == hparams[key] for key in known) if is_whole_set else 0
        return len(known), unchanged

    return max([preferred, *CONFIGS], key=likeness)


def is_export(path: str) -> bool:
    return path.lower().endswith(".onnx")


def find_export(place: storage.Place) -> str | None:
    """The ONNX model that `place` names, itself or by its folder. Checkpoints there go first."""
    path = os.path.expanduser(place)
    if not storage.is_folder(path):
        return path if is_export(path) else None
    inside = os.path.join(path, ONNX_FILE)
    is_run = et.holds_checkpoint(path) or et.holds_checkpoint(os.path.join(path, "train"))
    return inside if storage.exists(inside) and not is_run else None


def export_metadata(config: str, family: Family) -> dict[str, str]:
    """All that is needed beside the graph to get notes, as ONNX stores it: texts by name."""
    chunking = family.chunking()
    return {
        "transcription_version": _EXPORT_VERSION,
        "config": config,
        "hparams": json.dumps(family.hparams.values(), sort_keys=True),
        "sample_rate": str(family.sample_rate),
        "hop_samples": str(round(family.sample_rate / family.frames_per_second)),
        "lowest_pitch": str(MIN_PITCH),
        "context_frames": str(chunking.context),
    }


def read_export_record(path: str) -> et.RunRecord:
    """The config and hparams inside the model at `path`."""
    metadata = _read_metadata(path)
    version = metadata.get("transcription_version")
    if version is None:
        raise UserError(f"{path} was not written by our export command. Name one that was.")
    if version != _EXPORT_VERSION:
        raise UserError(f"{path} has format version {version!r}. Upgrade estimator-trainer.")
    try:
        return et.RunRecord(metadata["config"], {**json.loads(metadata["hparams"])})
    except (KeyError, TypeError, ValueError):
        raise UserError(f"{path} has lost its config or hparams. Export it again.") from None


def edited_thresholds(path: str, exported: et.RunRecord) -> dict[str, Any]:
    """The thresholds that the export's `run.json` has changed. Any other edit is refused.

    Args:
        path: The ONNX file. Only a `model.onnx` outside a run has a `run.json` of its own.
        exported: The record inside that file.
    """
    folder = os.path.dirname(path) or os.curdir
    is_own = os.path.basename(path) == ONNX_FILE and not et.holds_checkpoint(folder)
    beside = et.RunRecord.load(folder) if is_own else None
    if beside is None:
        return {}
    edits = {k: v for k, v in beside.hparams.items() if (k, v) not in exported.hparams.items()}
    refused = [k for k in edits if k not in exported.hparams or not k.endswith("_threshold")]
    if refused or beside.config != exported.config:
        raise UserError(
            f"{os.path.join(folder, 'run.json')} differs from {ONNX_FILE} in "
            f"{', '.join(refused[:3]) or 'config'}, and only thresholds may be edited there. "
            "Undo that and use --hparams, or export again."
        )
    return edits


def _read_metadata(path: str) -> Mapping[str, str]:
    import onnx
    from google.protobuf.message import DecodeError

    contents = storage.read_bytes(path)
    if contents is None:
        raise UserError(f"There is no model at {path}. Check the path.")
    try:
        model = onnx.load_model_from_string(contents)
    except DecodeError:
        raise UserError(f"{path} is cut off, or is no ONNX model. Export it again.") from None
    return {entry.key: entry.value for entry in model.metadata_props}
