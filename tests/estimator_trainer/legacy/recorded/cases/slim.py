"""tf-slim's layers, losses, metrics and readers really run, and ours beside them."""

import os

import numpy as np
import tensorflow as tf
from tensorflow.contrib import framework, layers, losses, metrics, slim
from tensorflow.contrib.layers.python.layers import utils
from tensorflow.contrib.slim.nets import alexnet, vgg
from tensorflow.contrib.slim.python.slim.nets import resnet_utils, resnet_v2


def on_images(layer, *args, **kwargs):
    return lambda given: layer(given.floats(2, 4, 4, 2), *args, **kwargs)


def on_rows(layer, *args, **kwargs):
    return lambda given: layer(given.floats(3, 4), *args, **kwargs)


CASES = {
    "avg_pool2d": on_images(layers.avg_pool2d, 2),
    "bias_add": on_rows(layers.bias_add),
    "conv1d": lambda given: layers.conv1d(given.floats(1, 5, 2), 2, 3, stride=2),
    "conv2d": on_images(slim.conv2d, 2, 3, 2, normalizer_fn=slim.batch_norm),
    "conv2d_in_plane": on_images(layers.conv2d_in_plane, 2),
    "conv2d_transpose": on_images(slim.conv2d_transpose, 1, 2, 2),
    "conv3d": lambda given: layers.conv3d(given.floats(1, 2, 2, 2, 1), 2, 2),
    "dense_to_sparse": lambda given: layers.dense_to_sparse(given.ints(2, 4, below=3)),
    "dropout_off": on_rows(slim.dropout, is_training=False),
    "flatten": on_images(layers.flatten),
    "fully_connected": on_images(layers.fully_connected, 2, tf.tanh),
    "gdn": on_images(layers.gdn),
    "group_norm": on_images(layers.group_norm, 2),
    "images_to_sequence": on_images(layers.images_to_sequence),
    "instance_norm": on_images(layers.instance_norm),
    "layer_norm": on_images(layers.layer_norm, begin_norm_axis=2),
    "legacy_linear": on_rows(layers.legacy_linear, 2),
    "max_pool2d": on_images(slim.max_pool2d, 3, padding="SAME"),
    "maxout": on_rows(layers.maxout, 2),
    "one_hot_encoding": lambda given: layers.one_hot_encoding(given.ints(3, below=3), 3),
    "repeat": on_rows(slim.repeat, 2, slim.fully_connected, 2, scope="fc"),
    "scale_gradient": on_rows(layers.scale_gradient, 0.5),
    "separable_conv2d": on_images(layers.separable_conv2d, 2, 2, 2),
    "softmax": on_images(slim.softmax),
    "spatial_softmax": on_images(layers.spatial_softmax),
    "stack": on_rows(slim.stack, slim.linear, [2, 3]),
    "unit_norm": on_rows(layers.unit_norm, 1),
    "bow_encoder": lambda given: layers.bow_encoder(tf.constant([[1, 2, 0], [0, 0, 0]]), 3, 2),
    "bow_encoder_dense": lambda given: layers.bow_encoder(given.ints(2, 3, below=3), 3, 2, False),
}


def case_embed_sequence(given):
    ids = given.ints(2, 3, below=4)
    return [
        layers.embed_sequence(ids, 4, 2, scope="words"),
        layers.embed_sequence(ids, 4, 2, unique=True),
        layers.embed_sequence(ids, scope="words", reuse=True),
    ]


def case_batch_norm_moves_its_statistics(given):
    images, outputs = given.floats(2, 2, 2, 2), []
    is_training = tf.placeholder_with_default(True, [])
    for options in (
        {},
        {"fused": False, "scale": True},
        {"is_training": is_training},
        {"updates_collections": None, "is_training": is_training},
        {"zero_debias_moving_mean": True},
    ):
        outputs.append(slim.batch_norm(images, decay=0.5, **options))
    with tf.control_dependencies(outputs + tf.get_collection(tf.GraphKeys.UPDATE_OPS)):
        return outputs, [v.read_value() + 0 for v in slim.get_model_variables()]


