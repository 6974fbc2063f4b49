import pytest
import tensorflow.compat.v1 as tf

import estimator_trainer as et

pytestmark = pytest.mark.usefixtures("session")


@pytest.mark.parametrize(
    ("mode", "fields", "error", "message"),
    [
        ("train", lambda x: {"loss": x}, ValueError, "needs train_op"),
        ("train", lambda x: {"train_op": x}, ValueError, "needs loss"),
        ("infer", lambda x: {}, ValueError, "needs predictions"),
        ("eval", lambda x: {"loss": 1.0}, TypeError, "loss takes a Tensor"),
        ("eval", lambda x: {"loss": tf.stack([x, x])}, ValueError, "Reduce it to a scalar"),
        ("eval", lambda x: {"loss": x, "eval_metric_ops": {"a": x}}, TypeError, "update_op"),
        ("eval", lambda x: {"loss": x, "evaluation_hooks": [1]}, TypeError, "SessionRunHook"),
        ("eval", lambda x: {"loss": x, "scaffold": 1}, TypeError, "scaffold"),
        ("infer", lambda x: {"predictions": x, "export_outputs": {"a": x}}, TypeError, "Export"),
    ],
)
def test_each_mode_checks_its_fields(mode, fields, error, message):
    with pytest.raises(error, match=message):
        et.EstimatorSpec(mode, **fields(tf.constant(1.0)))


def test_a_tensor_from_another_graph_is_refused():
    with tf.Graph().as_default():
        stranger = tf.constant(1.0)
    with pytest.raises(ValueError, match="another graph"):
        et.EstimatorSpec("eval", loss=stranger)


def test_predictions_become_the_default_export_and_the_mode_is_fixed():
    spec = et.EstimatorSpec(et.ModeKeys.PREDICT, {"y": tf.constant(1.0)})
    assert list(spec.export_outputs["serving_default"].outputs) == ["y"]
    with pytest.raises(ValueError, match="Build another for 'eval'"):
        spec._replace(mode="eval")
