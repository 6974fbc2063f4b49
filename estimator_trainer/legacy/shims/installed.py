"""Fitting current libraries to the process that the launcher has set up."""

import functools
import re
import sys
import types
from collections.abc import Callable
from importlib.machinery import SourceFileLoader
from typing import Any

from estimator_trainer.legacy import libraries
from estimator_trainer.legacy.shims import add


class PreferStaticLoader(SourceFileLoader):
    """TensorFlow Probability refuses to load once `tf.ones` or the like gains an argument.

    This skips that comparison, and has its own versions of those ops get only what a caller passed.
    """

    def get_code(self, fullname: str) -> types.CodeType:
        source = self.get_data(self.path).decode()
        source = re.sub(r"if original_spec != \w+:", "if False:", source)
        source = source.replace("\nimport decorator\n", f"\nimport {__name__} as decorator\n")
        return compile(source, self.path, "exec", dont_inherit=True)


def decorator(caller: Callable[..., Any]) -> Callable[..., Any]:
    """As the package of that name, but fills in no defaults."""
    return lambda function: functools.wraps(function)(
        lambda *args, **options: caller(function, *args, **options)
    )


def show_libraries(pkg_resources: Any) -> None:
    """`pkg_resources` looks only along `sys.path`, where the program's libraries are not."""
    for distribution in pkg_resources.find_distributions(str(libraries.folder_in_use())):
        pkg_resources.working_set.add(distribution, insert=False, replace=True)


def restore_type_spec_tables(coder: Any) -> None:
    """TensorFlow Probability adds itself to these as it loads. Specs now go by their name."""
    for name in "TYPE_SPEC_CLASS_FROM_PROTO", "TYPE_SPEC_CLASS_TO_PROTO":
        add(coder._TypeSpecCodec, name, {})


def restore_gast(gast: Any) -> None:
    """The nodes that became `Constant`. Not for TensorFlow, which would assume gast 0.2."""

    def find(name: str) -> Any:
        caller = sys._getframe(1).f_globals.get("__name__", "")
        was_node = name in ("Bytes", "Ellipsis", "NameConstant", "Num", "Str")
        if was_node and not caller.startswith("tensorflow."):
            return gast.Constant
        raise AttributeError(f"module 'gast' has no attribute {name!r}")

    add(gast, "__getattr__", find)


def complete_tf_slim(tf_slim: Any) -> None:
    """A program's own `import tf_slim` needs the names that TensorFlow has dropped under it."""
    import estimator_trainer.legacy.contrib._tf_slim  # noqa: F401
