"""The fault run: kills at random moments, a full disk and a corrupt checkpoint.

    python scripts/benchmarks/faults.py [--kills=50] [--small_disk=FOLDER] [--evaluations=200]

Exits with 1 if a saved step is lost or the final weights differ from an undisturbed run's. Each
trainer is a fork of this process, which imports TensorFlow once and runs none of it.
"""

import argparse
import contextlib
import multiprocessing
import random
import resource
import shutil
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import tensorflow.compat.v1 as tf

import estimator_trainer as et
from estimator_trainer import Estimator, layers

SAVE_STEPS = 4
STEP_SECS = 0.01
# A kill comes at random within this many seconds of an event in the trainer's life.
MOMENTS = [("saved", 0.1), ("saving", 0.02), ("saved", 0.1), ("saving", 0.02), ("forked", 0.8)]
FORK = multiprocessing.get_context("fork")


def model_fn(features, labels, mode):
    training = mode == et.ModeKeys.TRAIN
    # Makes a save long enough for kills to land in it.
    tf.get_variable("ballast", [2**20], initializer=tf.zeros_initializer(), trainable=False)
    hidden = layers.batch_norm(features @ tf.get_variable("in", [8, 32]), training=training)
    hidden = layers.dropout(tf.nn.relu(hidden), 0.75, training=training)
    loss = tf.reduce_mean((labels - hidden @ tf.get_variable("out", [32, 1])) ** 2)
    if not training:
        return et.EstimatorSpec(mode, loss=loss)
    optimizer = tf.train.AdamOptimizer(0.01 * (1 - et.training_progress()))
    train_op = et.create_train_op(loss, optimizer, clip_global_norm=1, summarize_gradients=True)
    return et.EstimatorSpec(mode, loss=loss, train_op=train_op)


def batches(input_context):
    def batch(step):
        features = tf.random.stateless_normal([16, 8], tf.stack([input_context.seed, step]))
        return features, tf.sin(tf.reduce_sum(features, 1, keepdims=True))

    return tf.data.Dataset.range(input_context.start_step, 10**9).map(batch)


def estimator(folder, **settings):
    settings = {"save_checkpoints_steps": SAVE_STEPS, "keep_checkpoint_max": 2, **settings}
    config = et.RunConfig(
        folder, tf_random_seed=7, deterministic=True, checkpoint_save_graph_def=False, **settings
    )
    return Estimator(model_fn, config=config)


class Reporter(et.SessionRunHook, et.CheckpointSaverListener):
    """Tells the parent what the trainer does, and sets its pace."""

    def __init__(self, pipe, step_secs, after_two_saves):
        self.pipe, self.step_secs, self.after_two_saves = pipe, step_secs, after_two_saves
        self.saves = -1  # Listeners are also called before the first step.

    def after_create_session(self, session, coord):
        self.pipe.send(("resumed", int(session.run(tf.train.get_global_step()))))

    def after_run(self, run_context, run_values):
        time.sleep(self.step_secs)

    def before_save(self, session, global_step_value):
        self.saves += 1
        if self.saves:
            self.pipe.send(("saving", global_step_value))

    def after_save(self, session, global_step_value):
        if self.saves:
            self.pipe.send(("saved", global_step_value))
        if self.saves == 2:
            self.after_two_saves()

    def end(self, *_):
        """Hooks and listeners both have one, with different arguments."""


def train(pipe, folder, steps, step_secs=0.0, after_two_saves=lambda: None):
    reporter = Reporter(pipe, step_secs, after_two_saves)
    trained = estimator(folder)
    try:
        trained.train(batches, [reporter], max_steps=steps, saving_listeners=[reporter])
    except et.UserError as error:
        pipe.send(("error", str(error)))
    else:
        names = trained.get_variable_names()
        pipe.send(("weights", {name: trained.get_variable_value(name) for name in names}))


def run(function, *arguments, kill_after=None):
    """The (kind, value) messages of a child. `kill_after` is a kind of message and a delay."""
    ours, theirs = FORK.Pipe()
    child = FORK.Process(target=function, args=(theirs, *arguments))
    child.start()
    theirs.close()
    messages = [("forked", None)]
    with contextlib.suppress(EOFError):
        while True:
            if kill_after and messages[-1][0] == kill_after[0]:
                time.sleep(kill_after[1])
                child.kill()
                kill_after = None
            messages.append(ours.recv())
    child.join()
    return messages


def fill_disk(small_disk):
    if small_disk is None:
        resource.setrlimit(resource.RLIMIT_FSIZE, (2**20, 2**20))
        return
    with contextlib.suppress(OSError), open(small_disk / "filler", "wb", buffering=0) as filler:
        while True:
            filler.write(bytes(2**16))


