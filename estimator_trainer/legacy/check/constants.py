"""Working out the conditions that choose a branch: versions, paths, the environment and flags.

Only the functions listed here are ever called, and only on constants.
"""

import ast
import operator
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import PurePath
from types import ModuleType
from typing import Any

from estimator_trainer.legacy.check.values import Known, Value

_PURE_FUNCTIONS = frozenset(
    """builtins.bool builtins.float builtins.int builtins.len builtins.list builtins.str
    builtins.tuple distutils.util.strtobool distutils.version.LooseVersion
    distutils.version.StrictVersion keras.backend.backend os.getcwd os.path.abspath os.path.basename
    os.path.dirname os.path.expanduser os.path.join os.path.normpath os.path.realpath os.path.split
    packaging.version.Version packaging.version.parse pathlib.Path pkg_resources.parse_version
    platform.python_version platform.system""".split()  # noqa: SIM905
)
_PURE_ATTRIBUTES = frozenset(
    """absolute endswith get lower major minor parent resolve split startswith
    strip""".split()  # noqa: SIM905
)
OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Div: operator.truediv,
    ast.Eq: operator.eq,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.In: lambda item, items: item in items,
    ast.Is: operator.is_,
    ast.IsNot: operator.is_not,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Not: operator.not_,
    ast.NotEq: operator.ne,
    ast.NotIn: lambda item, items: item not in items,
    ast.USub: operator.neg,
}
_METHOD = "a method of a constant"


def is_constant(value: Value) -> bool:
    """False for a library's lists and other objects, whose state the program changes."""
    return isinstance(value, Known) and (
        not value.name or isinstance(value.value, str | int | float | tuple)
    )


def compute(function: Callable[..., Any] | None, *operands: Value) -> Known | None:
    """`function` of the operands, if they are constants and it accepts them."""
    constants = [each for each in operands if isinstance(each, Known) and is_constant(each)]
    if function is None or len(constants) < len(operands):
        return None
    try:
        result = function(*(each.value for each in constants))
    except Exception:
        return None
    return Known(result, may_change=any(each.may_change for each in constants))


def attribute(owner: Known, name: str) -> Known | None:
    found = compute(operator.attrgetter(name), owner) if name in _PURE_ATTRIBUTES else None
    return (
        Known(found.value, _METHOD, found.may_change) if found and callable(found.value) else found
    )


def call(function: Known, arguments: Sequence[Value]) -> Known | None:
    """The result of a library's function, if it has no effects and the arguments are constants."""
    first = arguments[0] if arguments else None
    if function.name == "builtins.map" and isinstance(first, Known) and first.value is int:
        return compute(lambda items: tuple(map(int, items)), *arguments[1:])
    if function.name not in _PURE_FUNCTIONS and function.name != _METHOD:
        return None
    result = compute(function.value, *arguments)
    return result and Known(result.value, may_change=result.may_change or function.may_change)


def is_namespace(value: Value) -> bool:
    """What other objects hold, such as the program's flags, is only known when it runs."""
    return isinstance(value, Known) and issubclass(type(value.value), ModuleType | type)


def as_text(value: Value) -> str | None:
    if isinstance(value, Known) and isinstance(value.value, str | PurePath):
        return os.fspath(value.value)
    return None


class CommandLine:
    """The values of the program's flags: those typed after its name, and otherwise the defaults."""

    def __init__(self, arguments: Sequence[str]) -> None:
        self.values: dict[str, Value] = {}
        self._typed: dict[str, str | None] = {}
        for argument, following in zip(arguments, [*arguments[1:], "-"], strict=False):
            if argument.startswith("-"):
                name, has_value, value = argument.partition("=")
                next_word = None if following.startswith("-") else following
                self._typed[_flag_name(name)] = value if has_value else next_word

    def note(self, function: str, arguments: Sequence[Value], named: Mapping[str, Value]) -> None:
        """Learns a flag from a call, if it is of `DEFINE_string`, `add_argument` or the like."""
        texts = [each.value for each in arguments if isinstance(each, Known)]
        if function.startswith("DEFINE_") and len(arguments) > 1 and texts:
            names, default = texts[:1], arguments[1]
            is_switch = function.startswith("DEFINE_bool")
        elif function == "add_argument" and texts and "dest" not in named:
            action = named.get("action")
            is_switch = isinstance(action, Known) and action.value == "store_true"
            if (action and not is_switch) or not str(texts[0]).startswith("-"):
                return
            names = texts
            default = named.get("default", Known(False if is_switch else None))
        else:
            return
        names = [_flag_name(str(name)) for name in names]
        self.values[max(names, key=len)] = self._value(names, default, is_switch)

    def _value(self, names: list[str], default: Value, is_switch: bool) -> Value:
        if "flagfile" in self._typed or not isinstance(default, Known):
            return None
        value = default.value
        for name in names:
            text = self._typed.get(name)
            if is_switch and (name in self._typed or f"no{name}" in self._typed):
                value = name in self._typed and str(text).lower() not in ("false", "f", "0")
            elif name in self._typed:
                kind = str if value is None else type(value)
                typed = compute(kind if kind in (str, int, float) else None, Known(text))
                return typed and Known(typed.value, may_change=True)
        return Known(value, may_change=True)


def _flag_name(text: str) -> str:
    return text.lstrip("-").replace("-", "_")
