"""Canned estimators and heads, written once for the originals and for us.

This file also runs on Python 3.7. A case is a function of an `Api` that returns an estimator and
the kind of its labels. `observe` gives everything that we compare.
"""

import collections
import glob
import os

import numpy as np
import tensorflow.compat.v1 as tf

# v1, v2 and contrib are the three namespaces of estimators; keras is Keras 2.
Api = collections.namedtuple("Api", "v1 v2 contrib keras")
CASES = {}

fc = tf.feature_column
SUM, MEAN = tf.losses.Reduction.SUM, tf.losses.Reduction.MEAN
WORDS = ["no", "yes", "maybe"]
_random = np.random.RandomState(0)
ROWS = {
    "x": _random.randn(6, 2).astype(np.float32),
    "age": np.float32([[0.1], [0.5], [0.9], [0.3], [0.7], [0.2]]),
    "color": np.array([[b"red"], [b"blue"], [b""], [b"pink"], [b"red"], [b"green"]], object),
    "tags": np.array(
        [[b"a", b"b"], [b"c", b""], [b"a", b"a"], [b"", b""], [b"d", b"b"], [b"b", b""]], object
    ),
    "strength": np.float32([[1, 2], [0.5, 0], [1, 3], [0, 0], [2, 0.5], [1, 0]]),
    "w": np.float32([[1], [2], [0.5], [0], [3], [1]]),
    # Weight for one example only, because SDCA's kernel takes a batch in a random order.
    "only": np.float32([[0], [0], [1.5], [0], [0], [0]]),
    "id": np.array([str(row).encode() for row in range(6)], object),
}
LENGTHS = [3, 1, 2, 3, 2, 1]
STEPS = [[row, step] for row, length in enumerate(LENGTHS) for step in range(length)]
SEQUENCES = {
    "tokens": _random.randint(0, 5, len(STEPS)).astype(np.int64),
    "levels": _random.randn(len(STEPS)).astype(np.float32),
}
LABELS = {
    "binary": np.int64([0, 1, 1, 0, 1, 0]),
    "yes_no": np.array([b"no", b"yes", b"yes", b"no", b"yes", b"no"], object),
    "class": np.int64([[0], [2], [1], [1], [2], [0]]),
    "word": np.array([b"no", b"maybe", b"yes", b"yes", b"maybe", b"no"], object),
    "number": np.float32([0.2, 0.9, 0.4, 0.0, 1.0, 0.6]),
    "large": np.float32([20, 90, 40, 0, 100, 60]),  # Their gradients are clipped.
    "count": np.float32([[0, 3], [1, 2], [5, 0], [2, 2], [0, 1], [4, 1]]),
    "multi_hot": np.int64([[1, 0, 1], [0, 0, 0], [0, 1, 0], [1, 1, 1], [0, 0, 1], [1, 0, 0]]),
    "each_step": _random.randint(0, 3, (6, 3, 1)).astype(np.int64),
}


def labels_of(kind):
    if isinstance(kind, dict):
        return {name: labels_of(one) for name, one in kind.items()}
    if kind == "word_sets":
        places = [[0, 0], [0, 1], [2, 0], [4, 0], [5, 0]]
        return tf.SparseTensor(places, ["no", "maybe", "yes", "maybe", "no"], [6, 2])
    if kind == "sparse_steps":
        return tf.SparseTensor(STEPS, SEQUENCES["tokens"] % 2, [6, 3])
    return None if kind is None else tf.constant(LABELS[kind])


def features():
    dense = {name: tf.constant(value) for name, value in ROWS.items()}
    sparse = {name: tf.SparseTensor(STEPS, value, [6, 3]) for name, value in SEQUENCES.items()}
    return {**dense, **sparse}


def color():
    return fc.categorical_column_with_vocabulary_list("color", ["red", "green", "blue"])


def tags():
    return fc.categorical_column_with_hash_bucket("tags", 5)


def wide():
    ages = fc.bucketized_column(fc.numeric_column("age"), [0.25, 0.6])
    return [fc.numeric_column("x", 2), color(), tags(), ages, fc.crossed_column([ages, color()], 7)]


def weighted():
    return [fc.weighted_categorical_column(tags(), "strength"), fc.indicator_column(color())]


def deep():
    return [fc.numeric_column("x", 2), fc.indicator_column(color()), fc.embedding_column(tags(), 2)]


def shared(share):
    with tf.Graph().as_default():
        return share([tags(), fc.categorical_column_with_hash_bucket("color", 5)], 2)


def sequential():
    tokens = fc.sequence_categorical_column_with_identity("tokens", 5)
    return [fc.embedding_column(tokens, 2), fc.sequence_numeric_column("levels")]


