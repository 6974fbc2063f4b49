import keras
import numpy as np
import pytest
import tensorflow.compat.v1 as tf

import estimator_trainer as et
from estimator_trainer.recipes.distillation.settings import EFFICIENTNETS, Trunk
from estimator_trainer.recipes.distillation.student import bottleneck, student, trunk_features

PATCHES = np.random.default_rng(0).normal(size=(2, 96, 64)).astype(np.float32)


@pytest.fixture
def build(settings_of, session):
    def make(words, training=False):
        return student({"patches": tf.constant(PATCHES)}, settings_of(words), training)

    return make


@pytest.mark.parametrize(
    ("words", "width"),
    [
        ("--ms=tiny --bd=0 --ap", 512),
        ("--mt=mobilenet_small_1.0_False", 6 * 1024),
        ("--mt=mobilenet_large_0.25_True", 1280),
        ("--mt=efficientnetv2b0", 1280),
        ("--ms=debug --bd=7", 7),
    ],
)
def test_each_family_gives_both_outputs(build, words, width):
    outputs = build(f"--output_dimension=1280 {words}")
    assert (outputs.embedding.shape, outputs.embedding_to_target.shape) == ((2, width), (2, 1280))
    assert (outputs.embedding is outputs.embedding_to_target) == (width == 1280)
    blocks = {v.op.name.split("/")[2] for v in tf.trainable_variables("student/trunk")}
    if "tiny" in words or "small" in words:
        late = {name for name in blocks if name.endswith(("_7_project", "_10_project"))}
        assert len(late) == (0 if "tiny" in words else 2)


def test_every_efficientnet_has_its_architecture():
    assert all(hasattr(keras.applications, name) for name in EFFICIENTNETS.values())


def test_a_trunk_computes_what_keras_does_and_updates_its_batch_norms():
    theirs = keras.applications.MobileNetV3Small(
        (96, 64, 1), include_top=False, weights=None, include_preprocessing=False
    )
    expected = theirs(PATCHES[..., None], training=True).numpy()
    values = {w.path: w.numpy() for layer in theirs.layers for w in layer.weights}
    with tf.Graph().as_default(), tf.Session() as session:
        features = trunk_features(tf.constant(PATCHES), Trunk("small", 1.0, False), True)
        session.run(tf.global_variables_initializer())
        for variable in tf.trainable_variables():
            if (name := variable.op.name.replace("/BatchNorm", "")) in values:
                variable.load(values[name])
        found, kernel = session.run([features, tf.trainable_variables("conv_2/kernel")[0]])
        assert len(tf.get_collection(tf.GraphKeys.UPDATE_OPS)) == len(theirs.non_trainable_weights)
    np.testing.assert_allclose(
        found, keras.activations.hard_swish(expected @ kernel).numpy().reshape(2, -1), atol=2e-3
    )


@pytest.mark.parametrize(("words", "kept"), [("debug_1.0_False", 1), ("tiny_0.25_True", 3)])
def test_truncation_cuts_or_pads_and_needs_no_layer(build, session, words, kept):
    outputs = build(f"--output_dimension=3 --tr --mt=mobilenet_{words}")
    assert outputs.embedding is outputs.embedding_to_target and outputs.embedding.shape == (2, 3)
    assert not tf.trainable_variables("student/target")
    session.run(tf.global_variables_initializer())
    assert np.count_nonzero(session.run(outputs.embedding)[0]) == kept


@pytest.mark.parametrize("training", [False, True])
def test_spec_augment_acts_in_training_only(build, session, training):
    outputs = build("--output_dimension=1 --sa --mt=mobilenet_debug_1.0_False", training)
    session.run(tf.global_variables_initializer())
    assert (
        np.allclose(session.run(outputs.embedding)[:, 0], PATCHES.mean((1, 2)), atol=1e-6)
        != training
    )


def test_a_crop_of_several_patches_is_still_one_row(settings_of, session):
    hp = settings_of("--output_dimension=5 --ms=debug --bd=2")
    outputs = student({"samples": tf.zeros([3, 32000])}, hp, False)
    session.run(tf.global_variables_initializer())
    assert session.run(outputs.embedding_to_target).shape == (3, 5)


@pytest.fixture
def layer(settings_of, session):
    """The bottleneck on an identity matrix, which shows its kernel, in training and inference."""

    def make(words):
        hp, x = settings_of(f"--output_dimension=4 --bd=6 {words}"), tf.eye(12)
        with tf.variable_scope("student", reuse=tf.AUTO_REUSE):
            (training, update), (inference, _) = bottleneck(x, hp, True), bottleneck(x, hp, False)
        loss = tf.reduce_mean(tf.square(training - 1))
        step = et.create_train_op(loss, tf.train.AdamOptimizer(1e-4), after_update=update)
        session.run(tf.global_variables_initializer())
        return (
            training,
            inference,
            step,
            {v.op.name.split("/")[-1]: v for v in tf.global_variables()},
        )

    return make


def test_compression_phases_in_over_a_thousand_steps(layer, session):
    training, inference, step, variables = layer("--cop --comp_rank=2")
    shares = []
    for _ in range(1000):
        session.run(step)
        shares.append(session.run(variables["full_share"]))
    assert shares[8:10] == pytest.approx([1, 0.99]) and shares[998] > shares[999] == 0
    left, sizes, right = np.linalg.svd(session.run(variables["kernel"]))
    best = left[:, :2] * sizes[:2] @ right[:2] + session.run(variables["bias"])
    np.testing.assert_allclose(session.run(inference), best, atol=1e-5)
    np.testing.assert_allclose(*session.run([training, inference]), atol=1e-6)


def test_compression_keeps_to_its_range_of_steps(layer, session):
    *_, step, variables = layer("--cop --comp_freq=2 --comp_begin_step=4 --comp_end_step=8")
    for _ in range(20):
        session.run(step)
    assert session.run(variables["full_share"]) == pytest.approx(0.97)
    assert variables["left"].shape == (12, 6)


def test_quantization_aware_training_gives_evenly_spaced_levels(layer, session):
    _, inference, step, variables = layer("--qat")
    session.run(step)
    levels = session.run(inference) * 255 / np.ptp(session.run(variables["outputs_range"]))
    np.testing.assert_allclose(levels, levels.round(), atol=1e-3)
    assert len(np.unique(levels.round())) > 30