def case_resnet(given):
    given.with_gradients = False
    blocks = [resnet_v2.resnet_v2_block("block1", base_depth=1, num_units=2, stride=2)]
    with slim.arg_scope(resnet_utils.resnet_arg_scope()):
        logits, ends = resnet_v2.resnet_v2(
            given.floats(2, 4, 4, 1), blocks, 3, False, include_root_block=False
        )
    return logits, sorted(ends), tf.losses.get_regularization_loss()


def case_published_networks_have_their_variables(given):
    found = {}
    for name, build, size in (
        ("alexnet", alexnet.alexnet_v2, 224),
        ("vgg", vgg.vgg_a, 224),
    ):
        logits, _ = build(tf.zeros([1, size, size, 3]), 2)
        found[name] = logits.shape.as_list()
    return found, [f"{v.op.name} {v.shape.as_list()}" for v in slim.get_model_variables()]


def case_reversible_block_and_recomputed_gradient(given):
    def half(x):
        return tf.layers.dense(x, 2)

    with tf.variable_scope("net", use_resource=True):
        first, second = layers.rev_block(given.floats(1, 2), given.floats(1, 2), half, half)
        return layers.recompute_grad(half)(first), second


def case_regularizers(given):
    weights = [given.floats(2, 2)]
    both = layers.sum_regularizer([layers.l1_regularizer(0.1), layers.l1_l2_regularizer(0.2, 0.3)])
    return layers.apply_regularization(both, weights), slim.l2_regularizer(0.5)(weights[0])


def case_optimize_loss(given):
    given.with_gradients = False
    table = tf.get_variable("table", [3, 2])
    loss = tf.reduce_sum(slim.linear(tf.gather(table, [0, 2]), 1) ** 2)
    step = tf.train.get_or_create_global_step()
    train = layers.optimize_loss(
        loss, step, 0.1, "Adam", gradient_multipliers={table: 2.0}, clip_gradients=0.5
    )
    with tf.control_dependencies([train]):
        return [variable.read_value() + 0 for variable in tf.global_variables()]


def case_losses(given):
    logits, labels = given.floats(4, 3), tf.one_hot([0, 2, 1, 0], 3)
    weights = tf.constant([1.0, 0.0, 2.0, 1.0])
    kinds = """absolute_difference hinge_loss mean_pairwise_squared_error mean_squared_error
        sigmoid_cross_entropy"""
    return {
        **{kind: getattr(losses, kind)(logits, labels) for kind in kinds.split()},
        "cosine": losses.cosine_distance(logits, labels, 1),
        "log": losses.log_loss(tf.sigmoid(logits), labels),
        "softmax": losses.softmax_cross_entropy(logits, labels, weights, label_smoothing=0.1),
        "sparse": losses.sparse_softmax_cross_entropy(logits, tf.argmax(labels, 1)),
        "total": losses.get_total_loss(),
        "triplet": losses.metric_learning.triplet_semihard_loss(tf.constant([0, 1, 0, 1]), logits),
        "npairs": losses.metric_learning.npairs_loss(tf.constant([0, 1, 0, 1]), logits, -logits),
    }


