"""Runs examples/spirals.py on the real tf.estimator and on this package, and compares.

python -m venv /tmp/tf215 && /tmp/tf215/bin/pip install tensorflow-cpu==2.15.1
python scripts/benchmarks/tf_estimator.py /tmp/tf215/bin/python
"""

import json
import re
import runpy
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import tensorflow.compat.v1 as tf

EXAMPLE = str(Path(__file__).resolve().parents[2] / "examples/spirals.py")
TIMED_STEPS = 1000
ROUNDS = 5


class Side:
    """The example on whichever implementation `estimator_trainer` names in this process."""

    def __init__(self):
        self.example = runpy.run_path(EXAMPLE)
        self.api = self.example["estimator"]

    def estimator(self, folder, **options):
        return self.api.Estimator(self.example["model_fn"], folder, params={"units": 64}, **options)

    def train(self, folder, max_steps):
        self.example["main"]([folder, f"--max_steps={max_steps}"])

    def rate(self):
        """Steps per second, after 100 steps to warm up."""
        times = []

        class Clock(self.api.SessionRunHook):
            def after_run(self, run_context, run_values):
                times.append(time.perf_counter())

        with tempfile.TemporaryDirectory() as folder:
            input_fn = self.example["train_input_fn"]
            self.estimator(folder).train(input_fn, [Clock()], steps=TIMED_STEPS + 100)
        return TIMED_STEPS / (times[-1] - times[99])


def serve():
    """In the old interpreter: runs the calls that arrive on standard input."""
    sys.modules["estimator_trainer"] = tf.estimator
    answers, sys.stdout, side = sys.stdout, sys.stderr, Side()
    for line in sys.stdin:
        name, *arguments = json.loads(line)
        print(json.dumps(getattr(side, name)(*arguments)), file=answers, flush=True)


def layout(folder):
    names = (str(path.relative_to(folder)) for path in folder.rglob("*"))
    return {re.sub(r"\d{10}(\.[^/]*)?", "TIME", name) for name in names}


def losses(folder):
    from estimator_trainer.summaries import read_metrics

    by_job = {job: read_metrics(str(folder / job)) for job in (".", "eval")}
    return {
        (j, s): m["loss"] for j, steps in by_job.items() for s, m in steps.items() if "loss" in m
    }


def compare_runs(what, theirs, ours):
    expected, actual = losses(theirs), losses(ours)
    only = sorted(layout(theirs) ^ layout(ours))
    yield f"{what}: files in one folder only: {only}", not only
    unmatched = sorted(expected.keys() ^ actual.keys())
    yield f"{what}: steps with a loss in one run only: {unmatched}", not unmatched
    worst = max(abs(actual[key] - expected[key]) for key in expected.keys() & actual.keys())
    yield f"{what}: {len(expected)} losses differ by at most {worst:.1e}", worst < 1e-4


def findings(real, side, scratch):
    theirs, ours, resumed = scratch / "theirs", scratch / "ours", scratch / "resumed"
    real("train", str(theirs), 600)
    ours.mkdir()
    for path in theirs.glob("model.ckpt-0.*"):
        shutil.copy(path, ours)
    side.train(str(ours), 600)
    yield from compare_runs("from the same initial weights", theirs, ours)

    (export,) = (theirs / "export/final").iterdir()
    features, labels = side.example["spirals"](500, seed=1)
    input_fn = side.api.inputs.numpy_input_fn(features, labels, shuffle=False)
    loss = side.estimator(scratch / "warm", warm_start_from=export).evaluate(input_fn)["loss"]
    gap = abs(loss - losses(theirs)["eval", 600])
    yield f"their export, evaluated here: the loss differs by {gap:.1e}", gap < 1e-6
    answers = [
        tf.saved_model.load_v2(str(path)).signatures["serving_default"](**features)["chances"]
        for path in (export, *(ours / "export/final").iterdir())
    ]
    gap = np.abs(answers[0] - answers[1]).max()
    yield f"both exports, served: probabilities differ by {gap:.1e}", gap < 1e-3

    shutil.copytree(theirs, resumed)
    real("train", str(theirs), 1200)
    side.train(str(resumed), 1200)
    yield from compare_runs("their folder, resumed", theirs, resumed)

    rounds = [(real("rate"), side.rate()) for _ in range(ROUNDS)]
    old, new = (statistics.median(rates) for rates in zip(*rounds, strict=True))
    yield f"steps per second, median of {ROUNDS}: theirs {old:.0f}, ours {new:.0f}", new >= old


def main(old_python):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with (
        subprocess.Popen([old_python, __file__, "--serve"], text=True, **pipes) as child,
        tempfile.TemporaryDirectory() as scratch,
    ):

        def real(*call):
            print(json.dumps(call), file=child.stdin, flush=True)
            return json.loads(child.stdout.readline())

        results = list(findings(real, Side(), Path(scratch)))
    for finding, is_good in results:
        print("ok    " if is_good else "FAILED", finding)
    return 0 if all(is_good for _, is_good in results) else 1


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    sys.exit(serve() if sys.argv[1] == "--serve" else main(sys.argv[1]))
