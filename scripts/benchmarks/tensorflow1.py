"""Training steps of the programs in old_programs/, on TensorFlow 1.15 and under the launcher.

micromamba create -p tf115 -c conda-forge python=3.7 pip
tf115/bin/pip install tensorflow==1.15.5 'protobuf<3.21'
tf115/bin/pip install --no-deps --target bert bert-tensorflow==1.0.1
PYTHONPATH=bert scripts/run.sh python scripts/benchmarks/tensorflow1.py tf115/bin/python
"""

import argparse
import json
import statistics
import subprocess
import sys
from pathlib import Path

PROGRAMS = sorted(Path(__file__).with_name("old_programs").glob("*.py"))
LAUNCHER = [sys.executable, "-m", "estimator_trainer.legacy"]


def secs_per_step(python, program):
    result = subprocess.run([*python, program], capture_output=True, text=True)
    if result.returncode:
        sys.exit(result.stderr)
    return json.loads(result.stdout.splitlines()[-1])["secs_per_step"]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("python", help="A Python that has TensorFlow 1.15.")
    parser.add_argument("--rounds", type=int, default=7)
    args = parser.parse_args()
    ratios = []
    for program in PROGRAMS:
        # The sides take turns, so that a slow spell of the machine falls on both.
        rounds = [
            (secs_per_step([args.python], program), secs_per_step(LAUNCHER, program))
            for _ in range(args.rounds)
        ]
        old, ours = (statistics.median(side) for side in zip(*rounds, strict=True))
        ratios.append(ours / old)
        print(f"{program.stem}: {old * 1e3:.1f} ms on 1.15, {ours * 1e3:.1f} ms here", end=" ")
        print(f"({ratios[-1]:.2f})", flush=True)
    return 1 if max(ratios) > 1 else 0


if __name__ == "__main__":
    sys.exit(main())
