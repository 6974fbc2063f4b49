"""What the benchmarks share: the cost of a command, and a result as a line of JSON.

A child starts out with its parent's peak memory. So this file is also a small program that stands
between a benchmark and the command that it measures.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from typing import Any, NamedTuple


class Cost(NamedTuple):
    wall_secs: float
    cpu_secs: float
    peak_mb: int
    status: int


def cost_of(command: Sequence[object], *, check: bool = True, **options: Any) -> Cost:
    """Runs `command` with `subprocess.run`'s `options`. With `check`, a failure is the end."""
    words = list(map(str, command))
    with tempfile.NamedTemporaryFile("r") as report:
        between = [sys.executable, "-I", "-S", __file__, report.name]
        done = subprocess.run([*between, *words], text=True, **options)
        if done.returncode or ((cost := Cost(*json.load(report))).status and check):
            sys.exit(f"{' '.join(words)} failed.\n{(done.stderr or '')[-3000:]}")
    return cost


def show(**figures: object) -> None:
    rounded = {k: round(v, 4) if isinstance(v, float) else v for k, v in figures.items()}
    print(json.dumps(rounded), flush=True)


def _measure(report: str, *command: str) -> None:
    started = time.monotonic()
    _, status, usage = os.wait4(os.posix_spawnp(command[0], command, os.environ), 0)
    secs = time.monotonic() - started, usage.ru_utime + usage.ru_stime
    with open(report, "w") as file:
        json.dump(Cost(*secs, usage.ru_maxrss // 1024, os.waitstatus_to_exitcode(status)), file)


if __name__ == "__main__":
    _measure(*sys.argv[1:])
