"""The fault run: kills of trainers and of the evaluator, a full disk and a corrupt checkpoint.

    python scripts/benchmarks/faults.py [--kills=130] [--evaluator_kills=50] [--harmonic_kills=20]

Exits with 1 if a saved step or a score is lost, or the final weights differ from an undisturbed
run's. Each victim runs a real command, in a fork of this process, which imports TensorFlow once and
runs none of it.
"""

import argparse
import contextlib
import json
import logging
import math
import multiprocessing
import os
import random
import resource
import shutil
import signal
import sys
import tempfile
import time
from pathlib import Path

from estimator_trainer.cli.runtime import start_tensorflow

start_tensorflow("INFO", onednn=True)  # As the command for `harmonic` would.

import numpy as np  # noqa: E402
import tensorflow.compat.v1 as tf  # noqa: E402

import estimator_trainer as et  # noqa: E402

SAVE_STEPS = 4
BALLAST_BYTES = 2**20  # Makes a save long enough for kills to land in it.
FORK = multiprocessing.get_context("fork")
CHANCE = random.Random(0)
# A kill comes at random within so many seconds of an event in its victim's life.
SMALL_MOMENTS = [("saved", 0.1), ("saving", 0.01), ("saved", 0.1), ("saving", 0.01), ("born", 0.4)]
HARMONIC_MOMENTS = [("saved", 0.3), ("saving", 0.02), ("saved", 0.3), ("saving", 0.02), ("born", 1)]
EVALUATOR_MOMENTS = [("born", 0.1), ("scored", 0.004)]
# The log lines that a victim reports, and what it calls them.
EVENTS = {"Resuming from": "resumed", "Saved the checkpoint": "saved", "Evaluated step": "scored"}


