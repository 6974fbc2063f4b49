"""Modules that look like the old TensorFlow's, and take each name from where it lives today."""

import functools
import importlib
import importlib.util
import pkgutil
from collections.abc import Sequence
from types import ModuleType
from typing import Any

from estimator_trainer.legacy import api, behaviour, layout, missing

_ABSENT: Any = object()


class Facade(ModuleType):
    """An old module. A name comes from its row in `layout`, or from the first source that has it.

    `place` is where the module stands in `layout`. Several old names can lead to one place.
    """

    def __init__(self, place: str, sources: Sequence[Any], generation: int) -> None:
        super().__init__(layout.shown_name(place, generation))
        vars(self).update(_place=place, _sources=sources, _generation=generation, _changed={})

    def __getattr__(self, name: str) -> Any:
        if name == "__all__":
            return [name for name in _exported_names(self) if _find(self, name) is not _ABSENT]
        value = _find(self, name)
        if value is _ABSENT:
            # Without a name of its own, Python would add its guess to our advice.
            raise AttributeError(_lack(self, name), name="")
        if isinstance(value, Facade):
            vars(self)[name] = value
        return value

    def __setattr__(self, name: str, value: Any) -> None:
        # Whoever assigns to a private module, such as a switch in it, means to change TensorFlow.
        if self._place.startswith("python.") and name in vars(self._sources[0]):
            self._changed.setdefault(name, getattr(self._sources[0], name))
            setattr(self._sources[0], name, value)
        super().__setattr__(name, value)

    def __delattr__(self, name: str) -> None:
        """Undoes an assignment, as `mock.patch` expects."""
        super().__delattr__(name)
        if name in self._changed:
            setattr(self._sources[0], name, self._changed.pop(name))

    def __dir__(self) -> list[str]:
        return sorted(_exported_names(self))


def import_old(name: str, generation: int, wanted: Sequence[str] = ()) -> Facade:
    """The old module called `name`. Raises `ImportError` if it or any of `wanted` is missing."""
    package, *parts = name.split(".")
    module = _at(layout.root_place(package, generation), generation)
    for part in parts:
        child = getattr(module, part, None)
        if not isinstance(child, Facade) and layout.is_flattened(module._place):
            child = Facade(f"{module._place}.{part}", module._sources, generation)
        if not isinstance(child, Facade):
            raise ModuleNotFoundError(_lack(module, part), name=name)
        module = child
    for part in wanted:
        if part != "*" and not hasattr(module, part):
            raise ImportError(_lack(module, part), name=name)
    return module


@functools.cache
def _at(place: str, generation: int) -> Any:
    """What a place that has a row in `layout` holds."""
    behaviour.start(generation)
    sources = [pkgutil.resolve_name(reference) for reference in layout.rows(generation)[place]]
    return Facade(place, sources, generation) if _is_module(sources[0]) else sources[0]


def _find(module: Facade, name: str) -> Any:
    generation, place = module._generation, f"{module._place}.{name}"
    if target := layout.links(generation).get(place):
        return functools.reduce(getattr, target[1:], _at(target[0], generation))
    if place in layout.rows(generation):
        return _at(place, generation)

    found = []
    for source in module._sources:
        value = _attribute_or_submodule(source, name)
        if _is_module(value):
            found.append(value)
        elif value is not _ABSENT and not found:
            return api.old_version(value)
    if found and not _is_tensorflow(found[0]):
        return found[0]
    if found or layout.was_a_module(place):
        inherited = module._sources if layout.is_flattened(place) else []
        return Facade(place, [*found, *inherited], generation)
    return _moved_out_of_private_module(module, name)


def _attribute_or_submodule(source: Any, name: str) -> Any:
    value = getattr(source, name, _ABSENT)
    if value is _ABSENT and not name.startswith("__") and hasattr(source, "__path__"):
        submodule = f"{source.__name__}.{name}"
        if importlib.util.find_spec(submodule):
            return importlib.import_module(submodule)
    return value


def _moved_out_of_private_module(module: Facade, name: str) -> Any:
    """Many names have moved between private modules, and kept their public name throughout."""
    if not module._place.startswith("python.") or name.startswith("__"):
        return _ABSENT
    public = importlib.import_module("tensorflow.compat.v1")
    namesake = getattr(public, module._place.rpartition(".")[2], None)  # Such as tf.graph_util.
    value = getattr(namesake, name, _ABSENT) if _is_module(namesake) else _ABSENT
    if value is _ABSENT:
        value = getattr(public, name, _ABSENT)
    return _ABSENT if _is_module(value) else api.old_version(value)


def _is_module(value: Any) -> bool:
    return issubclass(type(value), ModuleType)  # `isinstance` would wake lazy objects.


def _is_tensorflow(module: ModuleType) -> bool:
    """False for a module that a source merely imports, such as NumPy."""
    return module.__name__.partition(".")[0] not in layout.FOREIGN_PACKAGES


def _exported_names(module: Facade) -> set[str]:
    names = {name for name in vars(module) if not name.startswith("_")}
    for source in module._sources:
        listed = getattr(source, "__all__", None) or dir(source)
        names.update(name for name in listed if not name.startswith("_"))
    for place in *layout.rows(module._generation), *layout.links(module._generation):
        parent, _, name = place.rpartition(".")
        if parent == module._place and not name.startswith("_"):
            names.add(name)
    return names


def _lack(module: Facade, name: str) -> str:
    return missing.message(module.__name__, name, module._generation, _exported_names(module))
