"""Programs with strategies and Keras models, which run on the originals and under our launcher.

To record, with TensorFlow 1.15.5 and with 2.15.1 (so this file stays Python 3.7):

    python programs.py record tf115.zip
    python programs.py record tf215.zip

The archive gets each program's answers, and the checkpoint that a Keras program starts from.
`programs.py replay ARCHIVE OUTPUT.json` starts from those checkpoints and writes its own answers.
"""

import functools
import glob
import json
import os
import sys
import tempfile
import traceback
import zipfile

import numpy as np
import tensorflow as tf

v1 = tf.compat.v1
layers = tf.keras.layers
IS_OLD = tf.__version__.startswith("1.")
OPTIMIZERS = getattr(tf.keras.optimizers, "legacy", tf.keras.optimizers)
CPUS = ["/cpu:0", "/cpu:1"]

RANDOM = np.random.RandomState(0)
X = RANDOM.normal(size=(20, 2)).astype("float32")
Y = (X.sum(axis=1, keepdims=True) > 0).astype("float32")
IDS = RANDOM.randint(0, 3, 20)


def batches(features, labels):
    return lambda: tf.data.Dataset.from_tensor_slices((features, labels)).batch(4)


def run_config(folder, **settings):
    session_config = v1.ConfigProto(device_count={"CPU": 2}, allow_soft_placement=True)
    return tf.estimator.RunConfig(folder, session_config=session_config, **settings)


def weights_of(estimator):
    names = set(estimator.get_variable_names()) - {"_CHECKPOINTABLE_OBJECT_GRAPH"}
    return {name: estimator.get_variable_value(name) for name in names}


def plain_model_fn(features, labels, mode, params):
    table = v1.get_variable("table", initializer=np.eye(3, 2, dtype="float32"))
    hidden = features["x"] + tf.gather(table, features["id"])
    hidden = v1.layers.batch_normalization(hidden, momentum=0.5, training=mode == "train")
    guess = v1.layers.dense(hidden, 1, kernel_initializer=v1.ones_initializer())
    loss = v1.losses.mean_squared_error(labels, guess, reduction=params["reduction"])
    if mode == "eval":
        metrics = {"mean": v1.metrics.mean(guess)}
        return tf.estimator.EstimatorSpec(mode, loss=loss, eval_metric_ops=metrics)
    step = v1.train.get_global_step()
    train_op = v1.train.MomentumOptimizer(0.02, 0.5).minimize(loss, step)
    train_op = tf.group(train_op, v1.get_collection(v1.GraphKeys.UPDATE_OPS))
    return tf.estimator.EstimatorSpec(mode, loss=loss, train_op=train_op)


def keras_model_fn(features, labels, mode, params):
    dense = layers.Dense(1, kernel_initializer="ones")
    guess = dense(features["x"])
    replicas = tf.distribute.get_strategy().num_replicas_in_sync
    errors = tf.keras.losses.MeanSquaredError(reduction="none")(labels, guess)
    loss = tf.reduce_mean(errors) / replicas
    if mode == "eval":
        metric = tf.keras.metrics.MeanAbsoluteError()
        metric.update_state(labels, guess)
        return tf.estimator.EstimatorSpec(mode, loss=loss, eval_metric_ops={"error": metric})
    optimizer = OPTIMIZERS.Adam(0.1)
    optimizer.iterations = v1.train.get_global_step()
    (train_op,) = optimizer.get_updates(loss, dense.trainable_variables)
    return tf.estimator.EstimatorSpec(mode, loss=loss, train_op=train_op)


def own(model_fn, reduction=None):
    return functools.partial(tf.estimator.Estimator, model_fn, params={"reduction": reduction})


def canned(config):
    """Linear, so that it starts from the same weights everywhere."""
    fc = tf.feature_column
    columns = [fc.numeric_column("x", 2), fc.categorical_column_with_identity("id", 3)]
    reduction = {"loss_reduction": v1.losses.Reduction.SUM_OVER_BATCH_SIZE} if IS_OLD else {}
    return tf.estimator.LinearClassifier(columns, config=config, **reduction)


