"""Evaluates one call of the public API, written as a line of Python, and sums up what it gives.

    python calls.py calls.tsv [STRIDE] [PATTERN]    # Under the launcher: prints what differs.

A call's arguments come from the short functions of `Inputs`. Whatever it returns is put to use: a
loss is called, an optimizer takes steps, a dataset is read. The answer has each output's dtype,
static shape and two sums, then the variables' names, and the gradients for the inputs.
"""

import collections.abc
import gc
import json
import os
import random
import re
import sys
import tempfile
import zlib

import numpy as np
import tensorflow as tf
from signatures import resolve, shown

NUMBER = re.compile(r"<(\S+) (\S+)>")
SHAPE = re.compile(r"\b((?:u?int|float|complex)\d+|bool|string)\[([\d?x*]*)\](n?)([\dx]*)")
CONFIG = tf.ConfigProto(intra_op_parallelism_threads=1, inter_op_parallelism_threads=1)
CONFIG.graph_options.rewrite_options.disable_meta_optimizer = True


def uniform(key, shape, low=-1.0, high=1.0):
    seed = zlib.crc32(str(key).encode())
    return np.random.RandomState(seed).uniform(low, high, shape).astype(np.float32)


class Inputs:
    """The functions that a call may use. Each gives other numbers every time."""

    def __init__(self):
        self.draws = 0
        self.floats = []
        self.open_batch = self.gradients = False
        self.is_repeatable = False  # Known only of tensors that depend on no unseeded op.

    def a(self, *shape, low=-1.0, high=1.0):
        """A NumPy array."""
        self.draws += 1
        return uniform(self.draws, shape, low, high)

    def t(self, value, dtype=None):
        """A tensor, whose first dimension is unknown after `batch()`."""
        tensor = tf.constant(value, dtype)
        shape = tensor.shape.as_list()
        if self.open_batch and shape:
            tensor = tf.placeholder_with_default(tensor, [None, *shape[1:]])
        if tensor.dtype.is_floating:
            self.floats.append(tensor)
        return tensor

    def batch(self):
        self.open_batch = True

    def grad(self):
        """Adds the gradients to the answer."""
        self.gradients = True

    def f(self, *shape):
        return self.t(self.a(*shape) * 2)

    def p(self, *shape):
        """Probabilities."""
        return self.t(self.a(*shape, low=0.1, high=0.9))

    def i(self, *shape, below=2, dtype="int32"):
        return self.t(self.a(*shape, low=0, high=below).astype(dtype))

    def j(self, *shape, below=2):
        return self.i(*shape, below=below, dtype="int64")

    def u(self, *shape):
        return self.i(*shape, below=256, dtype="uint8")

    def m(self, *shape):
        """A mask."""
        return self.t(self.a(*shape) > 0)

    def c(self, *shape):
        return self.t(self.a(*shape) + 1j * self.a(*shape), tf.complex64)

    def s(self):
        return self.t(["12 b,C", " 3", "é,4"])

    def v(self, *shape, resource=False):
        return tf.Variable(self.a(*shape), use_resource=resource)

    def spd(self):
        """A symmetric, positive definite matrix."""
        root = self.a(3, 3)
        return self.t(root @ root.T + np.eye(3, dtype="f"))

    def sp(self, values=None):
        values = self.p(3) if values is None else values
        return tf.SparseTensor([[0, 0], [0, 2], [1, 1]], values, [2, 3])

    def ids(self):
        return self.sp(tf.constant([1, 0, 2], tf.int64))

    def rag(self):
        return tf.RaggedTensor.from_row_lengths(self.f(5), [3, 2])

    def ds(self):
        return tf.data.Dataset.range(6)

    def file(self, *records, tfrecord=False):
        """The name of a text file, or of a TFRecord file."""
        self.draws += 1
        name = f"file{self.draws}"
        with tf.io.TFRecordWriter(name) if tfrecord else open(name, "wb") as file:
            for record in records or (b"a,1", b"b,2", b"c,3"):
                file.write(record if tfrecord else record + b"\n")
        return name

    def example(self):
        example = tf.train.Example()
        example.features.feature["x"].float_list.value.extend(self.a(2))
        return example.SerializeToString()

    def features(self):
        return {"x": self.f(2, 1), "k": self.sp(["a", "b", "z"]), "n": self.ids(), "w": self.sp()}

    def words(self):
        return tf.feature_column.categorical_column_with_hash_bucket("k", 5)

    def model(self, *layers, **options):
        """A compiled Keras model of three inputs, with seeded weights."""
        layers = layers or [tf.keras.layers.Dense(3, "softmax")]
        model = tf.keras.Sequential([tf.keras.layers.InputLayer([3]), *layers])
        model.compile(**{"optimizer": "sgd", "loss": "mse", **options})
        model.set_weights([self.a(*w.shape, low=0.1) for w in model.get_weights()])
        return model

    def fit(self, model, **options):
        x, y = self.a(5, 3), self.a(5, 3, low=0)
        history = model.fit(
            x, y, **{"batch_size": 2, "epochs": 2, "shuffle": False, "verbose": 0, **options}
        )
        return history.history, model.get_weights()

    def metric(self, metric):
        """Has the metric's variables initialised."""
        tf.add_to_collection("metric", metric)
        return metric


