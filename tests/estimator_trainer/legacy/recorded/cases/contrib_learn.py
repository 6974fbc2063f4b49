"""tf.contrib.learn's estimators, readers and text processing, and tf.contrib.predictor."""

import gzip
import os
import struct

import numpy as np
import tensorflow as tf
from tensorflow.contrib import layers, learn, predictor
from tensorflow.contrib.learn.python.learn.datasets import base, mnist

X = np.random.RandomState(0).rand(6, 2).astype(np.float32)
Y = np.array([0, 1, 2, 1, 1, 0])
NUMBERS = layers.real_valued_column("x", 2)
WORDS = layers.sparse_column_with_hash_bucket("word", 3)
CORE_WORDS = tf.feature_column.categorical_column_with_hash_bucket("word", 3)
EMBEDDED = layers.embedding_column(WORDS, 2)


class SeededStart(tf.train.SessionRunHook):
    """The two TensorFlows draw other initial weights."""

    def after_create_session(self, session, coord):
        for variable in tf.trainable_variables():
            size = variable.shape.num_elements()
            variable.load(np.cos(np.arange(size)).reshape(variable.shape.as_list()), session)


def ready_made(kind, labels, **options):
    def input_fn():
        words = tf.constant([[word] for word in "abcabd"])
        features = {"x": tf.constant(X), "word": words, "weight": tf.constant(X[:, :1])}
        return features, tf.constant(labels[:, None])

    def case(given):
        model = kind(model_dir=given.folder, **options)
        model.fit(input_fn=input_fn, max_steps=1, monitors=[SeededStart()])
        return [
            {name: model.get_variable_value(name) for name in model.get_variable_names()},
            model.evaluate(input_fn=input_fn, steps=1),
            list(learn.Estimator.predict(model, input_fn=input_fn))[-2:],
        ]

    return case


CASES = {
    "dnn_classifier": ready_made(
        learn.DNNClassifier,
        Y,
        hidden_units=[2],
        feature_columns=[NUMBERS, EMBEDDED],
        n_classes=3,
        optimizer="Adam",
    ),
    "linear_classifier": ready_made(
        learn.LinearClassifier, Y % 2, feature_columns=[NUMBERS, WORDS], weight_column_name="weight"
    ),
    "combined_regressor": ready_made(
        learn.DNNLinearCombinedRegressor,
        X[:, 0],
        linear_feature_columns=[WORDS],
        dnn_feature_columns=[NUMBERS],
        dnn_hidden_units=[2],
        fix_global_step_increment_bug=True,
    ),
    "core_columns_and_a_named_activation": ready_made(
        learn.DNNRegressor,
        X[:, 0],
        hidden_units=[2],
        feature_columns=[
            tf.feature_column.numeric_column("weight"),
            tf.feature_column.embedding_column(CORE_WORDS, 2),
            tf.feature_column.bucketized_column(tf.feature_column.numeric_column("x", 2), [0.5]),
        ],
        activation_fn="tanh",
    ),
    "columns_of_both_kinds": ready_made(
        learn.DNNLinearCombinedRegressor,
        X[:, 0],
        linear_feature_columns=[NUMBERS, CORE_WORDS],
        dnn_feature_columns=[
            layers.one_hot_column(WORDS),
            tf.feature_column.numeric_column("weight"),
        ],
        dnn_hidden_units=[2],
        dnn_activation_fn=None,
        fix_global_step_increment_bug=True,
    ),
}


def case_arrays_as_input(given):
    columns = learn.infer_real_valued_columns_from_input(X)
    model = learn.LinearRegressor(columns, given.folder).fit(X, Y, steps=2)
    return model.get_variable_names(), learn.SKCompat(model).predict(X, 4), list(model.predict(X))


def case_label_keys(given):
    def input_fn():
        return {"x": tf.constant(X)}, tf.constant([[key] for key in "abcabb"])

    model = learn.LinearClassifier(
        [NUMBERS], given.folder, 3, optimizer="Adam", gradient_clip_norm=0.1, label_keys=list("abc")
    )
    model.fit(input_fn=input_fn, steps=2)
    return list(model.predict(input_fn=input_fn)), model.get_variable_names()


def case_model_fn_without_a_mode(given):
    def model_fn(x, y):
        logits = layers.linear(x, 3, weights_initializer=tf.ones_initializer())
        loss = tf.losses.sparse_softmax_cross_entropy(y, logits)
        train_op = layers.optimize_loss(loss, tf.train.get_global_step(), 0.1, "Adagrad")
        return {"class": tf.argmax(logits, 1), "logits": logits}, loss, train_op

    model = learn.Estimator(model_fn, given.folder).fit(X, Y, steps=2)
    metrics = {("accuracy", "class"): tf.contrib.metrics.streaming_accuracy}
    return list(model.predict(X)), model.evaluate(X, Y, metrics=metrics)


