"""TensorFlow's old names where they come as text: in pickles, and as targets of `mock.patch`.

Both look modules up in `sys.modules`, which holds only the real TensorFlow.
"""

import functools
import io
import pkgutil
import types
from typing import Any

from estimator_trainer.legacy import imports


def _old_object(module: str, attributes: list[str]) -> Any:
    """`None` if the name is not the old TensorFlow's."""
    generation = imports.installed_generation()
    if not (generation and imports.has_facade(module.partition(".")[0])):
        return None
    try:
        return functools.reduce(getattr, attributes, imports.old_module(module, generation))
    except (AttributeError, ImportError):
        return None


def restore_mock(mock: Any) -> None:
    def resolve_name(name: str) -> Any:
        package, *attributes = name.split(".")
        found = _old_object(package, attributes)
        return pkgutil.resolve_name(name) if found is None else found

    mock.pkgutil = types.SimpleNamespace(resolve_name=resolve_name)


def restore_pickle(pickle: Any) -> None:
    def finding_old_classes(base: Any) -> Any:
        find_class = base.find_class

        def find(self: Any, module: str, name: str) -> Any:
            found = _old_object(module, name.split("."))
            return find_class(self, module, name) if found is None else found

        return find

    # joblib and dill derive from the unpickler that is written in Python.
    pickle._Unpickler.find_class = finding_old_classes(pickle._Unpickler)
    members = {"find_class": finding_old_classes(pickle.Unpickler), "__module__": "pickle"}
    unpickler = pickle.Unpickler = type("Unpickler", (pickle.Unpickler,), members)

    def load(file: Any, **options: Any) -> Any:
        return unpickler(file, **options).load()

    def loads(data: bytes, /, **options: Any) -> Any:
        return load(io.BytesIO(data), **options)

    for function in load, loads:
        function.__module__, function.__qualname__ = "pickle", function.__name__
        setattr(pickle, function.__name__, function)
