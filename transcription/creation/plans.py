"""What `--dataset_config` names: the data sets to write, and the records that each comes from."""

from __future__ import annotations

import dataclasses
import glob
import json
import re
from pathlib import Path
from typing import Any

from estimator_trainer.errors import UserError

__all__ = ["Plan", "read_plans"]

_MAESTRO = "gs://magentadata/datasets/maestro/v1.0.0/maestro-v1.0.0_ns_wav_{}.tfrecord@10"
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
    match entry:
        case {"name": str(name), "path": paths, "process_for_training": bool(training), **rest}:
            mixes: Any = rest.pop("num_mixes", None)
            single = isinstance(paths, str) and mixes is None
            mixed = isinstance(paths, list) and isinstance(mixes, int) and mixes > 0
            paths = paths if mixed else [paths]
            named = paths and all(isinstance(path, str) for path in paths)
            if (single or mixed) and named and not rest and re.fullmatch(r"\w[\w.-]*", name):
                return Plan(name, tuple(paths), training, mixes)
    raise UserError(
        f'{file}: each data set must be {{"name": "train", "path": "a.tfrecord", '
        '"process_for_training": true}, or have a list of paths and "num_mixes".'
    )
