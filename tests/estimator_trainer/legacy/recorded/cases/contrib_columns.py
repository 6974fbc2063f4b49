"""The feature columns of tf.contrib.layers and tf.contrib.feature_column."""

import os

import tensorflow as tf
from tensorflow.contrib import feature_column, layers


def sparse(values):
    return tf.SparseTensor([[0, 0], [0, 1], [1, 0]], values, [3, 2])


def features(given):
    return {
        "x": given.floats(3, 2),
        "age": tf.constant([[1.0], [2.0], [3.0]]),
        "word": sparse(["a", "b", "c"]),
        "tag": sparse(["b", "z", "a"]),
        "id": sparse(tf.constant([1, 7, 2], tf.int64)),
        "weight": sparse([1.0, 2.0, 3.0]),
    }


X = layers.real_valued_column("x", 2, normalizer=lambda x: x * 2)
AGE = layers.bucketized_column(layers.real_valued_column("age"), [1.5, 2.5])
WORD = layers.sparse_column_with_hash_bucket("word", 5, combiner="sqrtn")
TAG = layers.sparse_column_with_keys("tag", ["a", "b"])
ID = layers.sparse_column_with_integerized_feature("id", 4)
WEIGHTED = layers.weighted_sparse_column(WORD, "weight")
CROSS = layers.crossed_column([WORD, AGE], 7)


def case_input_layer(given):
    embeddings = [layers.embedding_column(column, 2) for column in (WORD, ID, CROSS, WEIGHTED, TAG)]
    one_hots = [layers.one_hot_column(column) for column in (TAG, ID, WEIGHTED)]
    return layers.input_from_feature_columns(features(given), [X, *one_hots, AGE, *embeddings])


def case_shared_embeddings(given):
    others = layers.sparse_column_with_hash_bucket("tag", 5, combiner="sqrtn")
    columns = layers.shared_embedding_columns([WORD, others], 2, combiner="sum")
    return layers.input_from_feature_columns(features(given), columns)


def case_linear_model(given):
    path = os.path.join(given.folder, "words")
    with open(path, "w") as file:
        file.write("b\nc\n")
    listed = layers.sparse_column_with_vocabulary_file("tag", path, 1, 2)
    columns = [X, AGE, WORD, listed, ID, WEIGHTED, CROSS]
    return layers.weighted_sum_from_feature_columns(features(given), columns, 2)[0]


def case_no_combiner(given):
    words = layers.sparse_column_with_hash_bucket("word", 5, combiner=None)
    columns = [words, layers.crossed_column([words, TAG], 7, combiner=None)]
    return layers.weighted_sum_from_feature_columns(features(given), columns, 2)[0]


def case_crosses_keep_their_buckets(given):
    key = layers.SPARSE_FEATURE_CROSS_DEFAULT_HASH_KEY
    columns = [
        CROSS,
        layers.crossed_column([AGE, ID], 1000003),
        layers.crossed_column([WORD, TAG], 1000003),
        layers.crossed_column([WORD, ID], 1000003, hash_key=key),
        layers.crossed_column([CROSS, TAG, ID], 1000003),
    ]
    found = layers.transform_features(features(given), columns)
    return {column.name: ids for column, ids in found.items()}


def case_parsing_spec(given):
    spec = layers.create_feature_spec_for_parsing([X, CROSS, WEIGHTED, ID])
    return {key: [type(item).__name__, item.dtype.name] for key, item in spec.items()}


def case_sequence_input_layer(given):
    words = feature_column.sequence_categorical_column_with_hash_bucket("word", 5)
    columns = [
        tf.feature_column.embedding_column(words, 2),
        feature_column.sequence_numeric_column("weight"),
    ]
    return feature_column.sequence_input_layer(features(given), columns)
