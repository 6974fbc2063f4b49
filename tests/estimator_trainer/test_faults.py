import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_kills_a_full_disk_and_corruption_leave_the_final_weights_unchanged():
    command = [sys.executable, "scripts/benchmarks/faults.py", "--kills=5", "--evaluations=0"]
    environment = {**os.environ, "PYTHONPATH": str(ROOT)}
    result = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    assert " 0 of 15 variables differ" in result.stdout
