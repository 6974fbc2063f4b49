"""The command that takes the place of `python` for an old program.

It sets the environment and then becomes Python itself, so arguments, `sys.path`, signals and the
exit status are Python's own. The start-up file that the package installs does the rest.
"""

import os
import site
import sys
from collections.abc import Sequence
from pathlib import Path

from estimator_trainer.errors import UserError, did_you_mean
from estimator_trainer.legacy import export_to_children, libraries

_START_UP_FILE = "estimator_trainer_legacy.pth"
_OWN_FLAGS = ("--tensorflow", "--with", "--install", "--check", "--help")
_HELP = """\
usage: estimator_trainer_legacy [FLAG...] PROGRAM.py|COMMAND|-m MODULE [ARGUMENT...]
       estimator_trainer_legacy [FLAG...] --check PROGRAM.py|-m MODULE|FOLDER...
       estimator_trainer_legacy [FLAG...] --install

Runs a program that was written for an old TensorFlow. Type this where you typed python; Python's
own options, such as -u and -c, work too.

  --tensorflow=1  TensorFlow 1.15, with tf.contrib and graph mode (the default)
  --tensorflow=2  TensorFlow 2.15, the last with tf.estimator
  --with=LIBRARY  Gives the program a library, such as --with=keras==2.3.1, or those of a file, such
                  as --with=requirements.txt. Repeat it for more
  --install       Only installs the libraries, for later use offline, and lists them
  --check         Says what would fail, without running the program
"""


def main(argv: Sequence[str] | None = None) -> int:
    """Returns an exit status after `--check`, `--help` or a mistake, and otherwise never."""
    try:
        return _launch(list(sys.argv[1:] if argv is None else argv))
    except (UserError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130


def _launch(arguments: list[str]) -> int:
    flags = _take_own_flags(arguments)
    if "--help" in flags:
        print(_HELP, end="")
        return 0
    generation = flags.get("--tensorflow", ["1"])[-1]
    if generation not in ("1", "2"):
        raise UserError(f"--tensorflow takes 1 or 2, not {generation!r}.")
    if not all(flags.get("--with", [])):
        raise UserError("--with needs a library or a requirements file, as in --with=gym==0.15.4.")
    if not (arguments or "--check" in flags or "--install" in flags):
        raise UserError("Name the program to run, as you would after python. See --help.")
    folders = [*site.getsitepackages(), site.getusersitepackages()]
    if not any(Path(folder, _START_UP_FILE).exists() for folder in folders):
        raise UserError(
            f"{sys.executable} has no {_START_UP_FILE}. Install estimator-trainer there with pip, "
            "or use scripts/legacy.sh."
        )
    folder = libraries.provide(int(generation), flags.get("--with", []))
    if "--install" in flags:
        print(f"{folder} has:", *sorted(x.stem for x in folder.glob("*.dist-info")), sep="\n  ")
        return 0
    export_to_children(int(generation), folder)
    if arguments and not Path(arguments[0]).exists() and (folder / "bin" / arguments[0]).is_file():
        arguments[0] = str(folder / "bin" / arguments[0])
    if "--check" in flags:
        # -P keeps the program's own modules from being imported in place of a library's.
        arguments = [
            "-P",
            "-m",
            f"{__package__}.check",
            *filter(None, flags["--check"]),
            *arguments,
        ]
        os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.execv(sys.executable, [sys.executable, *arguments])


def _take_own_flags(arguments: list[str]) -> dict[str, list[str]]:
    """Removes our flags from the front of `arguments`. Those after the program are its own."""
    flags: dict[str, list[str]] = {}
    while arguments and (arguments[0].startswith("--") or arguments[0] == "-h"):
        name, has_value, value = arguments.pop(0).partition("=")
        name = "--help" if name == "-h" else name
        if name not in _OWN_FLAGS:
            hint = did_you_mean(name, _OWN_FLAGS) or " A program's flags come after its name."
            raise UserError(f"The launcher has no flag {name}.{hint}")
        if name in ("--tensorflow", "--with") and not has_value and arguments:
            value = arguments.pop(0)
        flags.setdefault(name, []).append(value)
    return flags
