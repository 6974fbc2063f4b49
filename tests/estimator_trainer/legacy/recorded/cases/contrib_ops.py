"""tf.contrib's image, nn, lookup, data, training, summary and distributions."""

import glob
import os

import numpy as np
import tensorflow as tf
from tensorflow.contrib import data, image, lookup, nn, summary, training
from tensorflow.contrib import distributions as ds
from tensorflow.contrib.framework.python.ops import audio_ops


def case_projective_transforms(given):
    batch = given.floats(2, 3, 4, 1)
    turn = image.angles_to_projective_transforms(0.3, 3.0, 4.0)
    both = image.compose_transforms(turn, image.translations_to_projective_transforms([1, 0.5]))
    return [
        both,
        image.rotate(batch, [0.4, -1.0], "BILINEAR"),
        image.rotate(batch[0], 2.0),
        image.translate(batch[0, :, :, 0], [1, -1]),
        image.transform(batch, both, "BILINEAR", output_shape=[2, 2]),
    ]


def case_dense_warp(given):
    return image.dense_image_warp(given.floats(2, 3, 4, 2), given.floats(2, 3, 4, 2) * 2)


def case_sparse_warp(given):
    given.with_gradients = False
    source = tf.constant([[[1.0, 1.0], [2.0, 2.5]]])
    return image.sparse_image_warp(
        given.floats(1, 4, 5, 1), source, source + 0.4, num_boundary_points=2
    )


def case_splines(given):
    points = [tf.cast(given.floats(1, count, 2), tf.float64) for count in (5, 5, 2)]
    return [image.interpolate_spline(*points, order, 0.1) for order in (1, 2, 3, 4)]


def case_connected_components(given):
    return image.connected_components(given.ints(2, 4, 4, below=3))


def case_nn(given):
    x, labels = given.floats(2, 3), tf.constant([[1], [3]], tf.int64)
    sampled = (tf.constant([0, 1], tf.int64), tf.fill([2, 1], 0.5), tf.fill([2], 0.25))
    return [
        nn.scaled_softplus(x, 0.5, 0.6),
        nn.alpha_dropout(x, 0.6, seed=1),
        nn.nth_element(x, 1),
        nn.sampled_sparse_softmax_loss(
            given.floats(4, 3), given.floats(4), labels, x, 2, 4, sampled
        ),
        nn.deprecated_flipped_sigmoid_cross_entropy_with_logits(x, tf.ones_like(x)),
        nn.deprecated_flipped_softmax_cross_entropy_with_logits(x, tf.ones_like(x) / 3),
        nn.deprecated_flipped_sparse_softmax_cross_entropy_with_logits(x, [0, 2]),
    ]


def case_audio(given):
    wav = audio_ops.decode_wav(audio_ops.encode_wav(given.array(32, 1), 16000))
    return audio_ops.audio_spectrogram(wav.audio, 16, 16), tf.contrib.signal.stft(
        wav.audio[:, 0], 8, 16
    )


def case_model_analysis(given):
    tf.layers.dense(tf.ones([1, 2]), 3)
    analyzer = tf.contrib.tfprof.model_analyzer
    options = dict(analyzer.TRAINABLE_VARS_PARAMS_STAT_OPTIONS, output="none")
    return analyzer.print_model_analysis(
        tf.get_default_graph(), tfprof_options=options
    ).total_parameters


def case_lookup(given):
    words, path = tf.constant(["b", "z"]), os.path.join(given.folder, "words")
    with open(path, "w") as file:
        file.write("a\nb\n")
    table = lookup.HashTable(lookup.KeyValueTensorInitializer(["b"], [4]), -1, "shared")
    return [
        table.lookup(words),
        lookup.index_table_from_tensor(mapping=["a", "b"], num_oov_buckets=3).lookup(words),
        lookup.string_to_index_table_from_file(path, default_value=7).lookup(words),
        lookup.string_to_index(words, ["b"]),
        lookup.index_to_string(tf.constant([0, 5], tf.int64), ["a"]),
    ]


