"""NumPy 1's names and lenient calls. Its promotion is NumPy's own, by `NPY_PROMOTION_STATE`."""

import functools
import pkgutil
import sys
from collections.abc import Callable, Iterable
from typing import Any

from estimator_trainer.legacy.shims import add, set_on_builtin_type

# An old name, and what has its meaning today.
_RENAMED = {
    **{name: f"builtins:{name}" for name in ("complex", "float", "int", "object", "str")},
    **dict.fromkeys(("Inf", "Infinity", "PINF", "infty"), "numpy:inf"),
    **dict.fromkeys(("NAN", "NaN"), "numpy:nan"),
    "AxisError": "numpy.exceptions:AxisError",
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
    "sctypes": "numpy._core:sctypes",
    "sometrue": "numpy:any",
    "string_": "numpy:bytes_",
    "trapz": "numpy:trapezoid",
    "typeDict": "numpy:sctypeDict",
    "unicode": "builtins:str",
    "unicode_": "numpy:str_",
    "warnings": "warnings",
}
_GAVE_LISTS = ("atleast_1d", "atleast_2d", "atleast_3d", "broadcast_arrays", "gradient", "meshgrid")
# These are written for today's NumPy.
_CURRENT_CALLERS = ("matplotlib.", "numba.", "numpy.", "pandas.", "scipy.", "sklearn.")


def restore(np: Any) -> None:
    for name, reference in _RENAMED.items():
        add(np, name, pkgutil.resolve_name(reference))
    add(np, "NINF", -np.inf)
    add(np, "asscalar", lambda a: a.item())
    add(np, "asfarray", lambda a, dtype=float: np.asarray(a, dtype))
    add(np, "cast", _Casts(np))
    add(np, "in1d", lambda ar1, ar2, **options: np.isin(ar1, ar2, **options).ravel())
    add(np, "issubsctype", lambda a, b: np.issubdtype(getattr(a, "dtype", a), b))
    add(np, "msort", lambda a: np.sort(a, axis=0))
    add(np.lib, "pad", np.pad)
    set_on_builtin_type(np.ndarray, "ptp", lambda a, *rest, **named: np.ptp(a, *rest, **named))
    set_on_builtin_type(np.ndarray, "tostring", np.ndarray.tobytes)
    set_on_builtin_type(np.generic, "tostring", np.generic.tobytes)
    np.set_printoptions(legacy="1.25")  # Scalars print as 0.5, not as np.float32(0.5).

    for name in "array", "asarray", "asanyarray":
        setattr(np, name, _taking_ragged_lists(getattr(np, name)))
    for name in "column_stack", "dstack", "hstack", "stack", "vstack":
        setattr(np, name, _taking_generators(getattr(np, name)))
    for name in _GAVE_LISTS:
        setattr(np, name, _giving_lists(getattr(np, name)))
    np.fromstring = _taking_bytes(np.fromstring, np.frombuffer)
    np.linspace = _taking_float_count(np.linspace)
    np.issubdtype = _taking_python_types_as_kinds(np)


class _Casts:
    """`np.cast[dtype](values)`."""

    def __init__(self, np: Any) -> None:
        self._np = np

    def __getitem__(self, dtype: Any) -> Callable[[Any], Any]:
        return lambda values: self._np.asarray(values).astype(dtype)


def _taking_ragged_lists(convert: Callable[..., Any]) -> Callable[..., Any]:
    """Lists of unequal lengths gave an array of objects, and `copy=False` copied if it had to."""

    @functools.wraps(convert)
    def old(*args: Any, **options: Any) -> Any:
        try:
            return convert(*args, **options)
        except ValueError as error:
            if "Unable to avoid copy" in str(error) and convert.__name__ == "array":
                return old(*args, **options | {"copy": None})
            dtype = args[1] if len(args) > 1 else options.get("dtype")
            if dtype is not None or "inhomogeneous shape" not in str(error):
                raise
        return old(*args[:1], **options | {"dtype": object})

    return old


def _taking_generators(stack: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(stack)
    def old(*args: Any, **options: Any) -> Any:
        if args and isinstance(args[0], Iterable) and not hasattr(args[0], "__getitem__"):
            args = (list(args[0]), *args[1:])
        return stack(*args, **options)

    return old


def _giving_lists(function: Callable[..., Any]) -> Callable[..., Any]:
    """Several arrays came as a list, which programs extend, assign to or pass to `np.block`."""

    @functools.wraps(function)
    def old(*args: Any, **options: Any) -> Any:
        result = function(*args, **options)
        if type(result) is not tuple:
            return result
        caller = sys._getframe(1).f_globals.get("__name__", "")
        return result if caller.startswith(_CURRENT_CALLERS) else list(result)

    return old


def _taking_bytes(parse: Callable[..., Any], view: Callable[..., Any]) -> Callable[..., Any]:
    def fromstring(string: Any, dtype: Any = float, count: int = -1, sep: str = "") -> Any:
        if sep:
            return parse(string, dtype, count, sep=sep)
        return view(string.encode() if isinstance(string, str) else string, dtype, count).copy()

    return fromstring


def _taking_float_count(linspace: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(linspace)
    def old(start: Any, stop: Any, num: Any = 50, *rest: Any, **options: Any) -> Any:
        return linspace(start, stop, int(num), *rest, **options)

    return old


def _taking_python_types_as_kinds(np: Any) -> Callable[..., bool]:
    """`float` stood for floats of any size, and `int` for signed integers."""
    is_subtype = np.issubdtype
    kinds = {int: np.signedinteger, float: np.floating, complex: np.complexfloating}

    @functools.wraps(is_subtype)
    def old(arg1: Any, arg2: Any) -> bool:
        if type(arg2) is type and arg2 in kinds:
            caller = sys._getframe(1).f_globals.get("__name__", "")
            arg2 = arg2 if caller.startswith(_CURRENT_CALLERS) else kinds[arg2]
        return is_subtype(arg1, arg2)

    return old
