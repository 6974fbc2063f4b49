"""Deciding, at each import, who gets the old TensorFlow and who keeps the real one.

`sys.modules` only ever holds real modules. Old code is told apart by the module that imports.
"""

import builtins
import functools
import importlib
import re
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

from estimator_trainer.legacy import libraries

OLD_PACKAGES = ("tensorflow", "tensorflow_core", "tensorflow_estimator", "keras")
"""Old code that imports one of these gets a facade; for `keras`, only where that was `tf.keras`."""

_CURRENT_PACKAGES = (
    "ai_edge_litert",
    "estimator_trainer",
    "tensorboard",
    "tensorflow",
    "tf_keras",
    "tf_slim",
)
# These import for someone else, and then look the module up in `sys.modules`.
_GO_BETWEENS = ("importlib", "lazy_loader", "multiprocessing", "pickle", "pkgutil", "runpy")
# `tf.load_op_library` generates a module, and names it by a hash.
_OP_LIBRARY = re.compile("[0-9a-f]{40}")
_OWN_TRANSCRIPTION = Path(__file__).parents[2] / "transcription"
# From these releases on, a library needs no tf.estimator and may insist on a recent TensorFlow.
_FIRST_CURRENT_RELEASE = {
    "jax": (0, 4),
    "keras": (3, 0),
    "tensorflow_datasets": (4, 9),
    "tensorflow_hub": (0, 16),
    "tensorflow_io": (0, 37),
    "tensorflow_probability": (0, 24),
    "tensorflow_text": (2, 16),
    "transformers": (4, 38),
}

_generation: int | None = None


def installed_generation() -> int | None:
    """What `redirect` was called with, if it was."""
    return _generation


def redirect(generation: int) -> None:
    """Takes over the `import` statement and `importlib.import_module`."""
    global _generation
    is_taken_over, _generation = _generation is not None, generation
    if is_taken_over:
        return
    real_import, real_import_module = builtins.__import__, importlib.import_module

    def import_statement(
        name: str,
        globals: Mapping[str, Any] | None = None,
        locals: Mapping[str, Any] | None = None,
        fromlist: Sequence[str] | None = (),
        level: int = 0,
    ) -> ModuleType:
        package = name.partition(".")[0] if level == 0 else ""
        if has_facade(package) and _is_old(globals or sys._getframe(1).f_globals):
            module = old_module(name, _generation or generation, fromlist or ())
            return module if fromlist else old_module(package, _generation or generation)
        return real_import(name, globals, locals, fromlist or (), level)

    def import_module(name: str, package: str | None = None) -> ModuleType:
        if has_facade(name.partition(".")[0]) and _is_old(sys._getframe(1).f_globals):
            return old_module(name, _generation or generation)
        return real_import_module(name, package)

    builtins.__import__ = import_statement
    importlib.import_module = import_module


def has_facade(package: str) -> bool:
    """Whether old code that imports `package` gets a facade, and not a real module."""
    return package in OLD_PACKAGES and not (package == "keras" and libraries.provides("keras"))


def old_module(name: str, generation: int, wanted: Sequence[str] = ()) -> ModuleType:
    """The facade of the module `name`. Raises `ImportError` if it lacks any of `wanted`."""
    if name.partition(".")[0] == "keras" and libraries.came_too_late("keras"):
        raise ImportError(
            "Another Keras is already loaded. Restart Python, and first call "
            "estimator_trainer.legacy.install(requirements=[...]) with the one that you want."
        )
    from estimator_trainer.legacy import facade  # It loads TensorFlow.

    return facade.import_old(name, generation, wanted)


def _is_old(importer: Mapping[str, Any]) -> bool:
    package = str(importer.get("__name__")).partition(".")[0]
    if package == "transcription":  # Old programs have modules of this name too.
        return _OWN_TRANSCRIPTION not in Path(importer.get("__file__") or "").parents
    return is_old_package(package)


def is_old_package(package: str) -> bool:
    """Whether the code of the top-level `package` gets the old API when it imports TensorFlow."""
    if package in _CURRENT_PACKAGES or package in _GO_BETWEENS or _OP_LIBRARY.fullmatch(package):
        return False
    if libraries.came_too_late(package):
        return False
    return package not in _FIRST_CURRENT_RELEASE or _is_old_release(package)


@functools.cache
def _is_old_release(package: str) -> bool:
    from importlib import metadata

    try:
        major, minor = metadata.version(package).split(".")[:2]
    except metadata.PackageNotFoundError:  # A copy inside the program's own repository.
        return True
    return (int(major), int(minor)) < _FIRST_CURRENT_RELEASE[package]
