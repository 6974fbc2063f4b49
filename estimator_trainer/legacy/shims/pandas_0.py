"""What pandas 0.25 and 1.1 had. Neither runs on NumPy 2."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

from estimator_trainer.legacy import libraries
from estimator_trainer.legacy.shims import add

# The arguments that these methods took by position.
_POSITIONAL = {
    "drop": ("labels", "axis", "index", "columns", "level", "inplace", "errors"),
    "dropna": ("axis", "how", "thresh", "subset", "inplace"),
    "drop_duplicates": ("subset", "keep", "inplace"),
    "any": ("axis", "bool_only", "skipna"),
    "pivot": ("index", "columns", "values"),
    "sort_values": ("by", "axis", "ascending", "inplace"),
}
_SKIPPED_TEXT_COLUMNS = ("corr", "cov", "mean", "median", "quantile", "skew", "std", "var")


def restore(pd: Any) -> None:
    import numpy as np

    if (libraries.pinned_major("pandas") or 0) > 1:
        return
    for table in pd.DataFrame, pd.Series:
        add(table, "append", table._append if hasattr(table, "_append") else _append)
        add(table, "iteritems", table.items)
        add(table, "as_matrix", _as_matrix)
        add(table, "get_values", _as_matrix)
        add(table, "ix", property(_LabelsOrPositions))
    for name in "Float64Index", "Int64Index", "UInt64Index":
        add(pd, name, pd.Index)
    add(pd, "np", np)
    for name, order in _POSITIONAL.items():
        setattr(pd.DataFrame, name, _by_position(getattr(pd.DataFrame, name), order))
    pd.concat = _by_position(pd.concat, ("objs", "axis", "join"), is_method=False)
    for owner in pd.DataFrame, pd.core.groupby.DataFrameGroupBy:
        for name in _SKIPPED_TEXT_COLUMNS:
            if inspect.isfunction(method := getattr(owner, name)):
                setattr(owner, name, _skipping_text(method))
    pd.get_dummies = _giving_bytes(pd.get_dummies)
    pd.read_csv = _with_old_options(pd.read_csv)
    pd.read_table = _with_old_options(pd.read_table)


def _append(table: Any, other: Any, ignore_index: bool = False, **options: Any) -> Any:
    """For pandas 3, which a notebook may have loaded before `install`."""
    import pandas as pd

    parts = other if isinstance(other, list) else [other]
    if table.ndim == 2:
        parts = [part if isinstance(part, pd.DataFrame) else pd.DataFrame([part]) for part in parts]
    return pd.concat([table, *parts], ignore_index=ignore_index, **options)


def _as_matrix(table: Any, columns: Any = None) -> Any:
    return (table if columns is None else table[list(columns)]).values


class _LabelsOrPositions:
    """`table.ix`: an integer is a position on an axis whose labels are not numbers."""

    def __init__(self, table: Any) -> None:
        self._table = table

    def __getitem__(self, key: Any) -> Any:
        return self._table.loc[self._labels(key)]

    def __setitem__(self, key: Any, value: Any) -> None:
        self._table.loc[self._labels(key)] = value

    def _labels(self, key: Any) -> Any:
        import numpy as np

        parts = list(key) if isinstance(key, tuple) else [key]
        for place, (part, axis) in enumerate(zip(parts, self._table.axes, strict=False)):
            ends = [part.start, part.stop] if isinstance(part, slice) else np.ravel(part)
            given = [end for end in ends if end is not None]
            is_position = given and all(np.asarray(end).dtype.kind in "iu" for end in given)
            if is_position and axis.dtype.kind not in "iuf":
                parts[place] = axis[part]
        return tuple(parts) if isinstance(key, tuple) else parts[0]


def _by_position(
    function: Callable[..., Any], order: tuple[str, ...], is_method: bool = True
) -> Callable[..., Any]:
    @functools.wraps(function)
    def old(*args: Any, **options: Any) -> Any:
        named = dict(zip(order, args[is_method:], strict=False))
        return function(*args[:is_method], *args[is_method + len(order) :], **named, **options)

    return old


def _skipping_text(statistic: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(statistic)
    def old(*args: Any, **options: Any) -> Any:
        try:
            return statistic(*args, **options)
        except (TypeError, ValueError):
            if "numeric_only" in options:
                raise
        return statistic(*args, **options, numeric_only=True)

    return old


def _giving_bytes(get_dummies: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(get_dummies)
    def old(*args: Any, dtype: Any = None, **options: Any) -> Any:
        return get_dummies(*args, dtype="uint8" if dtype is None else dtype, **options)

    return old


def _with_old_options(read: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(read)
    def old(
        *args: Any,
        error_bad_lines: bool = True,
        warn_bad_lines: bool = True,
        squeeze: bool = False,
        **options: Any,
    ) -> Any:
        if not error_bad_lines:
            options["on_bad_lines"] = "warn" if warn_bad_lines else "skip"
        if len(args) == 2:
            options["sep"] = args[1]
        table = read(*args[:1], **options)
        return table.squeeze("columns") if squeeze else table

    return old
