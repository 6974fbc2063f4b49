import numpy as np
import pytest
import tensorflow.compat.v1 as tf

from estimator_trainer import cpu
from estimator_trainer.errors import UserError
from transcription.models.chunks import Chunking, windows
from transcription.models.graph import map_chunks
from transcription.models.runs import resolve_model

BINS = 23
SMALL = f"spec_n_bins={BINS},fc_size=8,dropout_keep_amts=[1,1,1],fc_dropout_keep_amt=1"
PLAIN = f"{SMALL},share_conv_features=true,onset_lstm_units=0,combined_lstm_units=0"


def graph_of(hparams, config="onsets_frames_2018"):
    model = resolve_model(None, config, "precision=float32")
    model.hparams.parse(hparams)
    return model.graph()


def textbook_velocities(spec, hparams, training):
    """The velocity head in stock ops and the paper's order, on the network's own variables."""
    weights = {v.op.name.removeprefix("velocity/"): v for v in tf.global_variables("velocity")}
    x, moments = spec[..., None], []
    for i, pool in enumerate(hparams.pool_sizes):
        x = tf.nn.conv2d(x, weights[f"conv{i}/weights"], 1, "SAME")
        beta, *moving = (
            weights[f"conv{i}/BatchNorm/{name}"]
            for name in ("beta", "moving_mean", "moving_variance")
        )
        x, *batch = tf.nn.fused_batch_norm(
            x, tf.ones_like(beta), beta, *([] if training else moving), is_training=training
        )
        moments += zip(moving, batch, strict=True)
        x = tf.nn.max_pool(tf.nn.relu(x), [1, 1, pool, 1], [1, 1, pool, 1], "VALID")
    x = tf.reshape(x, [*x.shape[:2], -1])
    x = tf.nn.relu(x @ weights["fc_end/weights"] + weights["fc_end/biases"])
    return x @ weights["onset_velocities/weights"] + weights["onset_velocities/biases"], moments


def assert_close(ours, expected, tolerance=2e-4):
    assert np.linalg.norm(ours - expected) <= tolerance * np.linalg.norm(expected)


@pytest.mark.parametrize(
    "shape",
    [
        "num_filters=[32,32,4]",  # Wide enough for Winograd's method.
        "num_filters=[3,4,5],temporal_sizes=[4,2,5],freq_sizes=[2,5,1],pool_sizes=[2,1,3]",
    ],
)
def test_the_rearranged_stack_equals_the_textbook_one(shape):
    graph = graph_of(f"{PLAIN},{shape},batch_norm_decay=0")
    values = np.random.default_rng(0).normal(-40, 15, (2, 263, BINS)).astype(np.float32)
    values[1, 200:] = 0  # Padding, where pooled cells tie.
    with tf.Graph().as_default(), tf.Session() as session:
        tf.set_random_seed(0)
        spec, lengths = tf.placeholder_with_default(values, values.shape), tf.constant([263, 200])
        with tf.variable_scope("", reuse=tf.AUTO_REUSE):
            trained, inferred = (
                graph.network(spec, lengths, training)["velocity_values"]
                for training in (True, False)
            )
        expected, moments = textbook_velocities(spec, graph.hparams, training=True)
        variables = tf.trainable_variables("velocity")
        gradients = [tf.gradients(tf.square(y), variables) for y in (trained, expected)]
        session.run(tf.global_variables_initializer())

        assert_close(*session.run([trained, expected]))
        for pair in zip(*session.run(gradients), strict=True):
            assert_close(*pair, tolerance=5e-3)
        session.run(tf.get_collection(tf.GraphKeys.UPDATE_OPS))
        for pair in session.run(moments):
            assert_close(*pair)
        textbook, _ = textbook_velocities(spec, graph.hparams, training=False)
        assert_close(*session.run([inferred, textbook]))


@pytest.mark.parametrize("frames", [1, 10, 11, 27])
def test_chunks_on_the_host_and_in_the_graph_equal_one_pass(frames):
    def smooth(x):
        return tf.nn.avg_pool1d(x, 5, 1, "SAME")

    values, chunking = np.random.default_rng(0).random((2, frames, 3), np.float32), Chunking(5, 2)
    on_host = [smooth(values[:, read])[:, keep] for read, keep in windows(frames, chunking)]
    in_graph = tf.function(map_chunks, autograph=False)(
        lambda x: {"roll": smooth(x), "line": x[:, :, 0]}, values, chunking
    )
    np.testing.assert_allclose(np.concatenate(on_host, axis=1), smooth(values), rtol=1e-6)
    np.testing.assert_allclose(in_graph["roll"], smooth(values), rtol=1e-6)
    np.testing.assert_array_equal(in_graph["line"], values[:, :, 0])


