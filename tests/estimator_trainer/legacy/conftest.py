import subprocess
import sys

import pytest


@pytest.fixture(scope="session")
def launch():
    """Runs the launcher with the given arguments, and returns the finished process."""

    def run(*arguments, **options):
        command = [sys.executable, "-m", "estimator_trainer.legacy", *map(str, arguments)]
        return subprocess.run(command, capture_output=True, text=True, timeout=600, **options)

    return run
