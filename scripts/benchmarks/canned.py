"""Canned estimators beside tf.estimator 2.15: its public names, and wide-and-deep's speed.

python -m venv /tmp/tf215 && /tmp/tf215/bin/pip install tensorflow-cpu==2.15.1
scripts/run.sh python scripts/benchmarks/canned.py /tmp/tf215/bin/python

Both sides run this file, ours under the launcher. Training is one pass over a CSV file.
"""

import argparse
import json
import random
import resource
import statistics
import subprocess
import sys
import tempfile
import time
import types
from pathlib import Path

LAUNCHER = [sys.executable, "-m", "estimator_trainer.legacy", "--tensorflow=2"]
NUMBERS = ["age", "hours", "income"]
WORDS = {"job": 20, "city": 1000, "product": 50000}
BATCH_SIZE = 256


def write_table(path, rows):
    rng = random.Random(0)
    with open(path, "w") as table:
        for _ in range(rows):
            numbers = [round(rng.gauss(0, 1), 3) for _ in NUMBERS]
            ids = [rng.randrange(count) for count in WORDS.values()]
            label = int(numbers[0] + ids[0] % 2 + rng.gauss(0, 0.5) > 0.5)
            print(*numbers, *(f"w{id_}" for id_ in ids), label, sep=",", file=table)


def train(table):
    import tensorflow as tf

    def parse(lines):
        *values, label = tf.io.decode_csv(lines, [0.0] * len(NUMBERS) + [""] * len(WORDS) + [0])
        return dict(zip([*NUMBERS, *WORDS], values, strict=True)), label

    def input_fn():
        return tf.data.TextLineDataset(table).batch(BATCH_SIZE).map(parse).prefetch(2)

    fc = tf.feature_column
    numbers = [fc.numeric_column(name) for name in NUMBERS]
    words = [fc.categorical_column_with_hash_bucket(name, 2 * n) for name, n in WORDS.items()]
    buckets = [fc.bucketized_column(column, [-1, 0, 1]) for column in numbers]
    with tempfile.TemporaryDirectory() as folder:
        model = tf.estimator.DNNLinearCombinedClassifier(
            folder,
            linear_feature_columns=[*words, *buckets, fc.crossed_column(["job", "city"], 10000)],
            dnn_feature_columns=[*numbers, *(fc.embedding_column(column, 8) for column in words)],
            dnn_hidden_units=[100, 50],
        )
        started = time.perf_counter()
        model.train(input_fn)
        secs = time.perf_counter() - started
        peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        accuracy = float(model.evaluate(input_fn, steps=50)["accuracy"])
    return {"secs": secs, "peak_mb": peak_mb, "accuracy": accuracy}


def public_names():
    """Every public name under `tf.estimator` and `tf.compat.v1.estimator`, by namespace."""
    import tensorflow as tf

    def under(module, prefix=""):
        for name in dir(module):
            if name.startswith("_"):
                continue
            if isinstance(getattr(module, name), types.ModuleType):
                yield from under(getattr(module, name), f"{prefix}{name}.")
            else:
                yield prefix + name

    return {
        "estimator": list(under(tf.estimator)),
        "compat.v1.estimator": list(under(tf.compat.v1.estimator)),
    }


def lacking(names):
    import tensorflow as tf

    def exists(path):
        found = tf
        for part in path.split("."):
            found = getattr(found, part, None)
        return found is not None

    return [name for name in names if not exists(name)]


def call(python, function, *arguments):
    """Runs one of the functions above in a process of its own."""
    command = [*python, __file__, "--call", json.dumps([function.__name__, *arguments])]
    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode:
        sys.exit(result.stderr)
    return json.loads(result.stdout.splitlines()[-1])


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("python", help="A Python that has TensorFlow 2.15.")
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    for namespace, names in call([args.python], public_names).items():
        missing = call(LAUNCHER, lacking, [f"{namespace}.{name}" for name in names])
        print(f"tf.{namespace}: {len(names) - len(missing)} of {len(names)}; missing: {missing}")
    with tempfile.TemporaryDirectory() as folder:
        table = str(Path(folder, "rows.csv"))
        write_table(table, args.rows // 10)
        print(f"a tenth of the rows: {call(LAUNCHER, train, table)['peak_mb']:.0f} MB here")
        write_table(table, args.rows)
        # The sides take turns, so that a slow spell of the machine falls on both.
        rounds = [
            (call([args.python], train, table), call(LAUNCHER, train, table))
            for _ in range(args.rounds)
        ]
    medians = []
    for side, runs in zip(("on 2.15", "here"), zip(*rounds, strict=True), strict=True):
        median = {key: statistics.median(run[key] for run in runs) for key in runs[0]}
        print(f"{args.rows} rows {side}:", *(f"{key}={x:.3f}" for key, x in median.items()))
        medians.append(median["secs"])
    return 1 if medians[1] > medians[0] else 0


if __name__ == "__main__":
    if sys.argv[1:2] == ["--call"]:
        name, *arguments = json.loads(sys.argv[2])
        function = {f.__name__: f for f in (train, public_names, lacking)}[name]
        print(json.dumps(function(*arguments)))
    else:
        sys.exit(main())