def with_strategy(make_strategy, make_estimator, folder):
    strategy = make_strategy()
    config = run_config(folder, train_distribute=strategy, eval_distribute=strategy)
    estimator = make_estimator(config=config)
    # An even number of batches: in a step that fails, one replica's batch norm may or may not move.
    input_fn = batches({"x": X[:16], "id": IDS[:16]}, Y[:16])
    estimator.train(input_fn).train(input_fn, steps=1)
    events = [v1.train.summary_iterator(file) for file in glob.glob(folder + "/events.*")]
    values = [value for file in events for event in file for value in event.summary.value]
    return {
        "weights": weights_of(estimator),
        "first loss": next(value.simple_value for value in values if value.tag == "loss"),
        "evaluation": estimator.evaluate(input_fn, steps=2),
    }


def sequential(optimizer="adam", **first):
    # Before batch norm a bias has only rounding errors for a gradient, which Adam would magnify.
    dense = layers.Dense(3, use_bias=False, **first)
    model = tf.keras.Sequential([dense, layers.BatchNormalization(), layers.Dense(1, "sigmoid")])
    model.compile(
        optimizer, "binary_crossentropy", ["accuracy", tf.keras.metrics.AUC(num_thresholds=5)]
    )
    return model


def keras_sequential():
    return sequential(input_shape=[2]), {"dense_input": X}, Y, {}


def keras_unbuilt():
    return sequential(v1.train.AdagradOptimizer(0.1)), X, Y, {}


def keras_two_heads():
    x, word = tf.keras.Input([2], name="x"), tf.keras.Input([], name="id", dtype="int64")
    hidden = layers.add([x, layers.Embedding(3, 2)(word)])
    heads = [layers.Dense(1, name=name, kernel_regularizer="l2")(hidden) for name in "pq"]
    model = tf.keras.Model([x, word], heads)
    model.compile(OPTIMIZERS.RMSprop(0.1), "mse", ["mae"], loss_weights=[1, 3])
    weights = {"p": Y[:, 0], "q": 2 - Y[:, 0]}
    features = {"features": {"x": X, "id": IDS}, "sample_weights": weights}
    return model, features, {"p": Y, "q": -Y}, {"checkpoint_format": "saver"}


def keras_subclass():
    class Network(tf.keras.Model):
        def __init__(self):
            super().__init__()
            self.dense = layers.Dense(1)

        def call(self, features):
            return self.dense(features)

    model = Network()
    model.compile(OPTIMIZERS.SGD(0.1), "mse", ["mae"])
    return model, X, Y, {"checkpoint_format": "saver"}


def keras_mirrored():
    strategy = tf.distribute.MirroredStrategy(CPUS)
    return (
        sequential(input_shape=[2]),
        X,
        Y,
        {"train_distribute": strategy, "checkpoint_format": "saver"},
    )


def from_keras(make, folder):
    tf.keras.backend.clear_session()
    model, features, labels, options = make()
    config = run_config(folder, train_distribute=options.pop("train_distribute", None))
    estimator = tf.keras.estimator.model_to_estimator(model, config=config, **options)
    return estimator, batches(features, labels)


