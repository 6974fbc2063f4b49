"""What `--dataset_config` names: the data sets to write, and the records that each comes from."""

from __future__ import annotations

import dataclasses
import glob
import json
import re
from pathlib import Path
from typing import Any

from estimator_trainer.errors import UserError

_MAESTRO = "gs://magentadata/datasets/maestro/v1.0.0/maestro-v1.0.0_ns_wav_{}.tfrecord@10"
_REQUIRED_KEYS = ("name", "path", "process_for_training")
# Each data set's source: `eval_train` is the training pieces, left whole for evaluation.
_SOURCES = {"train": "train", "eval_train": "train", "test": "test", "validation": "validation"}


@dataclasses.dataclass(frozen=True)
class Plan:
    """With `num_mixes`, each piece is a mix of one record from each of `paths`."""

    name: str
    paths: tuple[str, ...]
    process_for_training: bool
    num_mixes: int | None = None


def read_plans(config: str) -> list[Plan]:
    """`config` is `maestro`, a folder that `create_tfrecords` wrote, or a JSON file."""
    path = Path(config)
    if config == "maestro":
        return [Plan(n, (_MAESTRO.format(split),), n == "train") for n, split in _SOURCES.items()]
    if path.is_dir():
        plans = [
            Plan(name, (f"{glob.escape(config)}/{split}.tfrecord*",), name == "train")
            for name, split in _SOURCES.items()
            if any(path.glob(f"{split}.tfrecord*"))
        ]
        if not plans:
            raise UserError(f"{config} has no train, validation or test.tfrecord: create them.")
        return plans
    if not path.is_file():
        raise UserError(
            f"--dataset_config={config} is unknown: give maestro, a folder of records, "
            "or a JSON file."
        )
    try:
        entries = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise UserError(f"{path} is not valid JSON ({error}): correct it.") from None
    plans = [_plan(path, entry) for entry in (entries if isinstance(entries, list) else [entries])]
    if not plans or len({plan.name for plan in plans}) < len(plans):
        raise UserError(f"{path} must list one or more data sets, each with a name of its own.")
    return plans


def _plan(file: Path, entry: Any) -> Plan:
    if problem := _problem(entry):
        raise UserError(
            f'{file}: {problem}. Each data set must be {{"name": "train", "path": "a.tfrecord", '
            '"process_for_training": true}, or have a list of paths and "num_mixes".'
        )
    paths = entry["path"] if isinstance(entry["path"], list) else [entry["path"]]
    return Plan(entry["name"], tuple(paths), entry["process_for_training"], entry.get("num_mixes"))


def _problem(entry: Any) -> str | None:
    if not isinstance(entry, dict):
        return "an entry is not an object"
    if missing := [key for key in _REQUIRED_KEYS if key not in entry]:
        return f'an entry has no "{missing[0]}"'
    if unknown := [key for key in entry if key not in (*_REQUIRED_KEYS, "num_mixes")]:
        return f"the key {unknown[0][:40]!r} is unknown"
    name, path, mixes = entry["name"], entry["path"], entry.get("num_mixes")
    if not isinstance(name, str) or not re.fullmatch(r"\w[\w.-]*", name):  # It names files.
        return f"the name {str(name)[:40]!r} is not one plain word"
    if not isinstance(entry["process_for_training"], bool):
        return f'the "process_for_training" of {name} is not true or false'
    paths = path if isinstance(path, list) else [path]
    if not paths or not all(isinstance(part, str) for part in paths):
        return f'the "path" of {name} is not text, or a list of texts'
    if isinstance(path, list) and not (isinstance(mixes, int) and mixes > 0):
        return f'the "num_mixes" of {name} is not a whole number above 0'
    if isinstance(path, str) and mixes is not None:
        return f'{name} has "num_mixes" and only one path'
    return None