class Steps:
    """Values to fetch after an op has run three times."""

    def __init__(self, op, values):
        self.op, self.values = op, values


def descend(optimizer, given):
    dense, table = given.v(2, 3, resource=True), given.v(3, 2, resource=True)
    loss = tf.reduce_sum(dense**3) + tf.reduce_sum(tf.gather(table, [0, 2, 0]) ** 2)
    if isinstance(optimizer, tf.train.Optimizer):
        return Steps(optimizer.minimize(loss), [dense, table])
    return Steps(optimizer.get_updates(loss, [dense, table]), [dense, table])


def used(value, given):
    """What an object gives when it is put to its usual use, or else the object."""
    keras, kinds = tf.keras, {kind.__name__ for kind in type(value).__mro__}
    if isinstance(value, tf.data.Dataset) or "DatasetV2" in kinds:
        iterator = tf.data.make_initializable_iterator(value.take(12).repeat())
        tf.add_to_collection(tf.GraphKeys.TABLE_INITIALIZERS, iterator.initializer)
        return {"elements": iterator.get_next()}
    if isinstance(value, (tf.train.Optimizer, keras.optimizers.Optimizer)):
        return descend(value, given)
    if isinstance(value, keras.metrics.Metric):
        return Steps(given.metric(value).update_state(given.i(2, 3), given.p(2, 3)), value.result)
    if isinstance(value, keras.optimizers.schedules.LearningRateSchedule):
        return [value(step) for step in (0, 1, 7)]
    if isinstance(value, (keras.regularizers.Regularizer, keras.constraints.Constraint)):
        return value(given.f(3, 3, 2, 2))
    if "Initializer" in kinds:
        return value([4, 4] if "Identity" in kinds else [2, 3, 4])
    if "Distribution" in kinds:
        sample = tf.stop_gradient(value.sample(2, seed=1))
        return value.log_prob(value.mode() if "Categorical" in kinds else value.mean()), sample
    if "LinearOperator" in kinds:
        return value.to_dense(), value.matvec(tf.ones([value.domain_dimension], value.dtype))
    if "FeatureColumn" in kinds:
        dense = "DenseColumn" in kinds
        read = tf.feature_column.input_layer if dense else tf.feature_column.linear_model
        return read(given.features(), [value])
    if isinstance(value, tf.TensorArray):
        return value.stack()
    if isinstance(value, tf.RaggedTensor):
        return value.values, value.row_splits
    if isinstance(value, (tf.SparseTensor, tf.IndexedSlices)):
        return value.indices, value.values, value.dense_shape
    if isinstance(value, tf.TensorShape):
        return value.as_list() if value.ndims is not None else None
    if isinstance(value, tf.Dimension):
        return value.value
    if isinstance(value, keras.utils.Sequence):
        return value[0]
    return value


