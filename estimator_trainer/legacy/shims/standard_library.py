"""What the standard library had in Python 3.7, and has dropped since."""

import pkgutil
from collections.abc import Callable
from types import ModuleType
from typing import Any

from estimator_trainer.legacy.shims import add, set_on_builtin_type

_ABSTRACT_COLLECTIONS = """Callable Collection Container Generator Hashable ItemsView Iterable
    Iterator KeysView Mapping MappingView MutableMapping MutableSequence MutableSet Reversible
    Sequence Set Sized ValuesView""".split()  # noqa: SIM905

# For each module: an old name, and what has its meaning today.
_RENAMED: dict[str, dict[str, str]] = {
    "base64": {"decodestring": "base64:decodebytes", "encodestring": "base64:encodebytes"},
    "collections": {name: f"collections.abc:{name}" for name in _ABSTRACT_COLLECTIONS},
    "configparser": {"SafeConfigParser": "configparser:ConfigParser"},
    "fractions": {"gcd": "math:gcd"},
    "time": {"clock": "time:process_time"},
}


def restore_renamed(module: ModuleType) -> None:
    for name, reference in _RENAMED[module.__name__].items():
        add(module, name, pkgutil.resolve_name(reference))


def restore_element_tree(etree: ModuleType) -> None:
    set_on_builtin_type(etree.Element, "getchildren", lambda element: list(element))
    set_on_builtin_type(
        etree.Element, "getiterator", lambda element, tag=None: list(element.iter(tag))
    )
    add(etree.ElementTree, "getiterator", lambda tree, tag=None: list(tree.iter(tag)))


def restore_array(array: ModuleType) -> None:
    set_on_builtin_type(array.array, "tostring", array.array.tobytes)
    set_on_builtin_type(array.array, "fromstring", array.array.frombytes)


def restore_inspect(inspect: ModuleType) -> None:
    import collections

    spec = collections.namedtuple("ArgSpec", "args varargs keywords defaults")  # type: ignore[name-match]
    add(inspect, "ArgSpec", spec)
    add(inspect, "getargspec", lambda function: spec(*inspect.getfullargspec(function)[:4]))


def restore_random(random: ModuleType) -> None:
    """`sample` took sets and views of dicts, and `shuffle` took a source of random numbers."""
    from collections.abc import Set

    new_sample, new_shuffle = random.Random.sample, random.Random.shuffle

    def sample(self: Any, population: Any, k: int, **options: Any) -> Any:
        ordered = tuple(population) if isinstance(population, Set) else population
        return new_sample(self, ordered, k, **options)

    def shuffle(self: Any, x: Any, random: Callable[[], float] | None = None) -> None:
        if random is None:
            new_shuffle(self, x)
            return
        for last in range(len(x) - 1, 0, -1):
            chosen = int(random() * (last + 1))
            x[last], x[chosen] = x[chosen], x[last]

    random.Random.sample, random.Random.shuffle = sample, shuffle
    shared_generator = random.random.__self__
    vars(random).update(sample=shared_generator.sample, shuffle=shared_generator.shuffle)


def restore_threading(threading: ModuleType) -> None:
    add(threading.Thread, "isAlive", threading.Thread.is_alive)


def restore_unittest(unittest: ModuleType) -> None:
    add(unittest.TestCase, "assertEquals", unittest.TestCase.assertEqual)
    add(unittest.TestCase, "assertRaisesRegexp", unittest.TestCase.assertRaisesRegex)
