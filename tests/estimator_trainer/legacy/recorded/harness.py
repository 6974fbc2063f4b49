"""Runs small cases written for TensorFlow 1.15, there to record answers and here to compare.

To record a topic, with a Python that has TensorFlow 1.15.5 (so this folder stays Python 3.7):

    python harness.py --output_dir=answers rnn

A topic is a file `cases/TOPIC.py`, and its answers are `answers/TOPIC.json`. Each function whose
name starts with `case_` is a case, and so is each entry of a dictionary `CASES`. A case takes a
`Given`, builds in a fresh graph, and returns any nest of tensors, arrays and plain values:

    def case_dense(given):
        return tf.layers.dense(given.floats(2, 3), 4)

Its answer holds the outputs, the variables' names, shapes and constant initial values, and the
gradients for the trainable variables and for each `given.floats`. Before anything is computed,
the trainable variables get values that depend on their names alone. A case that runs sessions or
estimators of its own returns arrays and plain values, and the harness runs nothing for it.
"""

import argparse
import collections.abc
import gc
import json
import pathlib
import runpy
import tempfile
import traceback
import zlib

import numpy as np
import tensorflow as tf

CASES_DIR = pathlib.Path(__file__).resolve().parent / "cases"


def seeded_values(name, shape, low=-1.0, high=1.0):
    """The same numbers on every version of NumPy and TensorFlow."""
    return np.random.RandomState(zlib.crc32(name.encode())).uniform(low, high, shape)


class Given:
    """What a case is given: seeded inputs, and a folder of its own in `folder`."""

    def __init__(self, folder):
        self.folder = folder
        self.inputs = []
        self.with_gradients = True  # A case sets this to False where it has none.
        self._draws = 0

    def array(self, *shape, low=-1.0, high=1.0):
        """A float32 NumPy array."""
        self._draws += 1
        return seeded_values(f"input {self._draws}", shape, low, high).astype(np.float32)

    def floats(self, *shape, low=-1.0, high=1.0):
        """A float32 tensor whose gradient is part of the answer."""
        self.inputs.append(tf.constant(self.array(*shape, low=low, high=high)))
        return self.inputs[-1]

    def ints(self, *shape, below):
        """An int32 tensor of values from 0 to `below` - 1."""
        return tf.constant(self.array(*shape, low=0, high=below).astype(np.int32))


def leaves(nest, path):
    """Yields (path, value), so that the answer holds the structure and its fields' names too."""
    if isinstance(nest, collections.abc.Mapping):
        children = sorted(nest.items())
    elif isinstance(nest, tf.SparseTensor):
        children = [(name, getattr(nest, name)) for name in ("indices", "values", "dense_shape")]
    elif isinstance(nest, (list, tuple)):
        children = zip(getattr(nest, "_fields", range(len(nest))), nest)
    else:
        yield path, nest
        return
    for name, child in children:
        yield from leaves(child, f"{path}/{name}")


def plain(value):
    """`value` as JSON can hold it."""
    if not isinstance(value, (np.ndarray, np.generic)):
        return value.decode() if isinstance(value, bytes) else value
    array = np.asarray(value)
    if array.dtype.kind == "c":
        array = np.stack([array.real, array.imag], axis=-1)
    values = [plain(item) for item in array.ravel().tolist()]
    if array.dtype.kind == "f":
        values = [float(f"{item:.6g}") for item in values]
    dtype = "string" if array.dtype.kind in "OSU" else array.dtype.name
    return {"dtype": dtype, "shape": list(array.shape), "values": values}


