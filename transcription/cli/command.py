"""What every command does around its work: flags, logging, and errors as one line."""

from __future__ import annotations

import logging
import sys
from collections.abc import Callable, Sequence

from estimator_trainer.errors import UserError
from transcription.cli.flags import Args, Flags, HelpShown

__all__ = ["run_command"]

_INTERRUPTED = 130


def run_command(
    flags: Flags, work: Callable[[Args], int | None], argv: Sequence[str] | None
) -> int:
    """Parses `argv`, calls `work` and returns the exit status."""
    try:
        args = flags.parse(argv)
        _log_to_stderr(args.log)
        return work(args) or 0
    except HelpShown:
        return 0
    except (UserError, OSError) as error:
        logging.getLogger(__name__).debug("The error came from here:", exc_info=True)
        print("error:", " ".join(str(error).splitlines()), file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return _INTERRUPTED


class _StderrHandler(logging.Handler):
    """Looks `sys.stderr` up for each line, and keeps lines clear of a progress bar."""

    def emit(self, record: logging.LogRecord) -> None:
        erase = "\r\x1b[K" if sys.stderr.isatty() else ""
        level = f"{record.levelname.lower()}: " if record.levelno > logging.INFO else ""
        print(f"{erase}{level}{self.format(record)}", file=sys.stderr, flush=True)


_HANDLER = _StderrHandler()


def _log_to_stderr(level: str) -> None:
    for package in ("estimator_trainer", "transcription"):
        logger = logging.getLogger(package)
        logger.setLevel(level)
        logger.addHandler(_HANDLER)
