"""Runs programs that were written for TensorFlow 1.15, or for 2.15 with `tf.estimator`, unedited.

Nothing else in the project imports this package, and importing it changes nothing: `install` does.
"""

import os
import sys
from collections.abc import Sequence
from pathlib import Path

from estimator_trainer.errors import UserError
from estimator_trainer.legacy import imports, libraries, python2, shims

__all__ = ["GENERATION_VARIABLE", "export_to_children", "install", "load_ipython_extension"]


GENERATION_VARIABLE = "ESTIMATOR_TRAINER_TENSORFLOW"
"""While it is set, `estimator_trainer_legacy.pth` calls `install` in each Python that starts."""


def install(tensorflow: int = 1, requirements: Sequence[str] = ()) -> None:
    """Makes `import tensorflow` give the old API, in this process and in those that it starts.

    Call it before anything imports TensorFlow or NumPy. TensorFlow itself loads at the first such
    import, so the environment variables that a program sets before that still count.

    Args:
        tensorflow: 1 for TensorFlow 1.15, with `tf.contrib` and graph mode. 2 for 2.15, the last
            with `tf.estimator`.
        requirements: The program's other libraries, as the launcher's `--with` takes them.
            A later call adds to them.

    Raises:
        UserError: Python has to be restarted, or a library can't be installed.
    """
    if tensorflow not in (1, 2):
        raise UserError(f"tensorflow takes 1 (for 1.15) or 2 (for 2.15), not {tensorflow!r}.")
    installed = imports.installed_generation()
    if installed not in (None, tensorflow) and "tensorflow" in sys.modules:
        raise UserError(
            f"This process already has TensorFlow {installed}. Restart Python, or the notebook's "
            f"kernel, to get TensorFlow {tensorflow}."
        )
    if "tensorflow" in sys.modules and os.environ.get("TF_USE_LEGACY_KERAS") != "1":
        raise UserError(
            "TensorFlow is already loaded, with Keras 3. Restart Python, or the notebook's kernel, "
            "and call estimator_trainer.legacy.install() before anything imports it."
        )
    wanted = [requirements] if isinstance(requirements, str) else list(requirements)
    folder = libraries.inherited_folder()
    if wanted or not folder or os.environ.get(GENERATION_VARIABLE) != str(tensorflow):
        folder = libraries.provide(tensorflow, wanted, beside=folder)
    export_to_children(tensorflow, folder)
    libraries.activate(folder)
    imports.redirect(tensorflow)
    shims.install(tensorflow)
    if not installed:
        python2.explain_uncaught_errors()
    if "IPython" in sys.modules and (shell := sys.modules["IPython"].get_ipython()):
        from estimator_trainer.legacy import notebooks

        notebooks.adapt(shell, install)


def load_ipython_extension(shell: object) -> None:
    """`%load_ext estimator_trainer.legacy`, the first cell of an old notebook."""
    install(imports.installed_generation() or 1)


def export_to_children(generation: int, folder: Path) -> None:
    """Sets the environment in which a new Python, also one called by name, gets the old API."""
    os.environ[GENERATION_VARIABLE] = str(generation)
    os.environ["TF_USE_LEGACY_KERAS"] = "1"
    os.environ.update(libraries.environment(folder))
    commands = [str(folder / "bin"), os.path.dirname(sys.executable)]
    if os.get_exec_path()[:2] != commands:
        os.environ["PATH"] = os.pathsep.join([*commands, *os.get_exec_path()])