def context():
    return [fc.numeric_column("x", 2)]


def serial(config):
    """Runs ops one by one: the original's k-means reads its counts while it adds to them."""
    session_config = tf.ConfigProto(inter_op_parallelism_threads=-1)
    session_config.graph_options.rewrite_options.disable_meta_optimizer = True
    return config.replace(session_config=session_config)


def absolute_error(labels, logits):
    return tf.abs(labels - logits)


def case(name, originals, labels, build):
    for original in originals.split():
        CASES[f"{original}/{name}"] = (build, labels)


def both(name, labels, build, v1="tf115"):
    """A case for each generation. `build` takes that generation's namespace."""
    case(f"v1_{name}", v1, labels, lambda api, **run: build(api.v1, run))
    case(f"v2_{name}", "tf215", labels, lambda api, **run: build(api.v2, run))


# fmt: off
both("baseline_classifier", "word", lambda e, run: e.BaselineClassifier(
    n_classes=3, label_vocabulary=WORDS, weight_column="w", **run))
both("baseline_regressor", "count", lambda e, run: e.BaselineRegressor(label_dimension=2, **run))
both("linear_classifier", "yes_no", lambda e, run: e.LinearClassifier(
    wide(), label_vocabulary=WORDS[:2], weight_column="w", **run), v1="tf115 tf215")
both("linear_regressor", "count", lambda e, run: e.LinearRegressor(
    weighted(), label_dimension=2, sparse_combiner="sqrtn", optimizer="SGD", **run))
both("linear_named_adam", "class", lambda e, run: e.LinearClassifier(
    wide(), n_classes=3, sparse_combiner="mean", optimizer="Adam", **run))
both("linear_weighted", "binary", lambda e, run: e.LinearClassifier(weighted(), **run))
both("dnn_classifier", "class", lambda e, run: e.DNNClassifier(
    [4, 3], deep(), n_classes=3, batch_norm=True, weight_column=fc.numeric_column(
        "w", normalizer_fn=lambda w: w + 1), **run), v1="tf115 tf215")
both("dnn_regressor", "number", lambda e, run: e.DNNRegressor(
    [3], deep(), activation_fn=tf.tanh, optimizer="RMSProp", **run))
both("dnn_named_ftrl", "binary", lambda e, run: e.DNNClassifier(
    [], deep(), optimizer="Ftrl", **run))
both("combined_classifier", "binary", lambda e, run: e.DNNLinearCombinedClassifier(
    linear_feature_columns=wide(), dnn_feature_columns=deep(), dnn_hidden_units=[4, 3],
    batch_norm=True, **run), v1="tf115 tf215")
both("combined_regressor", "number", lambda e, run: e.DNNLinearCombinedRegressor(
    linear_feature_columns=wide(), dnn_feature_columns=deep(), dnn_hidden_units=[3],
    linear_optimizer="Adagrad", dnn_optimizer="Adam", weight_column="w", **run))
both("combined_same_optimizer", "number", lambda e, run: e.DNNLinearCombinedRegressor(
    linear_feature_columns=wide(), dnn_feature_columns=deep(), dnn_hidden_units=[3],
    linear_optimizer="Adam", dnn_optimizer="Adam", **run))
both("combined_wide_only", "class", lambda e, run: e.DNNLinearCombinedClassifier(
    linear_feature_columns=wide(), n_classes=3, **run))
both("combined_deep_only", "binary", lambda e, run: e.DNNLinearCombinedClassifier(
    dnn_feature_columns=deep(), dnn_hidden_units=[3], **run))
both("sdca_classifier", "binary", lambda e, run: e.LinearClassifier(
    wide(), weight_column="only", optimizer=e.experimental.LinearSDCA("id"), **run))
both("sdca_regressor", "number", lambda e, run: e.LinearRegressor(
    [fc.numeric_column("x", 2), weighted()[0]], weight_column="only",
    optimizer=e.experimental.LinearSDCA(
        "id", num_table_shards=2, symmetric_l1_regularization=0.1, symmetric_l2_regularization=2.0),
    **run))

case("v1_dnn_partitioned", "tf115", "binary", lambda api, **run: api.v1.DNNClassifier(
    [3], deep(), input_layer_partitioner=tf.fixed_size_partitioner(2), loss_reduction=MEAN,
    optimizer=lambda: tf.train.MomentumOptimizer(
        tf.train.exponential_decay(0.1, tf.train.get_global_step(), 2, 0.5), 0.9), **run))