def flattened(value, given, steps):
    value = used(value, given)
    if isinstance(value, Steps):
        steps.append(value.op)
        value = value.values() if callable(value.values) else value.values
    if isinstance(value, collections.abc.Mapping):
        value = sorted(value.items(), key=lambda item: str(item[0]))
    if isinstance(value, (list, tuple)):
        return [leaf for item in value for leaf in flattened(item, given, steps)]
    return [value]


def summed(value):
    """`<a weighted sum, the sum of magnitudes>` of an array's finite values, or a checksum."""
    array = np.asarray(value)
    if array.dtype.kind in "OSU":
        return f"#{zlib.crc32(repr(array.tolist()).encode()):x}"
    if array.dtype.kind == "c":
        array = np.stack([array.real, array.imag])
    flat = np.array(array.tolist(), float).ravel()
    finite = np.isfinite(flat)
    flat = np.where(finite, flat, 0)
    sums = f"<{flat @ np.cos(np.arange(flat.size)):.5g} {np.abs(flat).sum():.5g}>"
    return sums if finite.all() else f"{sums}!{(~finite).sum()}"


def dims(shape):
    return "x".join("?" if size is None else str(size) for size in shape)


def is_tensor(value):
    return isinstance(value, (tf.Tensor, tf.Variable))


def random_ops(tensors):
    """The ops with a seed, set or not, on which `tensors` depend."""
    ops = [tensor.op for tensor in tensors]
    seen = set(ops)
    for op in ops:
        earlier = {tensor.op for tensor in op.inputs} - seen
        ops += earlier
        seen |= earlier
    return [
        op
        for op in ops
        if (op.op_def.is_stateful and "seed" in op.node_def.attr) or "Stateless" in op.type
    ]


def described(leaf, values):
    if is_tensor(leaf):
        static = "*" if leaf.shape.ndims is None else dims(leaf.shape.as_list())
        head = f"{leaf.dtype.base_dtype.name}[{static}]" + "n" * (leaf.name == "n:0")
        if id(leaf) not in values:
            return head
        runs = values[id(leaf)]
        actual = dims(np.shape(runs[0]))
        together = np.concatenate([np.ravel(run) for run in runs])
        return head + (actual if actual != static else "") + summed(together)
    if isinstance(leaf, (np.ndarray, np.generic, float)):
        return f"{dims(np.shape(leaf))}{summed(leaf)}"
    if isinstance(leaf, tf.Operation):
        return "op"
    return shown(leaf).replace("<object>", "object").replace("\t", " ")[:60]


def gradients(tensors, sources):
    outputs = [tensor for tensor in tensors if tensor.dtype == tf.float32]
    found = tf.gradients([tf.sin(output) for output in outputs], sources)
    return [None if each is None else tf.convert_to_tensor(each) for each in found]


def run(tensors, steps, times):
    """Each tensor's values, by its id. Randomly initialised variables get seeded values."""
    graph = tf.get_default_graph()
    variables = tf.global_variables() + tf.local_variables()
    variables += [w for metric in tf.get_collection("metric") for w in metric.weights]
    variables = sorted({id(each): each for each in variables}.values(), key=lambda v: v.name)
    feeds = {
        each.initializer.inputs[1]: uniform(each.name, each.shape.as_list())
        for each in variables
        if random_ops(each.initializer.inputs[1:])
    }
    fetchable = [each for each in tensors if each.dtype not in (tf.resource, tf.variant)]
    with tf.Session(config=CONFIG) as session:
        if variables:
            session.run([each.initializer for each in variables], feeds)
        if graph.get_collection(tf.GraphKeys.TABLE_INITIALIZERS):
            session.run(graph.get_collection(tf.GraphKeys.TABLE_INITIALIZERS))
        coordinator = tf.train.Coordinator()
        threads = tf.train.start_queue_runners(session, coordinator)
        try:
            for _ in range(3 if steps else 0):
                session.run(steps)
            runs = [session.run(fetchable) for _ in range(times)]
        finally:
            coordinator.request_stop()
            coordinator.join(threads)
    names = [f"{v.op.name}[{dims(v.shape.as_list())}]{'-' * (not v.trainable)}" for v in variables]
    return {id(each): values for each, values in zip(fetchable, zip(*runs))}, names