def step_of(index):
    return int(index.stem.rpartition("-")[2])


def fault_run(scratch, kills, small_disk):
    """Yields (finding, whether it is as promised)."""
    steps = (kills + 2) * 4 * SAVE_STEPS + 1
    expected = dict(run(train, scratch / "undisturbed", steps))["weights"]
    folder, chance = scratch / "disturbed", random.Random(0)
    saved = lost = during_saves = 0
    for kill in range(kills):
        kind, longest = MOMENTS[kill % len(MOMENTS)]
        kill_after = kind, chance.uniform(0, longest)
        messages = run(train, folder, steps, STEP_SECS, kill_after=kill_after)
        last = dict(messages)
        lost += "error" in last or last.get("resumed", saved) < saved
        during_saves += messages[-1][0] == "saving"
        saved = last.get("saved", saved)
    yield f"{kills} kills, {during_saves} during a save: {lost} lost a saved step", not lost

    last = dict(run(train, folder, steps, STEP_SECS, lambda: fill_disk(small_disk)))
    yield f"full disk: {last.get('error')}", "disk is full" in last.get("error", "")
    if small_disk:
        (small_disk / "filler").unlink()
    newest, saved = max(folder.glob("*.index"), key=step_of), last["saved"]
    yield f"the newest checkpoint is still {newest.stem}", step_of(newest) == saved

    with open(newest.with_name(f"{newest.stem}.data-00000-of-00001"), "r+b") as data:
        data.seek(2**19)
        data.write(b"rot")
    last = dict(run(train, folder, steps))
    resumed = last.get("resumed")
    yield f"with that one corrupt, resumed from step {resumed}", resumed == saved - SAVE_STEPS

    differing = [n for n in expected if not np.array_equal(last["weights"][n], expected[n])]
    finding = f"after {steps} steps, {len(differing)} of {len(expected)} variables differ"
    yield f"{finding} from the undisturbed run's", not differing


def evaluate(pipe, scratch, count):
    """Reports the peak memory at each evaluation. Each one puts the next checkpoint in place."""
    followed = scratch / "followed"
    followed.mkdir()
    waiting = sorted((scratch / "many").glob("*.index"), key=step_of, reverse=True)[:count]

    def deliver():
        for path in (scratch / "many").glob(f"{waiting.pop().stem}.*") if waiting else ():
            shutil.move(path, followed)

    def examples():
        pipe.send(("peak_kib", resource.getrusage(resource.RUSAGE_SELF).ru_maxrss))
        deliver()
        yield np.ones((16, 8)), np.ones((16, 1))

    def input_fn():
        return tf.data.Dataset.from_generator(examples, (tf.float32,) * 2, ([16, 8], [16, 1]))

    deliver()
    et.evaluate_repeatedly(
        estimator(followed), input_fn, stop_when_trained=True, best_dir=scratch / "best"
    )


def evaluator_run(scratch, count):
    def save_many(pipe):
        many = estimator(scratch / "many", save_checkpoints_steps=1, keep_checkpoint_max=0)
        many.train(batches, steps=count)

    run(save_many)
    peaks = [kib / 1024 for kind, kib in run(evaluate, scratch, count) if kind == "peak_kib"]
    early, late = peaks[count // 10], peaks[-1]
    finding = f"evaluator: {early:.0f} MiB after {count // 10} checkpoints, {late:.0f} after"
    yield f"{finding} {len(peaks)}", len(peaks) == count and late < 1.1 * early


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument(
        "--small_disk",
        type=Path,
        help="a folder on a file system of about 64 MB, to fill; without it a limit on the size "
        "of files stands in",
    )
    parser.add_argument("--evaluations", type=int, default=200, help="0 skips the evaluator")
    args = parser.parse_args()
    if args.small_disk and shutil.disk_usage(args.small_disk).total > 2**30:
        parser.error(f"--small_disk: {args.small_disk} is on a disk of over 1 GB")
    with tempfile.TemporaryDirectory(dir=args.small_disk) as scratch:
        findings = list(fault_run(Path(scratch), args.kills, args.small_disk))
    if args.evaluations:
        with tempfile.TemporaryDirectory() as scratch:
            findings += evaluator_run(Path(scratch), args.evaluations)
    for finding, is_good in findings:
        print("ok    " if is_good else "FAILED", finding)
    return 0 if all(is_good for _, is_good in findings) else 1


if __name__ == "__main__":
    sys.exit(main())
