"""The files that a flag names: a comma list of names, globs, and `name@N` for numbered shards."""

import glob
import os
import re
from pathlib import Path

from estimator_trainer.errors import UserError

__all__ = ["expand_list", "expand_pattern", "shard_names", "split_list"]

_MAX_SHARDS = 99_999


def expand_list(patterns: str, flag: str) -> list[Path]:
    """The paths of every part of a comma list, in its order. Messages blame `flag`."""
    return [path for part in split_list(patterns, flag) for path in expand_pattern(part, flag)]


def split_list(patterns: str, flag: str) -> list[str]:
    """The parts of a comma list: at least one."""
    # A comma may also be part of a name.
    parts = [patterns] if os.path.exists(patterns) else [p.strip() for p in patterns.split(",")]
    if not any(parts):
        raise UserError(f"{flag} is empty: name at least one file.")
    return [part for part in parts if part]


def expand_pattern(pattern: str, flag: str) -> list[Path]:
    """The paths that one file name, glob or `name@N` stands for: at least one, and all exist."""
    if "\0" in pattern:
        raise UserError(f"{pattern!r} is not a possible file name: check {flag}.")
    pattern = os.path.expanduser(pattern)
    if os.path.exists(pattern):
        return [Path(pattern)]
    if re.match(r"[a-z][a-z0-9]+://", pattern):
        raise UserError(f"{pattern} is not on this machine: download it, or mount the bucket.")
    if shards := shard_names(pattern):
        for shard in shards:
            if not os.path.exists(shard):
                raise UserError(f"{shard}, a shard of {pattern}, doesn't exist: check the count.")
        return list(map(Path, shards))
    matches = glob.glob(pattern, recursive=True)
    if not matches:
        sharded = glob.glob(f"{glob.escape(pattern)}-*-of-*")
        cure = f"Its shards are '{pattern}-*'." if sharded else f"Check {flag}."
        raise UserError(f"No file or folder matches {pattern}. {cure}")
    return sorted(map(Path, matches))


def shard_names(pattern: str) -> list[str]:
    """The names that `name@N` stands for; none if `pattern` has another form."""
    match = re.fullmatch(r"(.+)@([0-9]+)", pattern, re.DOTALL)
    if not match:
        return []
    count = int(match[2]) if len(match[2]) < 10 else 0
    if not 1 <= count <= _MAX_SHARDS:
        raise UserError(f"{pattern} must have 1 to {_MAX_SHARDS} shards.")
    return [f"{match[1]}-{index:05}-of-{count:05}" for index in range(count)]