def until_the_end(tensors):
    found = []
    with tf.train.MonitoredSession() as session:
        while not session.should_stop():
            found.append(session.run(tensors))
    return found


def case_data(given):
    numbers = tf.data.Dataset.range(5)
    pairs = numbers.map(lambda n: (n, {"twice": [n, n]}))
    datasets = [
        pairs.apply(data.sliding_window_batch(2, window_shift=2, window_stride=2)),
        pairs.apply(
            data.assert_element_shape((tf.TensorShape([]), {"twice": tf.TensorShape([2])}))
        ),
        numbers.apply(data.batch_and_drop_remainder(2)),
        numbers.map(tf.range).apply(data.padded_batch_and_drop_remainder(2, [None])),
        numbers.apply(data.map_and_batch(tf.square, 3)),
        numbers.apply(data.parallel_interleave(tf.data.Dataset.range, 2)),
        tf.data.Dataset.from_tensors(
            data.reduce_dataset(numbers, data.Reducer(lambda _: np.int64(1), tf.add, tf.square))
        ),
    ]
    iterators = [dataset.make_initializable_iterator() for dataset in datasets]
    for iterator in iterators:
        tf.add_to_collection(tf.GraphKeys.TABLE_INITIALIZERS, iterator.initializer)
    return [until_the_end(element) for element in [iterator.get_next() for iterator in iterators]]


def case_bucket_by_sequence_length(given):
    length = tf.train.input_producer([1, 5, 2, 6, 4], num_epochs=1, shuffle=False).dequeue()
    batch = training.bucket_by_sequence_length(
        length,
        [tf.range(length)],
        2,
        [4],
        dynamic_pad=True,
        allow_smaller_final_batch=True,
        keep_input=length > 1,
    )
    batches = sorted(until_the_end(batch), key=lambda found: found[0].tolist())
    return batches, batch[1][0].shape.as_list()


def case_rejection_sample(given):
    number = tf.train.range_input_producer(6, num_epochs=1, shuffle=False).dequeue()
    return until_the_end(
        training.rejection_sample([number, -number], lambda item: tf.to_float(item[0] % 2), 3)
    )


def case_training_without_an_estimator(given):
    weight, sgd = tf.get_variable("weight", initializer=1.0), tf.train.GradientDescentOptimizer(0.1)
    clip = training.clip_gradient_norms_fn(1.0)
    train_op = training.create_train_op(weight**2, sgd, transform_grads_fn=clip)
    loss = training.train(train_op, given.folder, hooks=[tf.train.StopAtStepHook(2)])
    with tf.Graph().as_default():
        tf.train.create_global_step()
        mean, update = tf.metrics.mean(tf.get_variable("weight", []))
        return loss, training.evaluate_repeatedly(
            given.folder,
            eval_ops=update,
            final_ops=mean,
            hooks=[training.StopAfterNEvalsHook(2)],
            max_number_of_evaluations=1,
        )


def case_placement(given):
    strategy = training.GreedyLoadBalancingStrategy(2, training.byte_size_load_fn)
    with tf.device(tf.train.replica_device_setter(2, ps_strategy=strategy)):
        return [tf.Variable(tf.zeros(size)).device for size in (5, 1, 2, 3, 1)]


def case_hparams(given):
    hparams = training.HParams(rate=0.5, sizes=[1], name="a", unset=None, dtype=tf.float32)
    hparams.parse("rate=1,sizes=[2,3]").set_from_map({"name": "b", "dtype": tf.int32})
    hparams.add_hparam("unset", 3)
    hparams.del_hparam("dtype")
    try:
        hparams.set_hparam("absent", 1)
    except KeyError:
        hparams.name += " refused"
    parsed = training.parse_values("a=1,b[1]=2,c=[1,2],z=3", {"a": int, "b": float, "c": int}, True)
    return str(hparams), repr(hparams), hparams.to_json(sort_keys=True), parsed