case("v1_linear_partitioned", "tf115", "binary", lambda api, **run: api.v1.LinearClassifier(
    wide(), partitioner=tf.fixed_size_partitioner(2),
    optimizer=tf.train.FtrlOptimizer(0.1, l1_regularization_strength=0.01), **run))
case("v1_combined_partitioned", "tf115", "binary", lambda api, **run:
    api.v1.DNNLinearCombinedClassifier(
        linear_feature_columns=wide(), dnn_feature_columns=deep(), dnn_hidden_units=[3],
        input_layer_partitioner=tf.fixed_size_partitioner(2), **run))
case("v1_shared_embeddings", "tf115", "binary", lambda api, **run:
    api.v1.DNNLinearCombinedClassifier(
        linear_feature_columns=[*shared(fc.shared_embedding_columns), color()],
        dnn_feature_columns=[*shared(fc.shared_embedding_columns), *deep()],
        dnn_hidden_units=[3], **run))
case("v2_shared_embeddings", "tf215", "binary", lambda api, **run: api.v2.DNNClassifier(
    [3], [*shared(tf.compat.v2.feature_column.shared_embeddings), *deep()], **run))
case("v2_dnn_keras_optimizer", "tf215", "binary", lambda api, **run: api.v2.DNNClassifier(
    [3], deep(), activation_fn="elu", loss_reduction="sum",
    optimizer=lambda: api.keras.optimizers.legacy.Adam(
        api.keras.optimizers.schedules.ExponentialDecay(0.1, 2, 0.5), clipnorm=0.1), **run))
case("v2_combined_schedules", "tf215", "binary", lambda api, **run:
    api.v2.DNNLinearCombinedClassifier(
        linear_feature_columns=wide(), dnn_feature_columns=deep(), dnn_hidden_units=[3],
        linear_optimizer=lambda: api.keras.optimizers.legacy.SGD(
            api.keras.optimizers.schedules.ExponentialDecay(0.1, 2, 0.5)),
        dnn_optimizer=lambda: api.keras.optimizers.legacy.SGD(
            api.keras.optimizers.schedules.ExponentialDecay(0.2, 2, 0.5), momentum=0.5), **run))


def heads(title, labels, old, new, **arguments):
    """A case for the older head on DNNEstimator, and one for the newer on LinearEstimator."""
    case(f"v1_{title}", "tf115", labels, lambda api, **run: api.v1.DNNEstimator(
        getattr(api.contrib, old)(**arguments), [3], context(), **run))
    case(f"v2_{title}", "tf215", labels, lambda api, **run: api.v2.LinearEstimator(
        getattr(api.v2, new)(**arguments), context(), **run))


heads("binary_head", "binary", "binary_classification_head", "BinaryClassHead",
      thresholds=[0.3, 0.6], weight_column="w", name="spam")
heads("multi_class_head", "word", "multi_class_head", "MultiClassHead",
      n_classes=3, label_vocabulary=WORDS, name="answer")
heads("multi_label_head", "multi_hot", "multi_label_head", "MultiLabelHead",
      n_classes=3, thresholds=[0.45], classes_for_class_based_metrics=[0, 2], weight_column="w")
heads("multi_label_words", "word_sets", "multi_label_head", "MultiLabelHead",
      n_classes=3, label_vocabulary=WORDS, classes_for_class_based_metrics=["yes"])
heads("regression_head", "count", "regression_head", "RegressionHead", label_dimension=2,
      weight_column="strength", loss_fn=absolute_error, inverse_link_fn=tf.nn.softplus)
heads("logistic_head", "number", "logistic_regression_head", "LogisticRegressionHead")
heads("poisson_head", "count", "poisson_regression_head", "PoissonRegressionHead",
      label_dimension=2, weight_column="w")

TWO = {"kind": "class", "size": "number"}
case("v1_multi_head", "tf115", TWO, lambda api, **run: api.v1.DNNLinearCombinedEstimator(
    api.contrib.multi_head([api.contrib.multi_class_head(3, name="kind"),
                            api.contrib.regression_head("w", name="size")], [1.0, 2.0]),
    linear_feature_columns=wide(), dnn_feature_columns=deep(), dnn_hidden_units=[3], **run))
case("v2_multi_head", "tf215", TWO, lambda api, **run: api.v2.DNNLinearCombinedEstimator(
    api.v2.MultiHead([api.v2.MultiClassHead(3, name="kind"),
                      api.v2.RegressionHead(1, "w", name="size")], [1.0, 2.0]),
    linear_feature_columns=wide(), dnn_feature_columns=deep(), dnn_hidden_units=[3], **run))
case("v1_multi_head_adam", "tf115", TWO, lambda api, **run: api.v1.DNNEstimator(
    api.contrib.multi_head([api.contrib.multi_class_head(3, name="kind"),
                            api.contrib.regression_head(name="size")]),
    [3], context(), optimizer="Adam", **run))
