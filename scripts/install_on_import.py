"""For `run.sh --small`: runs a console command, and installs the rest if it imports any of that.

The small environment has the same pins as the full one. So completing it replaces no library that
is loaded, and the command goes on where it was.
"""

import importlib
import runpy
import subprocess
import sys
import threading
from pathlib import Path

_LEFT_OUT = {"ai_edge_litert", "keras", "librosa", "note_seq", "pandas", "tensorboard"}
_LEFT_OUT |= {"tensorflow", "tf_keras", "tf_slim", "yaml"}


class _Installer:
    """An import finder that finds nothing itself, and leaves that to those after it."""

    def __init__(self) -> None:
        self._installing = threading.Lock()
        self._is_complete = False

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if name not in _LEFT_OUT:
            return
        with self._installing:
            if self._is_complete:
                return
            print(f"This needs {name}, which is not installed yet.", file=sys.stderr)
            if status := subprocess.call([Path(__file__).with_name("run.sh"), "python", "-c", ""]):
                sys.exit(status)
            self._is_complete = True
            importlib.invalidate_caches()


if __name__ == "__main__":
    sys.meta_path.insert(0, _Installer())
    del sys.argv[0]
    runpy.run_path(sys.argv[0], run_name="__main__")
