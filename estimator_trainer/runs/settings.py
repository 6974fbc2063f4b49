"""What a run is trained with: `run.json` beside its checkpoints, and the one merge of hparams."""

import copy
import dataclasses
import json
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Self

from estimator_trainer import storage
from estimator_trainer.cli.flags import Args
from estimator_trainer.config.hparams import HParams
from estimator_trainer.errors import UserError
from estimator_trainer.storage import Place
from estimator_trainer.writing import atomic_write

__all__ = [
    "RunRecord",
    "Trained",
    "changed_hparams",
    "check_fixed",
    "hparams_from_flags",
    "merge_hparams",
]

_FILE = "run.json"
_VERSION = 1
_ASSIGNED_NAME = re.compile(r"\b\w+(?=\s*[=\[])")
_OPTIONAL = {"task": str, "run_id": str, "seed": int, "checkpoints_to_keep": int}


@dataclasses.dataclass(frozen=True)
class RunRecord:
    """What is needed, beside a checkpoint, to build its model again and to train on.

    Two records are equal if they describe the same model. `Run.train` fills in the last four.

    Attributes:
        config: The name of the defaults that the hparams started from.
        hparams: Every hparam, as JSON can hold it.
        task: The name of the task whose run this is.
        run_id: Tells this training from one that started afresh in the same folder.
        seed: The seed of the weights, the data's order and the noise.
        checkpoints_to_keep: How many stay. 0 is all.
    """

    config: str
    hparams: Mapping[str, Any]
    task: str = dataclasses.field(default="", compare=False)
    run_id: str = dataclasses.field(default="", compare=False)
    seed: int | None = dataclasses.field(default=None, compare=False)
    checkpoints_to_keep: int | None = dataclasses.field(default=None, compare=False)

    @classmethod
    def load(cls, folder: Place) -> Self | None:
        """The record in `folder`, or None if it has none."""
        path = os.path.join(folder, _FILE)
        try:
            text = storage.read_bytes(path)
            if text is None:
                return None
            stored = json.loads(text)
            if stored["version"] == _VERSION:
                optional = {
                    name: kind(stored[name])
                    for name, kind in _OPTIONAL.items()
                    if stored.get(name) is not None
                }
                return cls(str(stored["config"]), {**stored["hparams"]}, **optional)
        except OSError as error:
            raise UserError(f"Cannot read {path}: {error.strerror}.") from None
        except (ValueError, KeyError, TypeError, OverflowError, RecursionError) as error:
            raise UserError(f"Cannot read {path} ({error!r}). Repair or delete it.") from None
        raise UserError(
            f"{path} has format version {stored['version']!r}. Upgrade estimator-trainer."
        )

    def write(self, folder: Place) -> None:
        """Writes the record into `folder`, whatever is there."""
        path = os.path.join(folder, _FILE)
        fields = {name: value for name, value in vars(self).items() if value not in ("", None)}
        stored = {"version": _VERSION, "config": self.config, **fields}
        try:
            with atomic_write(path, announce=False) as file:
                file.write(json.dumps(stored, indent=1, sort_keys=True).encode() + b"\n")
        except OSError as error:
            raise UserError(f"Cannot write {path}: {error.strerror}.") from None


class Trained(NamedTuple):
    """A checkpoint's prefix, and its run's record. Another program's checkpoint has none."""

    checkpoint: str
    record: RunRecord | None

    @property
    def folder(self) -> str:
        """The folder that the checkpoint is in."""
        return os.path.dirname(self.checkpoint) or os.curdir

    @property
    def hparams(self) -> Mapping[str, Any]:
        """The stored hparams, if any."""
        return self.record.hparams if self.record else {}


def merge_hparams(
    defaults: HParams,
    stored: Mapping[str, Any],
    *overrides: str | Mapping[str, Any],
    fixed: Iterable[str] = (),
    renamed: Mapping[str, str | None] | None = None,
) -> HParams:
    """New hparams, in which each source overrides those before it.

    Args:
        defaults: Every hparam, which gives its type. They are not changed.
        stored: The hparams of a run's record. Empty for a new run.
        overrides: Each a `name=value,...` string or a dict.
        fixed: The hparams that the weights depend on. One that is stored cannot be overridden.
        renamed: For each other name that an override may use, the hparam's name.
    """
    hparams = copy.deepcopy(defaults).override_from_dict(stored)
    names = {old: new for old, new in (renamed or {}).items() if new}
    for override in overrides:
        if isinstance(override, str):
            hparams.parse(_ASSIGNED_NAME.sub(lambda name: names.get(name[0], name[0]), override))
        else:
            hparams.override_from_dict({names.get(k, k): v for k, v in override.items()})
    check_fixed(stored, hparams.values(), fixed)
    return hparams


def hparams_from_flags(
    args: Args,
    stored: Mapping[str, Any],
    *,
    fixed: Sequence[str],
    free: Sequence[str],
    limits: Sequence[str],
) -> HParams:
    """`merge_hparams` for a task that has a flag for each hparam.

    Args:
        args: The flags. Only those that were given override what is stored.
        stored: The hparams of a run's record. Empty for a new run.
        fixed: The hparams that the weights depend on.
        free: The others.
        limits: Those that end training. If any is given, the rest are None and can't cut it short.
    """
    names = (*fixed, *free, *limits)
    given = {name: getattr(args, name) for name in names if name in args.given}
    if given.keys() & set(limits):
        given = dict.fromkeys(limits) | given
    stored = {name: stored[name] for name in names if name in stored}
    # A default of None takes a value of any type: the flag's parser has checked it.
    defaults = {name: getattr(args, name, None) for name in names} | stored | dict.fromkeys(given)
    return merge_hparams(HParams(**defaults), stored, given, fixed=fixed)


def check_fixed(
    stored: Mapping[str, Any], hparams: Mapping[str, Any], fixed: Iterable[str]
) -> None:
    """Raises `UserError` if any of the `fixed` hparams differs from its `stored` value."""
    changes, fixed = changed_hparams(stored, hparams), set(fixed)
    if refused := [change for name, change in changes.items() if name in fixed]:
        raise UserError(
            f"The hparams do not fit the trained model: {'; '.join(refused)}. "
            "Use the run's values, or train in a new folder."
        )


def changed_hparams(stored: Mapping[str, Any], hparams: Mapping[str, Any]) -> dict[str, str]:
    """For each hparam that is stored with another value, a phrase that says so."""
    changes = {}
    for name in sorted(stored.keys() & hparams.keys()):
        value = json.loads(json.dumps(hparams[name]))  # As it would be stored: a tuple is a list.
        if value != stored[name]:
            changes[name] = f"{name} was {stored[name]!r}, now {value!r}"
    return changes
