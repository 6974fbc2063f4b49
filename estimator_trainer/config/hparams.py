"""Named, typed hyperparameters, with the behaviour of `tf.contrib.training.HParams`."""

import json
import math
import numbers
import re
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from estimator_trainer.errors import UserError, did_you_mean, excerpt

_BOOLEANS = {"true": True, "false": False, "1": True, "0": False}
_NEXT_NAME = re.compile(r"[;\s](\w++)\s*+=")
_KINDS = {bool: "true or false", int: "a whole number", float: "a number", str: "text"}

MAX_LENGTH = 100_000

# Possessive quantifiers keep the time linear in the length of the string.
_ASSIGNMENT = re.compile(
    r"""
    (?P<name>[A-Za-z_][\w.]*+) \s*+
    (?: \[ \s*+ (?P<index>[0-9]{1,9}) \s*+ \] \s*+ )?
    = [ \t]*+
    (?: \[ (?P<items>[^\[\]]*+) \] [ \t\r]*+ | (?P<value>[^,\[\n]*+) )
    (?= [,\n] | \Z )
    """,
    re.VERBOSE,
)
_SEPARATORS = re.compile(r"[\s,\ufeff]*+")


class Assignment(NamedTuple):
    """`name=value`, `name=[values]` or `name[position]=value`."""

    name: str
    position: int | None
    value: str | list[str]


class HParams:
    """Hyperparameters as attributes. Each keeps the type of its default.

    >>> HParams(rate=0.1, sizes=[1, 2]).parse("rate=1e-3,sizes[0]=4").values()
    {'rate': 0.001, 'sizes': [4, 2]}
    """

    def __init__(self, **defaults: Any) -> None:
        self._types: dict[str, tuple[type, bool]] = {}  # Name -> (item type, is a list).
        for name, value in defaults.items():
            self.add_hparam(name, value)

    def add_hparam(self, name: str, value: Any) -> None:
        """Declares a new hparam, whose type is that of `value` or of its first item."""
        if name in self._types or hasattr(self, name):
            raise UserError(
                f"{name!r} is taken, by another hparam or a method. Use set_hparam to change a "
                "value, or choose another name."
            )
        if isinstance(value, list | tuple):
            if not value:
                raise UserError(
                    f"The hparam {name!r} gets its type from its first item, and its list is "
                    "empty. Give it an item."
                )
            self._types[name] = (type(value[0]), True)
            value = list(value) if isinstance(value, list) else value
        else:
            self._types[name] = (type(value), False)
        setattr(self, name, value)

    def set_hparam(self, name: str, value: Any) -> None:
        """Changes an hparam to a value of its own type."""
        setattr(self, name, self._checked(name, value))

    def del_hparam(self, name: str) -> None:
        """Removes an hparam, if there is one of that name."""
        if self._types.pop(name, None):
            delattr(self, name)

    def override_from_dict(self, values_dict: Mapping[str, Any]) -> Self:
        """Changes several hparams. If one value is bad, none is changed."""
        checked = {name: self._checked(name, value) for name, value in values_dict.items()}
        vars(self).update(checked)
        return self

    def parse(self, values: str) -> Self:
        """Overrides hparams from a string such as `a=1,b=[2,3],c=true,b[0]=4`."""
        parsed: dict[str, Any] = {}
        seen: set[tuple[str, int | None]] = set()
        for assignment in assignments(values):
            name, position, _ = assignment
            value = self._from_text(assignment)
            if (name, position) in seen or (position is None and name in parsed):
                raise UserError(f"The hparam {name!r} is set twice. Keep one.")
            seen.add((name, position))
            if position is None:
                parsed[name] = value
                continue
            if name not in parsed:
                parsed[name] = list(getattr(self, name))
            if position > len(parsed[name]):
                raise UserError(
                    f"The hparam {name!r} has {len(parsed[name])} items, so {name}[{position}] "
                    "is out of range. Give the whole list."
                )
            parsed[name][position : position + 1] = [value]
        return self.override_from_dict(parsed)

    def to_json(
        self,
        indent: int | None = None,
        separators: tuple[str, str] | None = None,
        sort_keys: bool = False,
    ) -> str:
        """The values as a JSON object, less any that are functions."""
        values = {name: value for name, value in self.values().items() if not callable(value)}
        return json.dumps(values, indent=indent, separators=separators, sort_keys=sort_keys)

    def parse_json(self, values_json: str | bytes) -> Self:
        """Overrides hparams from a JSON object."""
        try:
            values = json.loads(values_json)
        except (ValueError, RecursionError) as error:
            raise UserError(f"The hparams are not valid JSON: {error}.") from None
        if not isinstance(values, dict):
            raise UserError('The hparams must be a JSON object, such as {"name": 1}.')
        return self.override_from_dict(values)

    def values(self) -> dict[str, Any]:
        """Every hparam, by name."""
        return {name: getattr(self, name) for name in self._types}

    def get(self, key: str, default: Any = None) -> Any:
        """The value of the hparam `key`, or `default` if there is none."""
        return getattr(self, key) if key in self._types else default

    def __contains__(self, key: object) -> bool:
        return key in self._types

    def __copy__(self) -> Self:
        twin = type(self).__new__(type(self))
        vars(twin).update(vars(self), _types=dict(self._types))
        return twin

    def __str__(self) -> str:
        return str(sorted(self.values().items()))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self})"

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...

        def __setattr__(self, name: str, value: Any) -> None: ...

    def _type_of(self, name: str) -> tuple[type, bool]:
        if name not in self._types:
            hint = did_you_mean(name, self._types) or f" Known: {', '.join(sorted(self._types))}."
            raise UserError(f"There is no hparam {excerpt(name)}.{hint}")
        return self._types[name]

    def _checked(self, name: str, value: Any) -> Any:
        kind, is_list = self._type_of(name)
        if isinstance(value, list | tuple) != is_list:
            wanted = f"a list, such as {name}=[1,2]" if is_list else "a single value"
            raise UserError(f"The hparam {name!r} takes {wanted}, not {excerpt(value)}.")
        return [_cast(name, kind, item) for item in value] if is_list else _cast(name, kind, value)

    def _from_text(self, assignment: Assignment) -> Any:
        name, position, value = assignment
        kind, is_list = self._type_of(name)
        if position is not None and (not is_list or isinstance(value, list)):
            wanted = "one item of a list takes a single value" if is_list else "it is not a list"
            raise UserError(f"Cannot assign to the hparam {name}[{position}]: {wanted}.")
        if isinstance(value, list):
            return [_convert(name, kind, item) for item in value]
        # Text takes anything, so a wrong separator would swallow the next hparam unseen.
        if swallowed := set(_NEXT_NAME.findall(value)) & self._types.keys():
            raise UserError(
                f"Separate hparams with commas: {min(swallowed)!r} is inside the value of {name!r}."
            )
        return _convert(name, kind, value)


