"""Trains `harmonic` on a local cluster while a worker and then the parameter server are killed.

    python scripts/benchmarks/cluster.py TRAINING_DATA VALIDATION_DATA [--synchronous]

Four real processes: a chief, a worker, a parameter server and an evaluator.
"""

import argparse
import concurrent.futures
import contextlib
import io
import json
import sys
import tempfile
import time
from pathlib import Path

from estimator_trainer.distributed.local_cluster import LocalCluster

SAVE_STEPS = 10


def saved_steps(run):
    return sorted(int(path.stem.rpartition("-")[2]) for path in run.glob("train/*.index"))


class Log(io.TextIOBase):
    """Stands in for standard error, where the cluster passes on its tasks' output."""

    def __init__(self):
        self.lines = []

    def write(self, text):
        self.lines.append(text)
        sys.__stderr__.write(text)

    def flush(self):
        sys.__stderr__.flush()

    def worker_steps(self):
        return sum(line.startswith("[worker0]") and "loss =" in line for line in self.lines)


def sabotage(cluster, run, log):
    """Kills the worker, and the server once the worker is back. Returns the steps saved by then."""

    def wait_until(condition):
        while not condition():
            if cluster.tasks["chief"].poll() is not None:
                raise SystemExit("Training ended before both kills. Raise --max_steps.")
            time.sleep(0.1)

    for victim in "worker0", "ps0":
        reports = log.worker_steps()
        wait_until(lambda reports=reports: log.worker_steps() > reports)
        saves = len(saved_steps(run))
        wait_until(lambda saves=saves: len(saved_steps(run)) > saves)
        saved = saved_steps(run)
        cluster.tasks[victim].kill()
        cluster.tasks[victim].wait()
        print(f"Killed {victim} after the checkpoint of step {saved[-1]}.", flush=True)
    return saved


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("training_data")
    parser.add_argument("validation_data")
    parser.add_argument("--max_steps", type=int, default=300)
    parser.add_argument("--hparams", default="channels=32,stem_channels=16,dilations=[1,2,4]")
    parser.add_argument("--synchronous", action="store_true")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, contextlib.redirect_stderr(Log()) as log:
        run = Path(scratch)
        command = [
            str(Path(__file__).resolve().parents[1] / "train.sh"),
            "--config=harmonic",
            f"--hparams={args.hparams}",
            f"--examples_path={args.training_data}",
            f"--eval_examples_path={args.validation_data}",
            f"--run_dir={run}",
            f"--max_steps={args.max_steps}",
            f"--save_checkpoint_steps={SAVE_STEPS}",
            "--checkpoints_to_keep=0",
            "--eval_num_batches=1",
        ]
        with (
            concurrent.futures.ThreadPoolExecutor() as pool,
            LocalCluster(command, synchronous=args.synchronous) as cluster,
        ):
            saboteur = pool.submit(sabotage, cluster, run, log)
            status = cluster.wait()
        before, after = saboteur.result(), saved_steps(run)
        from estimator_trainer import find_checkpoint

        for step in {*before, *after}:
            find_checkpoint(run / f"train/model.ckpt-{step}")  # Raises unless it is whole.
        lines = [json.loads(line) for line in (run / "eval/metrics.jsonl").read_text().splitlines()]
    print(f"Exit status {status}. All {len(after)} checkpoints are whole; the last is {after[-1]}.")
    for line in lines:
        print(f"Step {line['global_step']}: scores/note_f1 {line['scores/note_f1']:.3f}")
    return int(status or after[-1] < args.max_steps or lines[-1]["global_step"] != after[-1])


if __name__ == "__main__":
    sys.exit(main())
