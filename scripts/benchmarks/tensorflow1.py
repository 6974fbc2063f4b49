"""Training steps of the programs in old_programs/, on TensorFlow 1.15 and under the launcher.

micromamba create -p tf115 -c conda-forge python=3.7 pip
tf115/bin/pip install tensorflow==1.15.5 'protobuf<3.21'
tf115/bin/pip install --no-deps --target bert bert-tensorflow==1.0.1
PYTHONPATH=bert scripts/run.sh python scripts/benchmarks/tensorflow1.py tf115/bin/python
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
from pathlib import Path

FOLDER = Path(__file__).with_name("old_programs")
LAUNCHER = [sys.executable, "-m", "estimator_trainer.legacy"]
TARGET_SPEED_UP = 2
IN_CPU_SECS = (
    "import runpy, sys, time; time.perf_counter = time.process_time; runpy.run_path(sys.argv[1])"
)


def secs_per_step(python, program):
    result = subprocess.run([*python, program], capture_output=True, text=True)
    if result.returncode:
        sys.exit(result.stderr)
    return json.loads(result.stdout.splitlines()[-1])["secs_per_step"]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("python", help="A Python that has TensorFlow 1.15.")
    parser.add_argument("programs", nargs="*", help="Their names, without .py. By default, all.")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument(
        "--one_core",
        action="store_true",
        help="Count CPU seconds on one core, which other work on the machine disturbs less.",
    )
    args = parser.parse_args()
    options = []
    if args.one_core:
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
        options = ["-c", IN_CPU_SECS]
    speed_ups = []
    for program in [FOLDER / f"{name}.py" for name in args.programs] or sorted(FOLDER.glob("*.py")):
        # The sides take turns, so that a slow spell of the machine falls on both.
        rounds = [
            [secs_per_step([*python, *options], program) for python in ([args.python], LAUNCHER)]
            for _ in range(args.rounds)
        ]
        old, ours = (statistics.median(side) for side in zip(*rounds, strict=True))
        speed_ups.append(old / ours)
        print(f"{program.stem}: {old * 1e3:.3g} ms on 1.15, {ours * 1e3:.3g} ms here", end=" ")
        print(f"({speed_ups[-1]:.2f} times as fast)", flush=True)
    mean = statistics.geometric_mean(speed_ups)
    print(f"geometric mean: {mean:.2f} times as fast")
    return 0 if mean >= TARGET_SPEED_UP and min(speed_ups) >= 1 else 1


if __name__ == "__main__":
    sys.exit(main())