def observe_keras(make, folder):
    """From the checkpoint in `folder`: figures, predictions, a served answer, one more step."""
    estimator, input_fn = from_keras(make, folder)

    def usable():
        """After some calls, the original cannot compile the same model again."""
        return from_keras(make, folder)[0] if sys.argv[1] == "record" else estimator

    def unweighted():
        return input_fn().map(lambda x, _: x.get("features", x) if isinstance(x, dict) else x)

    def receiver_fn():
        spec = v1.data.get_output_types(unweighted()), v1.data.get_output_shapes(unweighted())
        features = tf.nest.map_structure(v1.placeholder, *spec)
        if not isinstance(features, dict):
            return tf.estimator.export.TensorServingInputReceiver(features, features)
        return tf.estimator.export.ServingInputReceiver(features, features)

    with tf.Graph().as_default(), v1.Session() as session:
        export = estimator.export_saved_model(folder + "/export", receiver_fn)
        signature = v1.saved_model.load(session, ["serve"], export).signature_def["serving_default"]
        feeds = {x.name: (IDS if key == "id" else X)[:2] for key, x in signature.inputs.items()}
        served = session.run({key: y.name for key, y in signature.outputs.items()}, feeds)
    return {
        "evaluation": usable().evaluate(input_fn),
        "prediction": next(usable().predict(unweighted)),
        "served": served,
        "weights": weights_of(usable().train(input_fn, max_steps=3)),
    }


MEAN, SUM = v1.losses.Reduction.SUM_BY_NONZERO_WEIGHTS, v1.losses.Reduction.SUM
MIRRORED = functools.partial(tf.distribute.MirroredStrategy, CPUS)
# In the original, the collective ops of a second strategy clash with those of the first.
REDUCTION = tf.distribute.ReductionToOneDevice() if "record" in sys.argv else None
STRATEGIES = {
    "mirrored_mean": (MIRRORED, own(plain_model_fn, MEAN)),
    "mirrored_sum": (MIRRORED, own(plain_model_fn, SUM)),
    "mirrored_keras": (MIRRORED, own(keras_model_fn)),
    "mirrored_canned": (lambda: MIRRORED(REDUCTION), canned),
    "one_device": (lambda: tf.distribute.OneDeviceStrategy("/cpu:1"), own(plain_model_fn, MEAN)),
    "central_storage": (
        lambda: tf.compat.v2.distribute.experimental.CentralStorageStrategy(CPUS, "/cpu:0"),
        own(plain_model_fn, MEAN),
    ),
}
KERAS_MODELS = {
    make.__name__: make
    for make in (keras_sequential, keras_unbuilt, keras_two_heads, keras_subclass, keras_mirrored)
}
if IS_OLD:  # Enough to show the other generation's defaults and names.
    STRATEGIES = {"mirrored_mean": STRATEGIES["mirrored_mean"]}
    KERAS_MODELS = {name: KERAS_MODELS[name] for name in ("keras_sequential", "keras_two_heads")}


def flat(nest, path=""):
    if not isinstance(nest, dict):
        return {path: np.asarray(nest).tolist()}
    return {k: v for key in sorted(nest) for k, v in flat(nest[key], f"{path}/{key}").items()}


def answers(scratch):
    found = {}
    for name in (*STRATEGIES, *KERAS_MODELS):
        folder = os.path.join(scratch, name)
        try:
            if name in STRATEGIES:
                found[name] = flat(with_strategy(*STRATEGIES[name], folder))
            else:
                found[name] = flat(observe_keras(KERAS_MODELS[name], folder))
        except Exception:
            found[name] = {"error": traceback.format_exc()}
            print(name, found[name]["error"])
    return json.dumps(found)


def record(scratch, path):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, make in KERAS_MODELS.items():
            estimator, input_fn = from_keras(make, os.path.join(scratch, "first", name))
            for file in glob.glob(
                estimator.train(input_fn, steps=2).latest_checkpoint() + ".[di]*"
            ):
                archive.write(file, f"{name}/{os.path.basename(file)}")
            archive.writestr(f"{name}/checkpoint", 'model_checkpoint_path: "model.ckpt-2"\n')
        archive.extractall(scratch)
        archive.writestr("answers.json", answers(scratch))


def replay(scratch, path, output):
    with zipfile.ZipFile(path) as archive, open(output, "w") as file:
        archive.extractall(scratch)
        file.write(answers(scratch))


if __name__ == "__main__":
    v1.logging.set_verbosity(v1.logging.ERROR)
    with tempfile.TemporaryDirectory() as scratch:
        {"record": record, "replay": replay}[sys.argv[1]](scratch, *sys.argv[2:])
