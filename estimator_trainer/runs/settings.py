"""The one merge of hparams: the defaults, then what a run has stored, then the user's wishes."""

from __future__ import annotations

import copy
import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from estimator_trainer.cli.flags import Args
from estimator_trainer.errors import UserError
from estimator_trainer.hparams import HParams

__all__ = ["changed_hparams", "check_fixed", "hparams_from_flags", "merge_hparams"]


def merge_hparams(
    defaults: HParams,
    stored: Mapping[str, Any],
    *overrides: str | Mapping[str, Any],
    fixed: Iterable[str] = (),
) -> HParams:
    """New hparams, in which each source overrides those before it.

    Args:
        defaults: Every hparam, which gives its type. They are not changed.
        stored: The hparams of a run's record. Empty for a new run.
        overrides: Each a `name=value,...` string or a dict.
        fixed: The hparams that the weights depend on. One that is stored cannot be overridden.
    """
    hparams = copy.deepcopy(defaults).override_from_dict(stored)
    for override in overrides:
        if isinstance(override, str):
            hparams.parse(override)
        else:
            hparams.override_from_dict(override)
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
    """The same merge, for a task that has a flag for each hparam.

    Args:
        args: The flags. Only those that were given override what is stored.
        stored: The hparams of a run's record. Empty for a new run.
        fixed: The hparams that the weights depend on.
        free: The others.
        limits: Those that end training. If any is given, the rest are None and can't cut it short.
    """
    values = {name: getattr(args, name, None) for name in (*fixed, *free, *limits)}
    values |= {name: stored[name] for name in values if name in stored and name not in args.given}
    if args.given.intersection(limits):
        values |= {name: None for name in limits if name not in args.given}
    for name in changed_hparams(stored, values).keys() & set(fixed):
        raise UserError(
            f"The run has --{name}={stored[name]}, not {values[name]}. Leave the flag out, or "
            "train in a new folder."
        )
    return HParams(**values)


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