def case_summary(given):
    step = tf.train.create_global_step()
    writer = summary.create_file_writer(given.folder)
    with writer.as_default(), summary.record_summaries_every_n_global_steps(2):
        summary.scalar("loss", 0.5)
        summary.histogram("values", [1.0, 2.0], step=step)
        summary.image("image", tf.zeros([1, 2, 2, 1]))
    with tf.Session() as session, writer.as_default():
        session.run(step.initializer)
        summary.initialize(graph=tf.get_default_graph())
        for _ in range(3):
            session.run(summary.all_summary_ops())
            session.run(step.assign_add(1))
        session.run(summary.flush())
    (path,) = glob.glob(os.path.join(given.folder, "events*"))
    events = tf.train.summary_iterator(path)
    return sorted([e.step, v.tag, v.simple_value] for e in events for v in e.summary.value)


def described(distribution, x, statistics=""):
    return [
        distribution.log_prob(x),
        [getattr(distribution, name)() for name in statistics.split()],
        distribution.batch_shape.as_list(),
        distribution.event_shape.as_list(),
        tf.shape(distribution.sample(4)),
    ]


def case_multivariate_normals(given):
    loc, scale, x = given.floats(2, 3), given.floats(2, 3, low=0.5, high=2), given.floats(2, 3)
    factor = tf.matrix_band_part(given.floats(3, 3), -1, 0) + 2 * tf.eye(3)
    kinds = [
        ds.MultivariateNormalDiag(loc, scale),
        ds.MultivariateNormalDiag(x, scale_identity_multiplier=0.5),
        ds.MultivariateNormalTriL(loc, factor),
        ds.MultivariateNormalFullCovariance(x, tf.matmul(factor, factor, transpose_a=True)),
    ]
    divergences = [ds.kl_divergence(kinds[0], other) for other in kinds[1:3]]
    return (
        divergences,
        [described(kind, x / 2, "entropy mean") for kind in kinds],
        kinds[0].stddev(),
    )


def case_scalar_distributions(given):
    loc, x = given.floats(3), given.floats(3, low=0.1, high=0.9)
    return [
        described(ds.Logistic(loc, 2.0), x, "entropy variance"),
        ds.Logistic(loc, 2.0).cdf(x),
        described(ds.Poisson(log_rate=loc), [0.0, 1.0, 4.0], "mean mode"),
        described(ds.RelaxedBernoulli(0.5, loc), x),
        [ds.percentile(given.floats(3, 6), 50, axis, keep_dims=True) for axis in (None, 1)],
    ]


def case_one_hot_distributions(given):
    logits, x = given.floats(2, 3), tf.nn.softmax(given.floats(2, 3))
    exact = ds.OneHotCategorical(logits)
    return [
        described(exact, tf.one_hot([0, 2], 3), "entropy mode"),
        ds.kl_divergence(exact, ds.OneHotCategorical(probs=x)),
        described(ds.RelaxedOneHotCategorical(0.5, logits), x),
        described(ds.ExpRelaxedOneHotCategorical(0.5, logits), tf.log(x)),
    ]


def case_compound_distributions(given):
    chooser, loc = ds.Categorical(given.floats(3, 2)), given.floats(3, 2, 2)
    vectors = [ds.MultivariateNormalDiag(loc[:, part]) for part in (0, 1)]
    family = ds.MixtureSameFamily(chooser, ds.Independent(ds.Normal(loc, 0.5), 1))
    return [
        described(ds.Mixture(chooser, vectors), given.floats(3, 2), "mean"),
        described(family, given.floats(3, 2), "mean variance"),
        described(ds.MixtureSameFamily(chooser, ds.Normal(loc[:, 0], 1.0)), loc[:, 0, 0]),
    ]
