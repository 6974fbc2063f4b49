"""The Estimator itself: what old programs and subclasses rely on."""

import logging
import os
import re

import numpy as np
import tensorflow as tf
from tensorflow.core.protobuf import saved_model_pb2
from tensorflow.python.training import evaluation

X = np.arange(10, dtype=np.float32).reshape(5, 2) / 10
Y = np.float32([1, 0, 2, 1, 3])


def model_fn(features, labels, mode, params):
    weights = tf.get_variable("weights", initializer=np.float32([0.5, -1]))
    guess = tf.reduce_sum(features["x"] * weights, 1) * params.get("scale", 1.0)
    if mode == "infer":
        return tf.estimator.EstimatorSpec(mode, {"guess": guess})
    loss = tf.losses.mean_squared_error(labels, guess)
    train_op = None
    if mode == "train":
        train_op = tf.train.MomentumOptimizer(0.1, 0.5).minimize(loss, tf.train.get_global_step())
    metrics = {"mean": tf.metrics.mean(guess)}
    return tf.estimator.EstimatorSpec(mode, {"guess": guess}, loss, train_op, metrics)


def input_fn():
    return tf.data.Dataset.from_tensor_slices(({"x": X}, Y)).batch(2)


def outcome(function):
    try:
        function()
    except (ValueError, TypeError, RuntimeError) as error:
        return "ValueError" if isinstance(error, ValueError) else "another error"
    return "accepted"


class Calls(tf.train.SessionRunHook):
    def __init__(self, fetch=tf.no_op):
        self.fetch, self.count = fetch, 0

    def begin(self):
        self.tensor = self.fetch()

    def after_run(self, run_context, run_values):
        self.count += 1
        self.value = run_context.session.run(self.tensor)


def case_steps_as_floats_and_the_eval_step(given):
    estimator = tf.estimator.Estimator(model_fn, given.folder).train(input_fn, steps=np.ceil(1.5))
    hook = Calls(evaluation._get_or_create_eval_step)
    return estimator.evaluate(input_fn, np.ceil(3 / 2), [hook]), hook.count, hook.value


def case_a_hook_sees_the_nan(given):
    hook, estimator = (
        Calls(),
        tf.estimator.Estimator(model_fn, given.folder, None, {"scale": np.nan}),
    )
    try:
        estimator.train(input_fn, [hook])
    except tf.train.NanLossDuringTrainingError:
        return hook.count


def case_queues(given):
    def queued():
        x, y = tf.train.slice_input_producer([X, Y], num_epochs=2, shuffle=False)
        x, y = tf.train.batch([x, y], 3, allow_smaller_final_batch=True)
        return {"x": x}, y

    arrays = tf.estimator.inputs.numpy_input_fn({"x": X}, Y, 3, num_epochs=2, shuffle=False)
    estimator = tf.estimator.Estimator(model_fn, given.folder).train(queued).train(arrays)
    return [(estimator.evaluate(fn), list(estimator.predict(fn))) for fn in (queued, arrays)]


def case_a_subclass(given):
    class Config(tf.estimator.RunConfig):
        def __init__(self, scale, **settings):
            super().__init__(**settings)
            self.scale = scale

    class Scaled(tf.estimator.Estimator):
        def _assert_members_are_not_overridden(self):
            pass

        def _call_input_fn(self, input_fn, mode):
            return super()._call_input_fn(input_fn, mode).repeat(2)

        def _call_model_fn(self, features, labels, mode, config):
            features = {"x": features["x"] * config.scale}
            return super()._call_model_fn(features, labels, mode, config)

    config = Config(0.5, model_dir=given.folder).replace(keep_checkpoint_max=9)
    config._save_checkpoints_steps, config._save_checkpoints_secs = 4, None
    estimator = Scaled(lambda features, params: None, config=config, params={"scale": 1.0})
    estimator._model_fn = model_fn
    estimator._params["scale"] = 3.0
    estimator.train(input_fn)
    saved = sorted(name for name in os.listdir(given.folder) if name.endswith(".index"))
    return estimator.evaluate(input_fn), saved, type(estimator._config).__name__


def case_the_log_has_every_figure(given):
    lines, log = [], logging.getLogger("tensorflow")
    handler = logging.Handler()
    handler.emit = lambda record: lines.append(record.getMessage())
    handlers, log.handlers = log.handlers, [handler]
    tf.logging.set_verbosity(tf.logging.INFO)
    try:
        tf.estimator.Estimator(model_fn, given.folder).train(input_fn).evaluate(input_fn)
    finally:
        tf.logging.set_verbosity(tf.logging.ERROR)
        log.handlers = handlers
    training = next(line for line in lines if re.match(r"loss = \S+, step = \d", line))
    (evaluated,) = [line for line in lines if "mean = " in line]
    figures = re.findall(r"(\w+) = ([^,]+)", evaluated)
    return float(re.split("[ ,]", training)[2]), {name: float(value) for name, value in figures}


