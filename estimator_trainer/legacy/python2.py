"""Recognising an older Python from the errors that it causes, so as to say what to do."""

import re
import sys
from types import TracebackType

ADVICE = "This is Python 2, which the launcher does not run. Convert it first, with 2to3 or fissix."

_OLD_BYTECODE_ADVICE = (
    "A pickle holds a function as an older Python's bytecode, which this Python can't run. Load it "
    "with that Python, and save only its data, such as the weights."
)

_OLD_BYTECODE = re.compile(
    r"code expected at least \d+ arguments|code\(\) argument \d+ must be"
    r"|Can't get attribute '(_fill_function|_make_skel_func)'"  # As an old cloudpickle named them.
)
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
    """Adds advice under the traceback of a program that ends with such an error."""
    show = sys.excepthook

    def explain(
        kind: type[BaseException], error: BaseException, traceback: TracebackType | None
    ) -> None:
        show(kind, error, traceback)
        if is_python2(error):
            print(ADVICE, file=sys.stderr)
        elif isinstance(error, AttributeError | TypeError) and _OLD_BYTECODE.match(str(error)):
            print(_OLD_BYTECODE_ADVICE, file=sys.stderr)

    sys.excepthook = explain
