"""Lists every name of an old TensorFlow, so that `--check` can tell what that release lacked too.

Run it with the original's Python, once for TensorFlow 1.15.5 and once for 2.15.1:

    python scripts/record_old_names.py estimator_trainer/legacy/check/names_1.json.xz

The file maps each module to its attributes, or to null if it was not loaded. An attribute's value
is the module that it leads to, or null. A class such as `ModeKeys` counts as a module.
"""

import contextlib
import json
import lzma
import sys
from pathlib import Path
from types import ModuleType

import tensorflow as tf

PACKAGES = ("tensorflow", "tensorflow_core", "tensorflow_estimator", "keras")


def record(holder, key, table, keys):
    """Adds a module or class, and all that it leads to. Returns its key in `table`."""
    if holder in keys:
        return keys[holder]
    while key in table:
        key += "'"
    keys[holder] = key
    attributes = table[key] = {}
    getattr(holder, "anything", None)  # Wakes a lazy module.
    for name in sorted({*dir(holder), *vars(holder)} - set(dir(ModuleType("any")))):
        attributes[name] = None
        with contextlib.suppress(Exception):
            value = getattr(holder, name)
            if is_tensorflow(value) or (isinstance(value, type) and name.endswith("Keys")):
                attributes[name] = record(value, f"{key}:{name}", table, keys)
    return key


def is_tensorflow(value):
    if not issubclass(type(value), ModuleType):
        return False
    return "Lazy" in type(value).__name__ or value.__name__.partition(".")[0] in PACKAGES


def main(path):
    table, keys = {}, {}
    record(tf, "tensorflow", table, keys)
    site = Path(tf.__file__).parents[1]
    for file in sorted(file for package in PACKAGES for file in (site / package).rglob("*.py")):
        real = ".".join(file.relative_to(site).with_suffix("").parts).replace(".__init__", "")
        name = real.replace("tensorflow_core", "tensorflow")
        module = sys.modules.get(name) or sys.modules.get(real)
        if name not in table and "._api." not in name:
            table[name] = module and table[record(module, f"{name}'", table, keys)]
    # Long keys would take most of the file.
    short = {key: str(i) for i, key in enumerate(table) if ":" in key or "'" in key}
    table = {
        short.get(key, key): names and {name: short.get(to, to) for name, to in names.items()}
        for key, names in table.items()
    }
    with lzma.open(path, "wt") as file:
        json.dump(table, file, sort_keys=True, separators=(",", ":"))


if __name__ == "__main__":
    main(sys.argv[1])
