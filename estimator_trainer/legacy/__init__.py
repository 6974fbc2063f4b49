"""Runs programs that were written for TensorFlow 1.15, or for 2.15 with `tf.estimator`, unedited.

Nothing else in the project imports this package, and importing it changes nothing: `install` does.
"""

import os
import sys
from collections.abc import Sequence
from pathlib import Path

from estimator_trainer.errors import UserError
from estimator_trainer.legacy import imports, libraries, python2, shims

__all__ = ["GENERATION_VARIABLE", "export_to_children", "install"]


GENERATION_VARIABLE = "ESTIMATOR_TRAINER_TENSORFLOW"
"""While it is set, `estimator_trainer_legacy.pth` calls `install` in each Python that starts."""


def install(tensorflow: int = 1, requirements: Sequence[str] = ()) -> None:
    """Makes `import tensorflow` give the old API, in this process and in those that it starts.

    Call it before anything imports TensorFlow. TensorFlow itself loads at the first such import,
    so the environment variables that a program sets before that still count.

    Args:
        tensorflow: 1 for TensorFlow 1.15, with `tf.contrib` and graph mode. 2 for 2.15, the last
            with `tf.estimator`.
        requirements: The program's other libraries, as the launcher's `--with` takes them.

    Raises:
        UserError: It is too late, and Python has to be restarted.
    """
    if tensorflow not in (1, 2):
        raise UserError(f"tensorflow takes 1 (for 1.15) or 2 (for 2.15), not {tensorflow!r}.")
    installed = imports.installed_generation()
    if installed == tensorflow:
        return
    if installed:
        raise UserError(
            f"This process already has TensorFlow {installed}. Restart Python, or the notebook's "
            f"kernel, to get TensorFlow {tensorflow}."
        )
    if "tensorflow" in sys.modules and os.environ.get("TF_USE_LEGACY_KERAS") != "1":
        raise UserError(
            "TensorFlow is already loaded, with Keras 3. Restart Python, or the notebook's kernel, "
            "and call estimator_trainer.legacy.install() before anything imports it."
        )
    inherited = os.environ.get(libraries.FOLDER_VARIABLE, "")
    is_child = os.environ.get(GENERATION_VARIABLE) == str(tensorflow) and os.path.isdir(inherited)
    folder = Path(inherited) if is_child else libraries.provide(tensorflow, requirements)
    export_to_children(tensorflow, folder)
    libraries.activate(folder)
    imports.redirect(tensorflow)
    shims.install(tensorflow)
    python2.explain_uncaught_errors()


def export_to_children(generation: int, folder: Path) -> None:
    """Sets the environment in which a new Python, also one called by name, gets the old API."""
    os.environ[GENERATION_VARIABLE] = str(generation)
    os.environ["TF_USE_LEGACY_KERAS"] = "1"
    os.environ.update(libraries.environment(folder))
    commands = [str(folder / "bin"), os.path.dirname(sys.executable)]
    if os.get_exec_path()[:2] != commands:
        os.environ["PATH"] = os.pathsep.join([*commands, *os.get_exec_path()])