def case_own_model_with_metrics_and_export(given):
    def model_fn(features, labels, mode, params):
        score = layers.linear(features["x"], 1, weights_initializer=tf.ones_initializer())[:, 0]
        if mode == learn.ModeKeys.INFER:
            return {"score": score}, None, None
        loss = tf.losses.mean_squared_error(labels, score)
        step = tf.train.get_global_step()
        return {"score": score}, loss, layers.optimize_loss(loss, step, params["rate"], "SGD")

    model = learn.Estimator(model_fn, given.folder, params={"rate": 0.1})
    captured = learn.monitors.CaptureVariable("mean_squared_error/value:0", every_n=2)
    model.fit(
        input_fn=lambda: ({"x": tf.constant(X)}, tf.constant(Y)), steps=4, monitors=[captured]
    )
    metrics = {
        "gap": learn.MetricSpec(lambda labels, predictions: tf.metrics.mean(predictions), "score"),
    }
    serving = learn.utils.build_default_serving_input_fn({"x": tf.constant(X)})
    export = model.export_savedmodel(os.path.join(given.folder, "export"), serving)
    return [
        captured.values,
        model.evaluate(
            input_fn=lambda: ({"x": tf.constant(X)}, tf.constant(Y)), steps=1, metrics=metrics
        ),
        predictor.from_saved_model(export)({"x": X}),
    ]


def case_predictor_from_estimator(given):
    def model_fn(features, mode):
        weight = tf.get_variable("weight", initializer=2.0)
        train_op = tf.train.get_or_create_global_step().assign_add(1)
        return tf.estimator.EstimatorSpec(mode, {"y": features["x"] * weight}, weight * 1, train_op)

    model = tf.estimator.Estimator(model_fn, given.folder).train(lambda: {"x": tf.ones(1)}, steps=1)
    serving = tf.estimator.export.build_raw_serving_input_receiver_fn({"x": tf.ones(1)})
    return predictor.from_estimator(model, serving)({"x": [1, 2]})


def case_vocabulary(given):
    texts = ["It's a well-known HTTPServer, a MyXML U.S.A. ñandú", "b a c c ABCdef b", "c"]
    found = []
    for min_frequency in 0, 1:
        processor = learn.preprocessing.VocabularyProcessor(12, min_frequency)
        ids = list(processor.fit_transform(texts))
        processor.save(os.path.join(given.folder, "vocabulary"))
        restored = processor.restore(os.path.join(given.folder, "vocabulary"))
        found.append([ids, list(restored.reverse(ids)), len(restored.vocabulary_)])
    return found, list(learn.preprocessing.ByteProcessor(3).fit_transform(["é", "abcd"]))


def case_mnist(given):
    for part in "train", "t10k":
        for name, header, values in (
            ("images-idx3", (2051, 6, 1, 2), X * 255),
            ("labels-idx1", (2049, 6), Y),
        ):
            with gzip.open(os.path.join(given.folder, f"{part}-{name}-ubyte.gz"), "wb") as file:
                file.write(struct.pack(f">{len(header)}I", *header))
                file.write(values.astype(np.uint8).tobytes())
    sets = mnist.read_data_sets(given.folder, one_hot=True, validation_size=1, seed=3)
    return [sets.train.next_batch(3) for _ in range(4)], sets.train.epochs_completed


def case_csv(given):
    path = os.path.join(given.folder, "table.csv")
    with open(path, "w") as file:
        file.write("2,2,name\n0.5,1,0\n2,3.5,1\n")
    return base.load_csv_with_header(path, np.int, np.float32)


def case_read_batch_features(given):
    path = os.path.join(given.folder, "data.tfrecord")
    with tf.io.TFRecordWriter(path) as writer:
        for label in Y[:5]:
            example = tf.train.Example()
            example.features.feature["y"].int64_list.value.append(label)
            writer.write(example.SerializeToString())
    spec = {"y": tf.FixedLenFeature([], tf.int64)}
    ordered = learn.read_batch_features(
        path, 2, spec, tf.TFRecordReader, False, 1, num_enqueue_threads=1
    )
    shuffled = learn.read_batch_record_features(path, 2, spec, num_epochs=1)
    batches = []
    with tf.train.MonitoredSession() as session:
        while not session.should_stop():
            batches.append(session.run([ordered["y"], shuffled["y"]]))
    return [batch[0] for batch in batches], np.sort(np.concatenate([batch[1] for batch in batches]))
