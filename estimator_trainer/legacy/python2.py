"""Recognising Python 2 from the errors that it causes, so as to say that it is out of scope."""

import re
import sys
from types import TracebackType

ADVICE = "This is Python 2, which the launcher does not run. Convert it first, with 2to3 or fissix."

_SYNTAX = re.compile(
    r"""\b(print|exec)\s+[^\s(=]  # print "text"
    | \bprint["']
    | \bexcept\s+[^:]+,\s*\w+\s*:  # except ValueError, error:
    | \braise\s+[\w.]+\s*,  # raise ValueError, "text"
    | \blambda\s*\( | \bdef\s+\w+\((.*,\s*)?\(  # A tuple among the parameters.
    | \bur["'] | \b\d+L\b | \b0\d+\b | <> | `""",
    re.VERBOSE,
)
_BUILTINS = ("basestring", "execfile", "long", "raw_input", "unichr", "unicode", "xrange")
_MODULES = ("ConfigParser", "Queue", "StringIO", "__builtin__", "cPickle", "cStringIO", "urllib2")


def is_python2(error: BaseException) -> bool:
    """Whether `error` comes from something that only Python 2 has."""
    if isinstance(error, SyntaxError):
        return isinstance(error, TabError) or bool(_SYNTAX.search(error.text or ""))
    if isinstance(error, NameError):
        return error.name in _BUILTINS
    return isinstance(error, ModuleNotFoundError) and error.name in _MODULES


def explain_uncaught_errors() -> None:
    """Adds `ADVICE` under the traceback of a program that ends with such an error."""
    show = sys.excepthook

    def explain(
        kind: type[BaseException], error: BaseException, traceback: TracebackType | None
    ) -> None:
        show(kind, error, traceback)
        if is_python2(error):
            print(ADVICE, file=sys.stderr)

    sys.excepthook = explain