def case_exports(given):
    def contents(folder):
        with open(os.path.join(folder, b"saved_model.pb"), "rb") as file:
            graphs = saved_model_pb2.SavedModel.FromString(file.read()).meta_graphs
        return {
            graph.meta_info_def.tags[0]: [
                graph.meta_info_def.stripped_default_attrs,
                {
                    name: [
                        signature.method_name,
                        sorted(signature.inputs),
                        sorted(signature.outputs),
                    ]
                    for name, signature in graph.signature_def.items()
                },
            ]
            for graph in graphs
        }

    features = {"x": tf.placeholder(tf.float32, name="x")}
    serving = tf.estimator.export.build_raw_serving_input_receiver_fn(features)
    supervised = tf.estimator.experimental.build_raw_supervised_input_receiver_fn(
        features, tf.placeholder(tf.float32, [None], "y")
    )
    estimator = tf.estimator.Estimator(model_fn, given.folder).train(input_fn)
    receivers = {"train": supervised, "eval": supervised, "infer": serving}
    whole = estimator.experimental_export_all_saved_models(given.folder + "/all", receivers)
    with tf.Graph().as_default(), tf.Session() as session:
        graph = tf.saved_model.load(session, ["train"], whole)
        session.run(tf.get_collection("saved_model_train_op"), {"x:0": X, "y:0": Y})
        loss = graph.signature_def["train"].outputs["loss"].name
        loss = session.run(loss, {"x:0": X, "y:0": Y})
    return (
        contents(whole),
        loss,
        contents(estimator.export_savedmodel(given.folder + "/old", serving)),
    )


def case_refused_at_once(given):
    def with_saver(features, labels, mode, params):
        spec = model_fn(features, labels, mode, params)
        return spec._replace(scaffold=tf.train.Scaffold(saver=tf.train.Saver()))

    def watched():
        estimator = tf.estimator.Estimator(with_saver, given.folder)
        hook = tf.estimator.experimental.InMemoryEvaluatorHook(estimator, input_fn)
        estimator.train(input_fn, [hook])

    def in_a_cluster():
        config = tf.estimator.RunConfig(given.folder)
        config._num_ps_replicas = 1
        estimator = tf.estimator.Estimator(model_fn, config=config)
        tf.estimator.experimental.InMemoryEvaluatorHook(estimator, input_fn)

    class Labelled:
        tensor = tf.placeholder(tf.float32)

    tf.register_tensor_conversion_function(Labelled, lambda value, *_, **__: value.tensor)
    receiver, tensor = tf.estimator.export.ServingInputReceiver, Labelled.tensor
    return [
        outcome(watched),
        outcome(in_a_cluster),
        outcome(lambda: receiver({1: tensor}, {"a": tensor})),
        outcome(lambda: receiver({"a": tensor}, {1: tensor})),
        outcome(lambda: receiver({"a": Labelled()}, tensor)),
        outcome(lambda: receiver({"a": [1]}, tensor)),
    ]


def case_keras_layers_metrics_and_optimizers(given):
    def keras_fn(features, labels, mode):
        layers = tf.keras.layers
        model = tf.keras.Sequential(
            [layers.BatchNormalization(momentum=0.5), layers.Dense(1, kernel_initializer="ones")]
        )
        guess = model(features["x"], training=mode == "train")[:, 0]
        loss = tf.keras.losses.MeanSquaredError()(labels, guess)
        if mode == "eval":
            metric = tf.keras.metrics.MeanAbsoluteError()
            metric.update_state(labels, guess)
            return tf.estimator.EstimatorSpec(mode, loss=loss, eval_metric_ops={"error": metric})
        optimizer = tf.keras.optimizers.Adam(0.1)
        optimizer.iterations = tf.train.get_global_step()
        updates = optimizer.get_updates(loss, model.trainable_variables) + model.updates
        return tf.estimator.EstimatorSpec(mode, loss=loss, train_op=tf.group(updates))

    estimator = tf.estimator.Estimator(keras_fn, given.folder).train(input_fn)
    return estimator.get_variable_names(), estimator.evaluate(input_fn)


def case_choosing_exports_to_keep(given):
    from tensorflow.python.estimator import gc

    for name in "0", "3", "4", "10", "11", "temp":
        tf.gfile.MakeDirs(f"{given.folder}/{name}")

    def parser(path):
        name = path.path.rpartition("/")[2]
        return path._replace(export_version=int(name)) if name.isdigit() else None

    paths = gc._get_paths(given.folder, parser)
    newest, even = gc._largest_export_versions(2), gc._mod_export_version(2)
    filters = newest, gc._negation(newest), gc._union(newest, even)
    filters += (gc._one_of_every_n_export_versions(4),)
    return [[path.export_version for path in keep(paths)] for keep in filters]