def run_once(hparams, config="onsets_frames_2018"):
    """The outputs and losses in training, and which stacks the frame loss reaches."""
    graph, rng = graph_of(hparams, config), np.random.default_rng(0)
    with tf.Graph().as_default(), tf.Session() as session:
        spec, lengths = tf.constant(rng.normal(size=(1, 9, BINS)), tf.float32), tf.constant([7])
        names = ("onsets", "offsets", "frames", "velocities", "weights")
        labels = {name: tf.constant(rng.random((1, 9, 88)) < 0.2, tf.float32) for name in names}
        outputs = graph.network(spec, lengths, training=True)
        losses = graph.losses(outputs, labels, lengths)
        tf.train.get_or_create_global_step().load(0, session)
        for variable in tf.trainable_variables():
            is_bias = variable.shape.rank == 1
            session.run(variable.initializer) if is_bias else variable.load(
                rng.normal(0, 0.05, variable.shape), session
            )
        return session.run([outputs, labels, losses])


def test_a_new_model_predicts_about_the_rate_of_the_labels():
    outputs, _, _ = run_once(f"{PLAIN},num_filters=[2]")
    assert 0.003 < outputs["onset_probs"].mean() < 0.02
    assert 0.02 < outputs["frame_probs"].mean() < 0.1


def test_drum_losses_are_tensorflows_and_leave_out_frames_and_offsets():
    outputs, labels, losses = run_once(f"{PLAIN},num_filters=[2],offset_network=false", "drums")
    onsets, velocities = labels["onsets"][:, :7], labels["velocities"][:, :7]
    expected = {
        "onset": tf.losses.sigmoid_cross_entropy(onsets, outputs["onset_logits"][:, :7]),
        "velocity": tf.losses.mean_squared_error(
            velocities, outputs["velocity_values"][:, :7], weights=0.5 * onsets
        ),
    }
    assert losses == pytest.approx({name: float(x) for name, x in expected.items()}, rel=1e-5)


def test_loss_hparams_weigh_the_terms():
    hparams = "num_filters=[2],activation_loss=true,onset_positive_weight=3,velocity_loss_weight=2"
    outputs, labels, losses = run_once(f"{PLAIN},{hparams}")
    outputs, labels = ({k: v[0, :7] for k, v in both.items()} for both in (outputs, labels))

    def log_loss(truth, head, weights):
        probs = outputs[f"{head}_probs"]
        return np.mean(-np.log(np.where(truth, probs, 1 - probs)) * weights)

    errors = labels["onsets"] * (labels["velocities"] - outputs["velocity_values"]) ** 2
    expected = {
        "onset": log_loss(labels["onsets"], "onset", 1 + 2 * labels["onsets"]),
        "frame": log_loss(labels["frames"], "frame", labels["weights"]),
        "activation": log_loss(labels["frames"], "activation", labels["weights"]),
        "velocity": 2 * errors.sum(axis=1).mean(),
    }
    assert losses == pytest.approx(expected, rel=1e-4)


def test_bfloat16_is_close_to_float32():
    exact, rough = (
        run_once(f"{PLAIN},num_filters=[2,3],precision={name}")[0]["velocity_values"]
        for name in ("float32", "bfloat16")
    )
    assert 0 < np.abs(exact - rough).max() < 0.01


@pytest.mark.parametrize(
    "config, hparams, cause",
    [
        ("onsets_frames_2018", "batch_size=0", "batch_size=0 must be at least 1"),
        ("onsets_frames_2018", "learning_rate=-1", "learning_rate=-1.0 must be at least 0"),
        ("onsets_frames_2018", "dropout_keep_amts=[1,0,1]", "above 0"),
        ("onsets_frames_2018", "num_filters=[2,2,2,2]", "temporal_sizes needs 4 items"),
        ("onsets_frames_2018", "num_filters=[]", "an item for each layer"),
        ("onsets_frames_2018", "stop_activation_gradient=true", "activation_loss=true"),
        ("onsets_frames", "precision=bfloat", "Did you mean 'bfloat16'"),
        ("drums", "hop_length=256", "spec_hop_length"),
        ("drums", "drum_prediction_map=9-hit", "8-hit"),
    ],
)
def test_impossible_hparams_are_refused_by_name(config, hparams, cause):
    with pytest.raises(UserError, match=cause):
        graph_of(hparams, config)


def test_auto_precision_is_float32_where_a_cpus_bfloat16_is_the_slower(monkeypatch, tmp_path):
    if cpu.cpu_has_bfloat16() or tf.config.get_visible_devices("GPU"):
        pytest.skip("needs a device on which bfloat16 is emulated, and so many times slower")
    (tmp_path / "cpuinfo").write_text("flags : avx2 avx512_bf16")
    monkeypatch.setattr(cpu, "_CPU_INFO", tmp_path / "cpuinfo")
    graph = graph_of(f"{PLAIN},precision=auto")
    with tf.Graph().as_default() as built:
        graph.network(tf.zeros([1, 8, BINS]), tf.constant([8]), training=True)
    assert not any(x.dtype == tf.bfloat16 for op in built.get_operations() for x in op.outputs)
