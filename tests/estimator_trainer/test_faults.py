import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_kills_a_full_disk_and_corruption_leave_the_final_weights_unchanged():
    sizes = ["--kills=5", "--evaluator_kills=2", "--harmonic_kills=0", "--evaluations=0"]
    command = [sys.executable, "scripts/benchmarks/faults.py", *sizes]
    environment = {**os.environ, "PYTHONPATH": str(ROOT)}
    result = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    assert " 0 of 15 variables differ" in result.stdout