case("v1_named_head_adam", "tf115", "class", lambda api, **run: api.v1.BaselineEstimator(
    api.contrib.multi_class_head(3, name="kind"), optimizer="Adam", **run))
case("v1_baseline_estimator", "tf115", "multi_hot", lambda api, **run: api.v1.BaselineEstimator(
    api.contrib.multi_label_head(3), **run))
case("v2_baseline_estimator", "tf215", "multi_hot", lambda api, **run: api.v2.BaselineEstimator(
    api.v2.MultiLabelHead(3), **run))
case("v1_linear_estimator", "tf115", "count", lambda api, **run: api.v1.LinearEstimator(
    api.contrib.poisson_regression_head(label_dimension=2, compute_full_loss=False), wide(),
    optimizer=api.contrib.clip_gradients_by_norm(tf.train.AdagradOptimizer(0.1), 0.2), **run))
case("v2_dnn_estimator", "tf215", "count", lambda api, **run: api.v2.DNNEstimator(
    api.v2.RegressionHead(2), [3], deep(), **run))

for cell in "simple_rnn", "lstm", "gru":
    case(f"v2_rnn_{cell}", "tf215", "binary", lambda api, cell=cell, **run:
        api.v2.experimental.RNNClassifier(
            sequential(), deep(), units=[3, 2], cell_type=cell, weight_column="w", **run))
for cell in "basic_rnn", "lstm", "gru":
    case(f"v1_rnn_{cell}", "tf115", "binary", lambda api, cell=cell, **run:
        api.contrib.RNNClassifier(
            sequential()[:1], deep(), num_units=[3, 2], cell_type=cell, weight_column="w", **run))
case("v2_rnn_each_step", "tf215", "sparse_steps", lambda api, **run:
    api.v2.experimental.RNNClassifier(sequential(), units=[3], return_sequences=True,
                                      weight_column="levels", optimizer="SGD", **run))
case("v2_rnn_each_step_dense", "tf215", "each_step", lambda api, **run:
    api.v2.experimental.RNNClassifier(sequential(), units=[3], return_sequences=True,
                                      n_classes=3, **run))
case("v2_rnn_estimator", "tf215", "large", lambda api, **run: api.v2.experimental.RNNEstimator(
    api.v2.RegressionHead(), sequential(), rnn_cell_fn=lambda: api.keras.layers.GRUCell(2), **run))
case("v1_rnn_estimator", "tf115", "large", lambda api, **run: api.contrib.RNNEstimator(
    api.contrib.regression_head(), sequential()[:1], num_units=[3], optimizer="Adam", **run))

CENTERS = np.float32([[1, 0], [0, 1], [1, -1]])
for name, arguments in {
    "mini_batch": {},
    "full_batch": {"use_mini_batch": False},
    "cosine": {"distance_metric": "cosine"},
    "cosine_full": {"distance_metric": "cosine", "use_mini_batch": False},
    "delayed": {"mini_batch_steps_per_iteration": 2},
}.items():
    case(f"v1_kmeans_{name}", "tf115", None, lambda api, model_dir, config, arguments=arguments:
        api.v1.experimental.KMeans(
            3, model_dir, CENTERS, config=serial(config), feature_columns=context(), **arguments))
# fmt: on


def own_model(namespace, head, newer, api, run):
    """A model_fn that hands a head its logits and a regularization loss."""

    def model_fn(features, labels, mode):
        kernel = tf.get_variable("kernel", [2, head.logits_dimension], use_resource=True)
        if newer:
            optimizer = api.keras.optimizers.legacy.SGD(0.1)
            optimizer.iterations = tf.train.get_global_step()
            training = {"optimizer": optimizer, "trainable_variables": [kernel]}
        else:
            training = {"optimizer": tf.train.GradientDescentOptimizer(0.1)}
        return head.create_estimator_spec(
            features=features,
            mode=mode,
            logits=tf.matmul(features["x"], kernel),
            labels=labels,
            regularization_losses=[tf.nn.l2_loss(kernel), tf.constant(0.5)],
            **training,
        )

    return namespace.Estimator(model_fn, **run)


def newer_pair(api):
    heads = [api.v2.MultiClassHead(3, name="kind"), api.v2.RegressionHead(name="size")]
    return api.v2.MultiHead(heads)


def own(name, original, labels, head):
    newer = name.startswith("v2")
    case(name, original, labels, lambda api, **run: own_model(api.v2, head(api), newer, api, run))


