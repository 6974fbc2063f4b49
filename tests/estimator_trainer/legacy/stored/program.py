"""`program.py save FOLDER` stores models and their answers, and `load FOLDER...` reads them back.

`5ae4005.zip` is what that release's launcher saved, and `1.15.zip` what TensorFlow 1.15.5 saved of
the case `learn_columns`. So this file stays Python 3.7. `save` may be given the cases.
"""

import json
import os
import shutil
import sys
import traceback

import keras
import numpy as np
import tensorflow as tf

IS_SAVING = sys.argv[1] == "save"
NUMBERS = np.cos(np.arange(24, dtype=np.float32)).reshape(2, 4, 3)
columns, layers, learn = tf.feature_column, tf.contrib.layers, tf.contrib.learn


def rows():
    features = {"a": [[0.5], [2.0]], "b": [[1.0], [-1.0]], "id": [[0, 1], [2, 2]]}
    features = {key: tf.constant(value) for key, value in features.items()}
    features["id"] = layers.dense_to_sparse(tf.cast(features["id"], tf.int64), -1)
    return {**features, "id_length": features["a"]}, tf.constant([[1.0], [-2.0]])


def learn_run(make, folder):
    """The loss, the same from another folder, and the loss after a step of a copy of the run."""
    if IS_SAVING:
        make(folder).fit(input_fn=rows, steps=2)
    copy = shutil.copytree(folder, folder + "-resumed")
    checkpoint = tf.train.latest_checkpoint(folder)
    losses = [
        make(folder + "-other").evaluate(input_fn=rows, steps=1, checkpoint_path=checkpoint),
        make(copy).fit(input_fn=rows, steps=1).evaluate(input_fn=rows, steps=1),
    ]
    return [result["loss"] for result in losses]


def dense_columns():
    return [
        columns.numeric_column("a"),
        columns.bucketized_column(columns.numeric_column("b"), [0]),
    ]


def deep(folder):
    return learn.DNNRegressor([3], dense_columns(), folder, activation_fn=tf.tanh)


def case_learn_columns(folder):
    return learn_run(deep, folder)


def case_learn_embeddings(folder):
    ids = columns.categorical_column_with_identity("id", 3)
    wide, dense = [ids], [*dense_columns(), columns.embedding_column(ids, 2)]
    options = {"linear_feature_columns": wide, "dnn_feature_columns": dense}
    return learn_run(
        lambda run: learn.DNNLinearCombinedRegressor(run, dnn_hidden_units=[3], **options), folder
    )


def case_no_combiner(folder):
    ids = layers.sparse_column_with_integerized_feature("id", 3, combiner=None)
    return learn_run(lambda run: learn.LinearRegressor([ids], run), folder)


def case_one_hot_order(folder):
    ids = layers.one_hot_column(layers.sparse_column_with_integerized_feature("id", 3))
    dense = [ids, layers.real_valued_column("id_length")]
    estimator = tf.estimator.DNNRegressor([3], dense, folder, activation_fn=tf.tanh)
    if IS_SAVING:
        estimator.train(rows, steps=1)
    return estimator.evaluate(rows, 1)["loss"]


def saver_run(output, folder):
    step = tf.train.AdamOptimizer(0.1).minimize(tf.reduce_sum(tf.sin(output)))
    with tf.Session() as session:
        if IS_SAVING:
            session.run(tf.global_variables_initializer())
            session.run(step)
            tf.train.Saver().save(session, folder, write_meta_graph=False, write_state=False)
        tf.train.Saver().restore(session, folder)
        before = session.run(output)
        session.run(step)
        return [before, session.run(output)]


class VGG3(tf.keras.layers.Dense):
    """Its automatic name is `vg_g3` in 1.15, and `vgg3` in tf-keras."""


def case_cells(folder):
    own = tf.keras.layers
    cells = [own.SimpleRNNCell(3), own.SimpleRNNCell(3), own.GRUCell(3, name="last")]
    x = own.RNN(cells, return_sequences=True, unroll=True)(tf.constant(NUMBERS[:, :2]))
    x = own.Bidirectional(own.SimpleRNN(2, unroll=True))(x)
    return saver_run(VGG3(4)(VGG3(4)(x)), folder)


def case_keras_layers_in_a_checkpoint(folder):
    x = keras.layers.SimpleRNN(3, unroll=True)(tf.constant(NUMBERS))
    return saver_run(keras.layers.Dense(3)(keras.layers.Dense(3)(x)), folder)


def by_name(model, path):
    if IS_SAVING:
        model.save_weights(path)
    model.load_weights(path, by_name=True)
    return model.predict(NUMBERS[0])


def case_tf_keras_by_name(folder):
    return by_name(tf.keras.Sequential([VGG3(3, input_shape=[3]), VGG3(3)]), folder + ".h5")


def case_keras_by_name(folder):
    dense = keras.layers.Dense
    inner = keras.Sequential([dense(3, input_shape=[3])])
    stack = [dense(3, input_shape=[3]), dense(3), dense(3, name="dense_9"), inner]
    return by_name(keras.Sequential(stack), folder + ".h5")


def case_keras_model(folder):
    if IS_SAVING:
        model = keras.Sequential([keras.layers.Dense(2, input_shape=[3])])
        model.compile("adam", "mse")
        model.train_on_batch(NUMBERS[0], NUMBERS[1, :, :2])
        model.save(folder + ".h5")
    model = keras.models.load_model(folder + ".h5")
    return [model.train_on_batch(NUMBERS[0], NUMBERS[1, :, :2]) for _ in range(2)]


def case_without_a_graph(folder):
    """Loads the run of `learn_columns`, less one file after another."""
    run = os.path.join(os.path.dirname(folder), "learn_columns")
    shutil.copytree(run, folder, ignore=shutil.ignore_patterns("*.meta"))
    found = [deep(folder).evaluate(input_fn=rows, steps=1)["loss"]]
    if IS_SAVING:
        return [*found, 1, *found]
    os.remove(os.path.join(folder, "graph.pbtxt"))
    try:
        deep(folder).evaluate(input_fn=rows, steps=1)
    except ValueError as error:
        found.append("set ESTIMATOR_TRAINER_COLUMN_LAYOUT to 1" in str(error))
    os.environ["ESTIMATOR_TRAINER_COLUMN_LAYOUT"] = "1" if "5ae4005" in folder else "2"
    found.append(deep(folder).evaluate(input_fn=rows, steps=1)["loss"])
    del os.environ["ESTIMATOR_TRAINER_COLUMN_LAYOUT"]
    return found


def answers(folder, names):
    found = {}
    for name in names:
        keras.backend.clear_session()
        tf.keras.backend.clear_session()
        try:
            result = globals()["case_" + name](os.path.join(folder, name))
            found[name] = np.ravel(result).astype(float).tolist()
        except Exception:
            found[name] = traceback.format_exc()
    return found


if IS_SAVING:
    every = [name[5:] for name in list(globals()) if name.startswith("case_")]
    with open(os.path.join(sys.argv[2], "answers.json"), "w") as file:
        json.dump(answers(sys.argv[2], sys.argv[3:] or every), file)
else:
    for stored in sys.argv[2:]:
        with open(os.path.join(stored, "answers.json")) as file:
            print(json.dumps(answers(stored, json.load(file))))
