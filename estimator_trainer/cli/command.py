"""What every command does around its work: flags, logging, and errors as one line."""

import logging
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from estimator_trainer.cli.flags import HELP_FLAGS, Args, Flags, HelpShown
from estimator_trainer.errors import UserError, did_you_mean
from estimator_trainer.logs import show

__all__ = ["Action", "run_actions", "run_command"]

_INTERRUPTED = 130


class Action(NamedTuple):
    """What a command does when its first argument is this action's name."""

    summary: str
    add_flags: Callable[[Flags], None]
    work: Callable[[Args], int | None]


def run_actions(
    program: str, description: str, actions: Mapping[str, Action], argv: Sequence[str] | None
) -> int:
    """`run_command` for the action that the first argument names."""
    name, *rest = list(sys.argv[1:] if argv is None else argv) or [""]
    if action := actions.get(name.lower()):
        flags = Flags(f"{program} {name}", action.summary)
        action.add_flags(flags)
        return run_command(flags, action.work, rest)
    if HELP_FLAGS.intersection([name, *rest]):
        lines = [f"usage: {program} ACTION [flags]", "", description, ""]
        lines += ["actions (each has a --help):"]
        lines += [f"  {known:<9}{action.summary}" for known, action in actions.items()]
        show("\n".join(lines) + "\n", sys.stdout)
        return 0
    hint = "" if name.startswith("-") else did_you_mean(name, actions)
    return _fail(f"Start with an action: {', '.join(actions)}.{hint}")


def run_command(
    flags: Flags, work: Callable[[Args], int | None], argv: Sequence[str] | None
) -> int:
    """Parses `argv`, calls `work` and returns the exit status."""
    try:
        args = flags.parse(argv)
        _log_to_stderr(args.log, work)
        return work(args) or 0
    except HelpShown:
        return 0
    except (UserError, OSError) as error:
        logging.getLogger(__name__).debug("The error came from here:", exc_info=True)
        return _fail(str(error))
    except KeyboardInterrupt:
        return _INTERRUPTED


def _fail(message: str) -> int:
    show(f"error: {' '.join(message.splitlines())}\n", sys.stderr)
    return 1


class _StderrHandler(logging.Handler):
    """Looks `sys.stderr` up for each line, and keeps lines clear of a progress bar."""

    def emit(self, record: logging.LogRecord) -> None:
        erase = "\r\x1b[K" if sys.stderr.isatty() else ""
        level = f"{record.levelname.lower()}: " if record.levelno > logging.INFO else ""
        show(f"{erase}{level}{self.format(record)}\n", sys.stderr)


_HANDLER = _StderrHandler()


def _log_to_stderr(level: str, work: Callable[..., object]) -> None:
    """Shows the lines of the trainer, and of the package that `work` is from."""
    module = getattr(work, "__self__", work).__module__  # For a method, that of its object's class.
    own = (sys.modules[module].__package__ or module).partition(".")[0]
    for package in {"estimator_trainer", own}:
        logger = logging.getLogger(package)
        logger.setLevel(level)
        logger.addHandler(_HANDLER)
