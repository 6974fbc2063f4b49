"""An exported ONNX model as a file: where one is, and what it says about itself."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from typing import Any

import estimator_trainer as et
from estimator_trainer import storage
from estimator_trainer.errors import UserError
from transcription.models.family import Family
from transcription.notes import MIN_PITCH

#: Its name in the folder that the export command writes.
ONNX_FILE = "model.onnx"

_VERSION = "1"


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
        "transcription_version": _VERSION,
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
    if version != _VERSION:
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