def case_streaming_metrics(given):
    scores, others = (tf.constant(given.array(8, low=0)) for _ in range(2))
    truth, classes = others > 0.5, tf.constant(given.array(8, 3))
    ids = tf.cast(given.ints(8, below=3), tf.int64)
    of_scores = """streaming_covariance streaming_mean_absolute_error streaming_pearson_correlation
        streaming_root_mean_squared_error"""
    of_answers = """streaming_accuracy streaming_precision streaming_recall
        streaming_false_negative_rate streaming_true_positives"""
    pairs = {
        **{name: getattr(metrics, name)(scores, others) for name in of_scores.split()},
        **{name: getattr(metrics, name)(scores > 0.5, truth) for name in of_answers.split()},
        "auc": metrics.streaming_auc(scores, truth, num_thresholds=9),
        "concat": metrics.streaming_concat(scores),
        "count": metrics.count(scores),
        "dynamic_auc": metrics.streaming_dynamic_auc(tf.cast(truth, tf.int32), scores),
        "f1": metrics.f1_score(truth, scores, num_thresholds=9),
        "histogram_auc": metrics.auc_using_histogram(truth, scores, [0.0, 1.0], nbins=5),
        "iou": metrics.streaming_mean_iou(tf.argmax(classes, 1), ids, 3),
        "kappa": metrics.cohen_kappa(ids, tf.argmax(classes, 1), 3),
        "recall_at_k": metrics.streaming_sparse_recall_at_k(classes, ids, 2),
    }
    values, updates = metrics.aggregate_metric_map(pairs)
    with tf.Session() as session:
        session.run(tf.local_variables_initializer())
        session.run(updates)
        return session.run([values, metrics.confusion_matrix(ids, ids)])


def case_data_provider(given):
    decoders, path = slim.tfexample_decoder, os.path.join(given.folder, "data.tfrecord")
    with tf.Session() as session:
        png = session.run(tf.image.encode_png(np.arange(4, dtype=np.uint8).reshape(2, 2, 1)))
    example = tf.train.Example()
    example.features.feature["image/encoded"].bytes_list.value.append(png)
    example.features.feature["label"].int64_list.value.extend([3, 4])
    with tf.io.TFRecordWriter(path) as writer:
        writer.write(example.SerializeToString())
    decoder = decoders.TFExampleDecoder(
        {
            "image/encoded": tf.FixedLenFeature([], tf.string),
            "image/format": tf.FixedLenFeature([], tf.string, "png"),
            "label": tf.FixedLenFeature([2], tf.int64),
        },
        {"image": decoders.Image(shape=[2, 2, 1], channels=1), "label": decoders.Tensor("label")},
    )
    dataset = slim.dataset.Dataset(path, tf.TFRecordReader, decoder, 1, {})
    provider = slim.dataset_data_provider.DatasetDataProvider(
        dataset, common_queue_capacity=4, common_queue_min=1
    )
    queue = slim.prefetch_queue.prefetch_queue(tf.train.batch(provider.get(["image", "label"]), 2))
    batch = queue.dequeue()
    with tf.Session() as session, slim.queues.QueueRunners(session):
        return session.run(batch)


def case_variables_and_checkpoints(given):
    with tf.variable_scope("a"):
        first = slim.model_variable("w", [2], initializer=tf.constant_initializer(3))
        scope = framework.get_name_scope()
    framework.local_variable(1, name="local")
    framework.global_variable(2.0, name="global")
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        path = tf.train.Saver().save(session, os.path.join(given.folder, "model"))
        slim.assign_from_values_fn({"a/w": np.arange(2)})(session)
        changed = session.run(first)
        slim.assign_from_checkpoint_fn(path, slim.get_variables_to_restore(["a"]))(session)
        return [
            scope,
            changed,
            session.run(first),
            framework.list_variables(given.folder),
            framework.load_variable(path, "global"),
            slim.model_analyzer.analyze_vars(tf.global_variables()),
        ]


def case_framework(given):
    x, free = given.floats(2, 1), tf.placeholder_with_default([2, 1], None)
    doubled = framework.py_func(
        lambda a, b: {"sum": a + b}, [x], {"b": x}, {"sum": tf.float32}, {"sum": [2, 1]}
    )
    return [
        tf.stop_gradient(doubled["sum"]),
        doubled["sum"].shape.as_list(),
        framework.reduce_sum_n([x, x]),
        framework.remove_squeezable_dimensions(x, given.floats(2)),
        framework.with_shape(free, x),
        framework.with_same_shape(x, x),
        framework.argsort(x, 0),
        [framework.nest.is_sequence(item) for item in ([1], {"a": 1}, "text", x)],
        utils.smart_cond(free[0] > 1, lambda: x, lambda: -x),
    ]