def model_fn(features, labels, mode, params):
    training = mode == et.ModeKeys.TRAIN
    zeros = tf.zeros_initializer()
    tf.get_variable("ballast", [BALLAST_BYTES // 4], initializer=zeros, trainable=False)
    hidden = et.layers.batch_norm(features @ tf.get_variable("in", [8, 32]), training=training)
    hidden = et.layers.dropout(tf.nn.relu(hidden), 0.75, training=training)
    loss = tf.reduce_mean((labels - hidden @ tf.get_variable("out", [32, 1])) ** 2)
    if not training:
        return et.EstimatorSpec(mode, loss=loss)
    optimizer = tf.train.AdamOptimizer(params.learning_rate * (1 - et.training_progress()))
    train_op = et.create_train_op(loss, optimizer, clip_global_norm=1, summarize_gradients=True)
    return et.EstimatorSpec(mode, loss=loss, train_op=train_op)


def input_fn(data, mode, input_context):
    def batch(seed, step):
        features = tf.random.stateless_normal([16, 8], tf.stack([seed, step]))
        return features, tf.sin(tf.reduce_sum(features, 1, keepdims=True))

    if mode != et.ModeKeys.TRAIN:
        return tf.data.Dataset.from_tensors(batch(0, 0))
    steps = tf.data.Dataset.range(input_context.start_step, 10**9)
    return steps.map(lambda step: batch(input_context.seed, step))


SMALL = et.Task("small", model_fn, input_fn, et.HParams(learning_rate=0.01))


def small_words(action, run, *flags):
    return [action, "--data=noise", f"--run_dir={run}", *flags]


def small_training(run, steps, save_steps=SAVE_STEPS, keep=2):
    flags = [f"--save_checkpoint_steps={save_steps}", f"--checkpoints_to_keep={keep}"]
    return small_words("train", run, f"--max_steps={steps}", "--seed=7", "--deterministic", *flags)


def small_following(run):
    return small_words("evaluate", run, "--stop_when_trained", "--eval_interval_secs=0")


def report_and_run(pipe, main, words, on_event):
    """A victim's life. It tells the parent of each event, and of its error line if it has one."""

    def report(event, value):
        pipe.send((event, value))
        on_event(event, pipe)

    class Reporter(logging.Handler):
        def emit(self, record):
            for start, event in EVENTS.items():
                if record.getMessage().startswith(start):
                    report(event, step_of(str(record.args[0])))

    def save(*args, **kwargs):
        report("saving", None)
        return real_save(*args, **kwargs)

    real_save, tf.train.Saver.save = tf.train.Saver.save, save
    logging.getLogger("estimator_trainer").addHandler(Reporter())
    with tempfile.TemporaryFile("w+") as log:
        with contextlib.redirect_stderr(log), contextlib.redirect_stdout(log):
            status = main(words)
        log.seek(0)
        if status:
            pipe.send(("error", log.read().splitlines()[-1]))


def live(main, words, *, kill_at=None, on_event=lambda event, pipe: None):
    """The (event, value) pairs of one life of a command. The last is "killed", if it was."""
    ours, theirs = FORK.Pipe()
    victim = FORK.Process(target=report_and_run, args=(theirs, main, words, on_event))
    victim.start()
    theirs.close()
    events = [("born", None)]
    with contextlib.suppress(EOFError):
        while True:
            if kill_at and events[-1][0] == kill_at[0]:
                time.sleep(CHANCE.uniform(0, kill_at[1]))
                victim.kill()
                kill_at = None
            events.append(ours.recv())
    victim.join()
    if victim.exitcode == -signal.SIGKILL:
        events.append(("killed", None))
    elif victim.exitcode:
        events.append(("error", f"exit status {victim.exitcode}"))
    return events


def step_of(checkpoint):
    return int(checkpoint.removesuffix(".index").rpartition("-")[2])


def kill_trainer(name, main, words, kills, moments):
    """Yields (finding, whether it is as promised), as all the runs below do."""

    def keep_pace(event, pipe):
        time.sleep(0.04 if event == "saved" else 0)  # Or the run would end before the kills do.

    saved = killed = lost = during_saves = 0
    for number in range(kills):
        events = live(main, words, kill_at=moments[number % len(moments)], on_event=keep_pace)
        last = dict(events)
        killed += "killed" in last
        lost += "error" in last or last.get("resumed", saved) < saved
        during_saves += events[-2][0] == "saving"
        saved = last.get("saved", saved)
    finding = f"{name}: {killed} kills, {during_saves} during a save; {lost} lost a saved step"
    yield finding, killed == kills and not lost


def compare_weights(name, disturbed, undisturbed):
    readers = [
        tf.train.load_checkpoint(et.find_checkpoint(run / "train"))
        for run in (disturbed, undisturbed)
    ]
    names = readers[1].get_variable_to_shape_map()
    differing = [n for n in names if not np.array_equal(*(r.get_tensor(n) for r in readers))]
    yield (
        f"{name}: after {readers[0].get_tensor('global_step')} steps, {len(differing)} of "
        f"{len(names)} variables differ from the undisturbed run's",
        not differing,
    )
    yield from check_no_leftovers(name, disturbed)


def check_no_leftovers(name, run):
    leftovers = [p for p in run.rglob("*") if p.name.startswith(".") or "temp" in p.name]
    yield f"{name}: {len(leftovers)} hidden or temporary files are left", not leftovers


def fill_disk(small_disk):
    if small_disk is None:
        resource.setrlimit(resource.RLIMIT_FSIZE, (BALLAST_BYTES // 2,) * 2)
        return
    with contextlib.suppress(OSError), open(small_disk / "filler", "wb", buffering=0) as filler:
        while True:
            filler.write(bytes(2**16))


def small_run(scratch, kills, small_disk):
    steps, run = (kills + 2) * 4 * SAVE_STEPS + 1, scratch / "disturbed"
    live(SMALL.main, small_training(scratch / "undisturbed", steps))
    words = small_training(run, steps)
    yield from kill_trainer("small model", SMALL.main, words, kills, SMALL_MOMENTS)

    saves = []

    def fill_disk_after_two_saves(event, pipe):
        saves.append(event)
        if event == "saved" and saves.count("saved") == 2:
            fill_disk(small_disk)

    last = dict(live(SMALL.main, words, on_event=fill_disk_after_two_saves))
    yield f"full disk: {last.get('error')}", "disk is full" in last.get("error", "")
    if small_disk:
        (small_disk / "filler").unlink()
    newest, saved = et.find_checkpoint(run / "train"), last["saved"]
    yield f"the newest checkpoint is still that of step {step_of(newest)}", step_of(newest) == saved

    with open(f"{newest}.data-00000-of-00001", "r+b") as data:
        data.seek(BALLAST_BYTES // 2)
        data.write(b"rot")
    resumed = dict(live(SMALL.main, words)).get("resumed")
    yield f"with that one corrupt, resumed from step {resumed}", resumed == saved - SAVE_STEPS
    yield from compare_weights("small model", run, scratch / "undisturbed")


def harmonic_run(scratch, kills):
    """The default `harmonic` model, with its augmentation, on two synthesised pieces."""
    import transcription.train_util  # noqa: F401 (so that no victim has to import it)
    from transcription.cli.train import main
    from transcription.synthesis.pairs import write_pair
    from transcription.synthesis.patterns import piano_pattern
    from transcription.synthesis.piano import AdditivePiano

    def synthesise():
        for seed in range(2):
            pattern = piano_pattern(np.random.default_rng(seed), 10)
            write_pair(scratch / f"pieces/{seed}.wav", pattern, AdditivePiano(seed).play)

    def training(run):
        flags = ["--config=harmonic", "--seed=7", "--deterministic", "--save_checkpoint_steps=2"]
        flags += [f"--max_steps={5 * kills + 5}", "--checkpoints_to_keep=2"]
        return [f"--examples_path={scratch / 'pieces'}", f"--run_dir={scratch / run}", *flags]

    os.environ["ESTIMATOR_TRAINER_CACHE"] = str(scratch / "cache")
    live(lambda words: synthesise(), [])
    yield from kill_trainer("harmonic", main, training("disturbed"), kills, HARMONIC_MOMENTS)
    for run in "disturbed", "undisturbed":
        live(main, training(run))
    yield from compare_weights("harmonic", scratch / "disturbed", scratch / "undisturbed")


def evaluator_run(scratch, kills, evaluations):
    """One evaluator scores every checkpoint in peace. Another is killed twice at each."""
    rounds = math.ceil(kills / len(EVALUATOR_MOMENTS))
    count = max(rounds, evaluations)
    live(SMALL.main, small_training(scratch / "source", count, save_steps=1, keep=0))

    def deliver(step, run):
        (run / "train").mkdir(parents=True, exist_ok=True)
        source = scratch / "source/train"
        for path in [source / "run.json", *sorted(source.glob(f"model.ckpt-{step}.*"))]:
            if not (run / "train" / path.name).exists():
                os.link(path, run / "train" / path.name)

    def scores(run):
        log = run / "eval/metrics.jsonl"
        return [json.loads(line) for line in log.read_text().splitlines()] if log.exists() else []

    upcoming = iter(range(2, count + 1))

    def deliver_the_next(event, pipe):
        pipe.send(("peak_mib", resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024))
        deliver(next(upcoming, 1), calm)

    calm, disturbed = scratch / "calm", scratch / "disturbed"
    deliver(1, calm)
    events = live(SMALL.main, small_following(calm), on_event=deliver_the_next)
    if evaluations:
        peaks = [mib for event, mib in events if event == "peak_mib"]
        early, late = peaks[count // 10], peaks[-1]
        finding = f"evaluator: {early:.0f} MiB after {count // 10} checkpoints, {late:.0f} after"
        yield f"{finding} {len(peaks)}", len(peaks) == count and late < 1.1 * early

    killed = errors = after_scoring = 0

    def stay_alive(words):
        status = SMALL.main(words)
        time.sleep(0 if status else 1)  # So that a late kill still finds its victim.
        return status

    for step in range(1, rounds + 1):
        deliver(step, disturbed)
        for moment in EVALUATOR_MOMENTS[: kills - (step - 1) * len(EVALUATOR_MOMENTS)]:
            is_pending = len(scores(disturbed)) < step
            kill_at = moment if is_pending else EVALUATOR_MOMENTS[0]
            last = dict(live(stay_alive, small_following(disturbed), kill_at=kill_at))
            killed += "killed" in last
            errors += "error" in last
            after_scoring += "scored" in last and len(scores(disturbed)) < step
        errors += "error" in dict(live(SMALL.main, small_following(disturbed)))
    finding = f"evaluator: {killed} kills, {after_scoring} between a score and its line"
    yield f"{finding}; {errors} errors", killed == kills and not errors

    expected = scores(calm)[:rounds]
    is_same = scores(disturbed) == expected
    yield f"evaluator: its {rounds} lines equal the undisturbed one's: {is_same}", is_same
    best = min(expected, key=lambda line: line["loss"])["global_step"]
    kept = [step_of(path.name) for path in (disturbed / "best").glob("*.index")]
    is_best = kept == [best] and step_of(et.find_checkpoint(disturbed / "best")) == best
    yield f"evaluator: it kept step {kept}, and the best is step {best}", is_best
    yield from check_no_leftovers("evaluator", disturbed)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--kills", type=int, default=130, help="of a small model's trainer")
    parser.add_argument("--evaluator_kills", type=int, default=50, help="0 skips the evaluator")
    parser.add_argument("--harmonic_kills", type=int, default=20, help="0 skips that model")
    parser.add_argument(
        "--evaluations", type=int, default=200, help="over which to watch the evaluator's memory"
    )
    parser.add_argument(
        "--small_disk",
        type=Path,
        help="a folder on a file system of about 64 MB, to fill; without it a limit on the size "
        "of files stands in",
    )
    args = parser.parse_args()
    if args.small_disk and shutil.disk_usage(args.small_disk).total > 2**30:
        parser.error(f"--small_disk: {args.small_disk} is on a disk of over 1 GB")
    _ = et.Estimator, et.layers, et.create_train_op  # Imported here, so that no victim has to.

    def findings():
        with tempfile.TemporaryDirectory(dir=args.small_disk) as scratch:
            yield from small_run(Path(scratch), args.kills, args.small_disk)
        if args.evaluator_kills:
            with tempfile.TemporaryDirectory() as scratch:
                yield from evaluator_run(Path(scratch), args.evaluator_kills, args.evaluations)
        if args.harmonic_kills:
            with tempfile.TemporaryDirectory() as scratch:
                yield from harmonic_run(Path(scratch), args.harmonic_kills)

    failures = 0
    for finding, is_good in findings():
        print("ok    " if is_good else "FAILED", finding, flush=True)
        failures += not is_good
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