def _convert(name: str, kind: type, text: str) -> Any:
    """The value of type `kind` that `text` spells."""
    try:
        if kind is bool:
            return _BOOLEANS[text.lower()]
        if issubclass(kind, numbers.Integral):
            return int(text)
        if issubclass(kind, numbers.Real):
            if math.isnan(float(text)):
                raise ValueError(text)
            return float(text)
    except (KeyError, ValueError):
        raise _bad_value(name, kind, text) from None
    return text.encode() if kind is bytes else text


def _cast(name: str, kind: type, value: Any) -> Any:
    """`value` as a `kind`, where that loses nothing."""
    if kind is type(None):
        return value
    if (kind is bool) == isinstance(value, bool):
        if isinstance(value, kind):
            return value
        for family in (numbers.Integral, numbers.Real):
            if issubclass(kind, family):
                if isinstance(value, family):
                    return _convert(name, kind, str(value))
                break
    raise _bad_value(name, kind, value)


def _bad_value(name: str, kind: type, value: Any) -> UserError:
    wanted = _KINDS.get(kind, f"a value of type {kind.__name__}")
    return UserError(f"The hparam {name!r} takes {wanted}, not {excerpt(value)}.")


def assignments(text: str) -> Iterator[Assignment]:
    """The assignments in `text`, which commas or line ends separate."""
    if len(text) > MAX_LENGTH:
        raise UserError(
            f"The hparams string has {len(text):,} characters; the limit is {MAX_LENGTH:,}."
        )
    start = _after_separators(text, 0)
    while start < len(text):
        match = _ASSIGNMENT.match(text, start)
        if not match:
            raise UserError(
                f"Cannot read the hparams from {excerpt(text[start:])} on. Write them as "
                "name=value,name=[1,2]."
            )
        position = None if match["index"] is None else int(match["index"])
        if match["items"] is None:
            yield Assignment(match["name"], position, match["value"].strip())
        else:
            yield Assignment(match["name"], position, match["items"].replace(",", " ").split())
        start = _after_separators(text, match.end())


def _after_separators(text: str, start: int) -> int:
    match = _SEPARATORS.match(text, start)
    return match.end() if match else start
