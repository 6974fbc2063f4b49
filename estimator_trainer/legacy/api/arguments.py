"""Replacing TensorFlow's functions, and taking their arguments in the old order and names."""

import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any

from estimator_trainer.legacy import differences

Function = Callable[..., Any]

REPLACEMENTS: dict[int, Any] = {}
"""By the id of today's object, which its module keeps alive."""


def replace(new: Any, old: Any) -> None:
    REPLACEMENTS[id(new)] = old


def replacing(new: Function) -> Callable[[Function], Function]:
    """A decorator that serves its function in place of `new`."""

    def register(old: Function) -> Function:
        replace(new, old)
        return old

    return register


def take_old_arguments(target: Any, without: str = "", **changes: Mapping[str, Any]) -> None:
    """Gives a function, or a class's constructor, its old signature, as `adapt` does."""
    if isinstance(target, type):
        target.__init__ = adapt(target.__init__, without, **changes)  # type: ignore[misc]
    else:
        replace(target, adapt(REPLACEMENTS.get(id(target), target), without, **changes))


def adapt(
    function: Function,
    without: str = "",
    inserted: Mapping[str, str] = {},
    renamed: Mapping[str, str] = {},
    defaults: Mapping[str, Any] = {},
) -> Function:
    """`function` with its old signature.

    Args:
        function: Today's function.
        without: Parameters that are new, and so have no position.
        inserted: For a parameter, those that followed it and are now taken as `**kwargs`.
        renamed: For a parameter, its old name.
        defaults: For a parameter, its old default.
    """
    parameters = []
    for each in inspect.signature(function).parameters.values():
        kind = each.KEYWORD_ONLY if each.name in without.split() else each.kind
        default = defaults.get(each.name, each.default)
        parameters.append(
            each.replace(name=renamed.get(each.name, each.name), kind=kind, default=default)
        )
        for name in inserted.get(each.name, "").split():
            parameters.append(inspect.Parameter(name, each.kind, default=_UNLISTED.get(name)))
    order = [each.name for each in parameters if each.kind == each.POSITIONAL_OR_KEYWORD]
    new_names = {old: new for new, old in renamed.items()}

    @functools.wraps(function, updated=())
    def adapted(*args: Any, **kwargs: Any) -> Any:
        if len(args) > len(order) or not kwargs.keys().isdisjoint(order[: len(args)]):
            raise TypeError(f"{function.__qualname__} got too many arguments, or one twice.")
        given = {**defaults, **dict(zip(order, args, strict=False)), **kwargs}
        first = [given.pop(order[0])] if order[0] in given else []
        return function(*first, **{new_names.get(name, name): x for name, x in given.items()})

    adapted.__signature__ = inspect.Signature(sorted(parameters, key=lambda each: each.kind))  # type: ignore[attr-defined]
    return adapted


_UNLISTED = {"document_count": 0, "implementation": 1, "trainable": True}
"""The defaults of inserted parameters, other than `None`."""


def log_when_called(function: Function, key: str) -> None:
    """Logs the row `key` of the differences at a call that it concerns."""
    argument = differences.DIFFERENCES[key].argument

    @functools.wraps(function, updated=())
    def logged(*args: Any, **kwargs: Any) -> Any:
        if not argument or argument in inspect.signature(function).bind(*args, **kwargs).arguments:
            differences.log(key)
        return function(*args, **kwargs)

    replace(function, logged)
