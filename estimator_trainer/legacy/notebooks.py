"""What an old Colab notebook asks of IPython: `%tensorflow_version` and `!pip install`."""

import re
import shlex
from collections.abc import Callable
from typing import Any

from estimator_trainer.errors import UserError
from estimator_trainer.legacy import imports
from estimator_trainer.legacy.libraries import INDEX_OPTIONS

_PIP = re.compile(
    r"\s*(?:sudo )?(?:\S*python[\d.]* -m )?pip[\d.]* ((?:-\S+ )*)(install|uninstall) (.*)"
)
# The options of `pip install` that are ignored here, and whose next word names no library.
_WITH_VALUE = """-C -c -t --abi --cache-dir --cert --client-cert --config-settings --constraint
    --default-timeout --exists-action --global-option --implementation --install-option --log
    --no-binary --only-binary --platform --prefix --progress-bar --proxy --python-version --retries
    --root --root-user-action --src --target --timeout --trusted-host --upgrade-strategy
    --use-deprecated --use-feature""".split()  # noqa: SIM905


def adapt(shell: Any, install: Callable[..., None]) -> None:
    """Adds Colab's magic to `shell`, and has its pip commands call `install`."""
    if shell.system.__module__ == __name__:
        return
    run = shell.system

    def tensorflow_version(line: str) -> None:
        """Selects TensorFlow 1.x or 2.x."""
        if version := line.partition("#")[0].strip():
            if version[0] not in "12":
                raise UserError(f"%tensorflow_version takes 1.x or 2.x, not {version!r}.")
            install(int(version[0]))
        print(f"TensorFlow {imports.installed_generation()}.x selected.")

    def system(command: str, *args: Any, **options: Any) -> Any:
        """pip would replace the environment's own TensorFlow, Keras and NumPy."""
        if not any(_PIP.match(part) for part in command.split("&&")):
            return run(command, *args, **options)
        for part in shell.var_expand(command, depth=1).split("&&"):
            if not (pip := _PIP.match(part)):
                run(part, *args, **options)
            elif pip[2] == "install":
                install(imports.installed_generation(), _requirements(pip[3]))
            else:
                print("Nothing is uninstalled: old programs have libraries of their own.")
        return None

    shell.register_magic_function(tensorflow_version)
    shell.system = system


def _requirements(arguments: str) -> list[str]:
    """What `pip install` was given, less its flags and any redirection of its output."""
    words = iter(shlex.split(re.split(r"\s(?:[12&]?>\s*[/&>]|[12&]?>\s|[|;#])", arguments)[0]))
    found = []
    for word in words:
        name, _, value = word.partition("=")
        if name in INDEX_OPTIONS:
            found.append(f"{INDEX_OPTIONS[name]}={value or next(words, '')}")
        elif word in _WITH_VALUE:
            next(words, None)
        elif not word.startswith("-"):
            found.append(word)
    return found
