"""Which names the original TensorFlow had, from the lists that scripts/record_old_names.py made."""

import functools
import json
import lzma
from pathlib import Path

RELEASES = {1: "1.15", 2: "2.15"}

_Table = dict[str, dict[str, str | None] | None]


def had(name: str, generation: int) -> bool:
    """Whether the original surely had `name`, such as `tensorflow.contrib.gan`."""
    return True in _answers(name, generation)


def lacked(name: str, generation: int) -> bool:
    """Whether the original surely had nothing called `name`, such as `tensorflow.pack`."""
    return _answers(name, generation) == {False}


def _answers(name: str, generation: int) -> set[bool | None]:
    """An attribute can hide a submodule of the same name, so each way to read the name is tried."""
    if not name.startswith("tensorflow"):
        return set()
    table, parts = _table(generation), name.replace("tensorflow_core", "tensorflow").split(".")
    return {
        _has(table, module, parts[end:])
        for end in range(1, len(parts) + 1)
        if (module := ".".join(parts[:end])) in table
    }


def _has(table: _Table, module: str | None, attributes: list[str]) -> bool | None:
    for attribute in attributes:
        known = table[module] if module else None
        if known is None:
            return None
        if attribute not in known:
            return False
        module = known[attribute]
    return True


@functools.cache
def _table(generation: int) -> _Table:
    with lzma.open(Path(__file__).with_name(f"names_{generation}.json.xz")) as file:
        return json.load(file)