def answer(call, given):
    names = {name: getattr(given, name) for name in dir(Inputs)}
    np.random.seed(0)
    random.seed(0)
    with tf.Graph().as_default():
        steps = []
        leaves = flattened(eval(call, {"tf": tf, "np": np, "Steps": Steps, **names}), given, steps)
        tensors = [leaf for leaf in leaves if is_tensor(leaf)]
        if given.gradients:
            leaves += gradients(tensors, given.floats + tf.trainable_variables())
            tensors = [leaf for leaf in leaves if is_tensor(leaf)]
        if not steps and "tf.metrics." in call:
            steps, tensors = tensors[1:], tensors[:1]
        if not steps:
            steps = [leaf for leaf in leaves if isinstance(leaf, tf.Operation)]
        times = 12 if any(leaf == "elements" for leaf in leaves if type(leaf) is str) else 1
        values, variables = run(tensors, steps, times) if tensors or steps else ({}, [])
        given.is_repeatable = bool(tensors) and times == 1 and not random_ops(tensors)
        return " ".join([described(leaf, values) for leaf in leaves] + variables)


def without_values(answer):
    """With each tensor's actual shape in place of its static one."""
    return SHAPE.sub(lambda m: f"{m[1]}[{m[4] or m[2]}]{m[3]}", NUMBER.sub("", answer))


def agree(found, expected):
    """Whether two answers are equal within float32's rounding. `<? ?>` stands for any values.

    A static shape may be better known than it was.
    """
    if without_values(found) != without_values(expected):
        return False
    for ours, theirs in zip(SHAPE.findall(found), SHAPE.findall(expected)):
        sizes = zip(ours[1].split("x"), theirs[1].split("x"))
        if theirs[1] != "*" and any(old not in ("?", new) for new, old in sizes):
            return False
    for ours, theirs in zip(NUMBER.findall(found), NUMBER.findall(expected)):
        if theirs[0] != "?":
            ours, theirs = np.array(ours, float), np.array(theirs, float)
            if not np.allclose(ours, theirs, rtol=0, atol=2e-4 * theirs[1] + 1e-5):
                return False
    return True


def start():
    """Quietens TensorFlow, and moves to an empty folder, which is returned."""
    tf.logging.set_verbosity(tf.logging.FATAL)
    gc.freeze()
    folder = tempfile.TemporaryDirectory()
    os.chdir(folder.name)
    return folder


def differences(rows):
    for call, expected in rows:
        try:
            found = answer(call, Inputs())
        except Exception as error:
            found = f"{type(error).__name__}: {str(error)[:300]}"
        if not agree(found, expected):
            yield call, {"found": found, "expected": expected}


def by_other_names(rows, signatures_path):
    """Each call again, for a second name of its function that is now another object."""
    with open(signatures_path) as file:
        aliases = [line[:-1].split("\t@") for line in file if "\t@" in line]
    for alias, first in aliases:
        matching = [row for row in rows if f"tf.{first}(" in row[0]]
        if matching and resolve(alias) != resolve(first):
            yield from ((a.replace(f"tf.{first}(", f"tf.{alias}("), b) for a, b in matching)


def main(path, stride="1", pattern="$^"):
    with open(path) as file:
        rows = [line[:-1].split("\t") for line in file]
    rows += list(by_other_names(rows, os.path.join(os.path.dirname(path), "signatures.tsv")))
    chosen = [r for k, r in enumerate(rows) if k % int(stride) == 0 or re.search(pattern, r[0])]
    with start():
        print(f"\n{json.dumps(dict(differences(chosen)))}")


if __name__ == "__main__":
    main(*sys.argv[1:])
