"""What NumPy, PyYAML and the standard library had in TensorFlow 1's time, and have dropped since.

A module gets its names back when it is first imported. Only names that are gone are added, and only
calls that would fail now are mended, so current code sees no difference.
"""

import functools
import gc
import pkgutil
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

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
    "numpy": {
        **{name: f"builtins:{name}" for name in ("complex", "float", "int", "object", "str")},
        **dict.fromkeys(("Inf", "Infinity", "PINF", "infty"), "numpy:inf"),
        **dict.fromkeys(("NAN", "NaN"), "numpy:nan"),
        "ComplexWarning": "numpy.exceptions:ComplexWarning",
        "RankWarning": "numpy.exceptions:RankWarning",
        "VisibleDeprecationWarning": "numpy.exceptions:VisibleDeprecationWarning",
        "alen": "builtins:len",
        "alltrue": "numpy:all",
        "bool8": "numpy:bool_",
        "cfloat": "numpy:complex128",
        "complex_": "numpy:complex128",
        "cumproduct": "numpy:cumprod",
        "float_": "numpy:float64",
        "int0": "numpy:intp",
        "longfloat": "numpy:longdouble",
        "mat": "numpy:asmatrix",
        "math": "math",
        "product": "numpy:prod",
        "round_": "numpy:round",
        "row_stack": "numpy:vstack",
        "sometrue": "numpy:any",
        "string_": "numpy:bytes_",
        "trapz": "numpy:trapezoid",
        "unicode": "builtins:str",
        "unicode_": "numpy:str_",
        "warnings": "warnings",
    },
}


def restore_in_loaded_modules() -> None:
    """`restore` for whatever has been imported already."""
    for package in list(_waiting):
        restore(package)


def restore(package: str) -> None:
    """Gives `package` its old names, once, if it has any and has finished loading."""
    if package not in _waiting or package not in sys.modules:
        return
    module = sys.modules[package]
    if getattr(module.__spec__, "_initializing", False):
        return
    _waiting.discard(package)
    for name, reference in _RENAMED.get(package, {}).items():
        _add(module, name, pkgutil.resolve_name(reference))
    if package in _REWRITTEN:
        _REWRITTEN[package](module)


def _add(owner: Any, name: str, value: Any) -> None:
    if name not in vars(owner):
        setattr(owner, name, value)


def _add_to_builtin_type(kind: type, name: str, value: Any) -> None:
    """A type that is written in C refuses `setattr`, but the dict behind its proxy does not."""
    import ctypes

    (attributes,) = gc.get_referents(vars(kind))
    attributes.setdefault(name, value)
    ctypes.pythonapi.PyType_Modified(ctypes.py_object(kind))


def _numpy(np: ModuleType) -> None:
    parse_text = np.fromstring

    def fromstring(string: Any, dtype: Any = float, count: int = -1, sep: str = "") -> Any:
        if sep:
            return parse_text(string, dtype, count, sep=sep)
        return np.frombuffer(string, dtype, count).copy()

    vars(np)["fromstring"] = fromstring
    _add(np, "NINF", -np.inf)
    _add(np, "asscalar", lambda a: a.item())
    _add(np, "asfarray", lambda a, dtype=float: np.asarray(a, dtype))
    _add(np, "in1d", lambda ar1, ar2, **options: np.isin(ar1, ar2, **options).ravel())
    _add(np.lib, "pad", np.pad)
    _add_to_builtin_type(np.ndarray, "tostring", np.ndarray.tobytes)
    _add_to_builtin_type(np.ndarray, "ptp", lambda a, *rest, **named: np.ptp(a, *rest, **named))
    _add_to_builtin_type(np.generic, "tostring", np.generic.tobytes)


def _array(array: ModuleType) -> None:
    _add_to_builtin_type(array.array, "tostring", array.array.tobytes)
    _add_to_builtin_type(array.array, "fromstring", array.array.frombytes)


def _inspect(inspect: ModuleType) -> None:
    import collections

    spec = collections.namedtuple("ArgSpec", "args varargs keywords defaults")  # type: ignore[name-match]
    _add(inspect, "ArgSpec", spec)
    _add(inspect, "getargspec", lambda function: spec(*inspect.getfullargspec(function)[:4]))


def _random(random: ModuleType) -> None:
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


def _tf_slim(tf_slim: ModuleType) -> None:
    """A program's own `import tf_slim` needs the names that TensorFlow has dropped under it."""
    import estimator_trainer.legacy.contrib._tf_slim  # noqa: F401


def _threading(threading: ModuleType) -> None:
    _add(threading.Thread, "isAlive", threading.Thread.is_alive)


def _unittest(unittest: ModuleType) -> None:
    _add(unittest.TestCase, "assertEquals", unittest.TestCase.assertEqual)
    _add(unittest.TestCase, "assertRaisesRegexp", unittest.TestCase.assertRaisesRegex)


def _yaml(yaml: ModuleType) -> None:
    """`Loader` was optional. The full loader reads tuples too, and calls no code."""
    for name in "load", "load_all":
        setattr(yaml, name, _with_default_loader(getattr(yaml, name), yaml.FullLoader))


def _with_default_loader(load: Callable[..., Any], default: type) -> Callable[..., Any]:
    @functools.wraps(load)
    def old_load(stream: Any, Loader: type = default) -> Any:
        return load(stream, Loader)

    return old_load


_REWRITTEN: dict[str, Callable[[ModuleType], None]] = {
    "array": _array,
    "inspect": _inspect,
    "numpy": _numpy,
    "random": _random,
    "tf_slim": _tf_slim,
    "threading": _threading,
    "unittest": _unittest,
    "yaml": _yaml,
}
_waiting = {*_RENAMED, *_REWRITTEN}
