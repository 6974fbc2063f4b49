"""Calling a function that uses Verovio in a process of its own.

Verovio is C++, and a score that we didn't write can crash it or exhaust the memory. This file is
also that process's program, so it imports nothing of ours.
"""

from __future__ import annotations

import contextlib
import importlib.util
import inspect
import json
import logging
import os
import subprocess
import sys
from collections.abc import Callable
from typing import Any

_log = logging.getLogger(__name__)

_MAX_MEMORY_BYTES = 4 << 30


def call_apart(
    function: Callable[..., Any], document: bytes, max_secs: float, **options: object
) -> Any:
    """`function(document, **options)`. The options and the result must be JSON values.

    Raises:
        subprocess.TimeoutExpired: It took over `max_secs`.
        subprocess.CalledProcessError: It crashed or raised.
    """
    call = json.dumps([inspect.getfile(function), function.__name__, options])
    done = subprocess.run(
        [sys.executable, "-P", __file__, call],
        input=document,
        capture_output=True,
        timeout=max_secs,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
    )
    if done.returncode:
        _log.debug("Verovio's process said: %s", done.stderr.decode(errors="replace"))
    done.check_returncode()
    return json.loads(done.stdout.splitlines()[-1])


def _answer(file: str, name: str, options: dict[str, Any]) -> None:
    with contextlib.suppress(ImportError, ValueError, OSError):  # Not on Windows or macOS.
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_AS, (_MAX_MEMORY_BYTES, _MAX_MEMORY_BYTES))
    # By its file, which spares the import of its packages.
    spec = importlib.util.spec_from_file_location("called", file)
    assert spec and spec.loader
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    print(json.dumps(getattr(module, name)(sys.stdin.buffer.read(), **options)))


if __name__ == "__main__":
    _answer(*json.loads(sys.argv[1]))