own("v1_own_model", "tf115", "binary", lambda api: api.contrib.binary_classification_head())
own("v2_own_model", "tf215", "binary", lambda api: api.v2.BinaryClassHead())
own("v2_own_multi_head", "tf215", TWO, newer_pair)


def from_logit_fns(api, **run):
    names = api.v1.experimental

    def model_fn(features, labels, mode, config):
        linear = names.linear_logit_fn_builder(1, wide())
        dnn = names.dnn_logit_fn_builder(1, [3], deep(), tf.nn.relu, None, None, True)
        logits = names.call_logit_fn(linear, features, mode, None, config) + dnn(features, mode)
        with tf.variable_scope("second"):
            logits += dnn(features, mode) + linear(features)
        optimizer = tf.train.GradientDescentOptimizer(0.1)
        head = api.contrib.binary_classification_head()
        return head.create_estimator_spec(features, mode, logits, labels, optimizer)

    return api.v2.Estimator(model_fn, **run)


case("v1_logit_fns", "tf115", "binary", from_logit_fns)


def build(name, api, model_dir):
    """A case's estimator, and its input_fn: one batch, without end."""
    make, labels = CASES[name]
    config = api.v2.RunConfig(tf_random_seed=1)
    estimator = make(api, model_dir=model_dir, config=config)
    return estimator, lambda: (features(), labels_of(labels))


def observe(name, api, model_dir):
    """What the estimator does with the checkpoint in `model_dir`, as one flat dict."""
    estimator, input_fn = build(name, api, model_dir)
    seen = {f"metric {key}": value for key, value in estimator.evaluate(input_fn, 2).items()}
    batch = next(estimator.predict(features, yield_single_examples=False))
    seen.update({f"prediction {key}": value for key, value in batch.items()})
    export = estimator.export_saved_model(os.path.join(model_dir, "export"), _receiver(api))
    seen.update(_served(export))
    estimator.train(input_fn, steps=1)
    for variable in estimator.get_variable_names():
        seen[f"variable {variable}"] = _stored(estimator, variable)
    seen["summaries"] = _summary_tags(model_dir)
    return {key: _plain(value) for key, value in seen.items()}


def _stored(estimator, variable):
    try:
        value = estimator.get_variable_value(variable)
    except (tf.errors.InvalidArgumentError, ValueError):
        return "one part"  # Each part of a partitioned slot can have a name of its own.
    if "HashTable" in variable:  # Most of its rows are empty, and their order is by chance.
        return value.any(axis=1).sum()
    return value


def _receiver(api):
    spec = {name: tf.io.VarLenFeature(tf.as_dtype(v.dtype)) for name, v in SEQUENCES.items()}
    for name, value in ROWS.items():
        dtype = tf.string if value.dtype == object else tf.float32
        spec[name] = tf.io.FixedLenFeature(value.shape[1:], dtype)
    return api.v2.export.build_parsing_serving_input_receiver_fn(spec)


def _request(row):
    example = tf.train.Example()
    stored = example.features.feature
    for name, value in ROWS.items():
        kind = stored[name].bytes_list if value.dtype == object else stored[name].float_list
        kind.value.extend(value[row : row + 1].ravel())
    steps = [index for index, (owner, _) in enumerate(STEPS) if owner == row]
    stored["tokens"].int64_list.value.extend(SEQUENCES["tokens"][steps])
    stored["levels"].float_list.value.extend(SEQUENCES["levels"][steps])
    return example.SerializeToString()


def _served(export):
    answers = {}
    with tf.Session(graph=tf.Graph()) as session:
        graph = tf.saved_model.load(session, [tf.saved_model.SERVING], export.decode())
        for name, signature in graph.signature_def.items():
            ((input_name, examples),) = signature.inputs.items()
            fetches = {key: output.name for key, output in signature.outputs.items()}
            outputs = session.run(fetches, {examples.name: [_request(0), _request(2)]})
            answers[f"signature {name}"] = [signature.method_name, input_name]
            answers.update({f"served {name} {key}": value for key, value in outputs.items()})
    return answers


def _summary_tags(model_dir):
    tags = {
        value.tag
        for path in glob.glob(os.path.join(model_dir, "events.*"))
        for event in tf.train.summary_iterator(path)
        for value in event.summary.value
    }
    return sorted(tag for tag in tags if not tag.endswith("/sec"))


def _plain(value):
    array = np.asarray(value)
    if array.dtype.kind in "OS":
        return np.vectorize(lambda text: text.decode("latin-1"), [object])(array).tolist()
    if array.dtype.kind == "f":
        return np.vectorize(lambda number: float(f"{number:.8g}"), [float])(array).tolist()
    return array.tolist()