def gradients(outputs, given):
    """The gradients of a seeded, weighted sum of the outputs."""
    sources = {variable.op.name: variable for variable in tf.trainable_variables()}
    sources.update((f"input_{index}", tensor) for index, tensor in enumerate(given.inputs))
    terms = []
    for path, output in outputs.items():
        if output.dtype.is_floating:
            flat = tf.cast(tf.reshape(output, [-1]), tf.float32)
            positions = tf.cast(tf.range(tf.size(flat)), tf.float32)
            phase = float(seeded_values(path, ()))
            terms.append(tf.reduce_sum(flat * tf.cos(positions + phase)))
    if not (terms and sources):
        return {}
    found = tf.gradients(tf.add_n(terms), list(sources.values()))
    return {
        f"gradients/{name}": tf.convert_to_tensor(gradient)
        for name, gradient in zip(sources, found)
        if gradient is not None
    }


def describe_variables(session):
    """Each variable's shape and kind, and its distinct initial values if they are constants."""
    variables = tf.global_variables()
    initializer = tf.global_variables_initializer()
    draws = []
    for _ in range(2):
        session.run(initializer)
        draws.append(session.run(variables))
    trainable = {variable.op.name for variable in tf.trainable_variables()}
    described = {}
    for variable, first, second in zip(variables, *draws):
        distinct = np.unique(first)
        is_constant = np.array_equal(first, second) and len(distinct) <= 3
        kind = "trainable" if variable.op.name in trainable else "not trainable"
        start = [f"{item:.4g}" for item in distinct] if is_constant else "varied"
        described[f"variables/{variable.op.name}"] = f"{np.shape(first)}, {kind}, from {start}"
    return described


def answer(case, folder):
    """A flat dictionary of all that `case` gives."""
    with tf.Graph().as_default():
        given = Given(folder)
        found = dict(leaves(case(given), "outputs"))
        tensors = {
            path: tf.convert_to_tensor(value)
            for path, value in found.items()
            if isinstance(value, (tf.Tensor, tf.Variable))
        }
        if tensors:
            if given.with_gradients:
                tensors.update(gradients(tensors, given))
            found.update(run(tensors))
    return {path: plain(value) for path, value in found.items()}


def run(tensors):
    """The values of `tensors` under seeded weights, with a description of the variables."""
    config = tf.ConfigProto(intra_op_parallelism_threads=1, inter_op_parallelism_threads=1)
    # Optimizing a graph takes far longer than running it once.
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    with tf.Session(config=config) as session:
        described = describe_variables(session)
        session.run([tf.local_variables_initializer(), tf.tables_initializer()])
        variables = tf.trainable_variables()
        weights = {
            variable.initializer.inputs[1]: seeded_values(variable.op.name, np.shape(value))
            for variable, value in zip(variables, session.run(variables))
        }
        session.run([variable.initializer for variable in variables], weights)
        return {**described, **session.run(tensors)}


def answers(topic, only):
    """Yields (name, answer) for a topic. A case that fails has its traceback as its answer."""
    try:
        names = runpy.run_path(str(CASES_DIR / f"{topic}.py"))
    except Exception:
        yield "*", {"error": traceback.format_exc()}
        return
    cases = {name[5:]: case for name, case in names.items() if name.startswith("case_")}
    cases.update(names.get("CASES", {}))
    for name, case in cases.items():
        if only in name:
            with tempfile.TemporaryDirectory() as folder:
                try:
                    yield name, answer(case, folder)
                except Exception:
                    yield name, {"error": traceback.format_exc()}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("topics", nargs="+")
    parser.add_argument("--output_dir", type=pathlib.Path, required=True)
    parser.add_argument("--only", default="", help="run only the cases with this in their names")
    flags = parser.parse_args()
    tf.logging.set_verbosity(tf.logging.ERROR)
    gc.freeze()  # Spares each garbage collection the objects of TensorFlow's import.
    for topic in flags.topics:
        lines = []
        for name, found in answers(topic, flags.only):
            if "error" in found:
                print(f"{topic}: {name} failed\n{found['error']}")
            lines.append(f"{json.dumps(name)}:{json.dumps(found, separators=(',', ':'))}")
        (flags.output_dir / f"{topic}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
