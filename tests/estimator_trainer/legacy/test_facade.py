"""Each statement runs in one old program, which reports how it ended."""

import json
import subprocess
import sys

import pytest

RUNNER = """
import json, sys
{start}
import tensorflow as tf
endings = {{}}
for statement in json.load(sys.stdin):
    try:
        exec(statement, {{"tf": tf, "sys": sys, "__name__": "__main__"}})
        endings[statement] = None
    except Exception as error:
        endings[statement] = f"{{type(error).__name__}}: {{error}}"
print(json.dumps(endings))
"""

WORK_IN_1 = [
    "assert tf.__version__ == tf.VERSION == '1.15.5' and not tf.executing_eagerly()",
    "assert tf.placeholder(tf.float32, [2]).shape[0].value == 2",
    "assert tf.get_variable('halved', [4 / 2, 3]).shape == tf.zeros([2.0, 3]).shape == (2, 3)",
    "assert tf.Variable(0, False, ['own']) in tf.get_collection('own')",
    "import tensorflow.compat.v1 as v1; assert v1 is tf; v1.disable_v2_behavior()",
    "import tensorflow.compat.v2 as v2; v2.estimator.Estimator, v2.optimizers.Adam",
    "from tensorflow.compat.v1.io import gfile; gfile.glob",
    "from tensorflow import *; placeholder",
    "assert __import__('tensorflow') is tf",
    "import importlib; assert importlib.import_module('tensorflow.contrib.rnn') is tf.contrib.rnn",
    "assert sys.modules['tensorflow'].__version__.startswith('2.')",
    "from estimator_trainer.core import training; assert training.tf is not tf",
    "import tensorflow.contrib.slim as slim; slim.batch_norm(tf.zeros([2, 3]))",
    "import tf_slim; from tf_slim.ops import arg_scope; tf_slim.conv2d",
    "from tensorflow.contrib.slim.python.slim.nets.resnet_v2 import resnet_v2_152",
    "from tensorflow.contrib.layers.python.layers import utils; utils.smart_cond",
    "from tensorflow.contrib.framework.python.ops.arg_scope import add_arg_scope",
    "from tensorflow.contrib.tpu.python.tpu import tpu_config; tpu_config.RunConfig()",
    "from tensorflow.contrib.tensorboard.plugins import projector; projector.ProjectorConfig()",
    "from tensorflow.examples.tutorials.mnist import input_data; input_data.read_data_sets",
    "from tensorflow.python.layers.core import Dense; assert Dense is tf.layers.Dense",
    "from tensorflow.python.ops.rnn_cell_impl import RNNCell as A, _concat\n"
    "assert A is tf.nn.rnn_cell.RNNCell",
    "from tensorflow.python.ops import control_flow_ops as ops; assert ops.cond is tf.cond",
    "from tensorflow.python.util import nest; assert nest.is_sequence([])",
    "from tensorflow.python.framework.graph_util import convert_variables_to_constants",
    "from tensorflow.python.training import training_ops; training_ops.apply_adam",
    "from tensorflow.python.training.tracking import base; base.Trackable",
    "from tensorflow.python.util import deprecation as old; old._PRINT_DEPRECATION_WARNINGS = 0\n"
    "assert sys.modules['tensorflow.python.util.deprecation']._PRINT_DEPRECATION_WARNINGS == 0",
    "from tensorflow.python.estimator.util import fn_args; assert fn_args(lambda a: 0) == ('a',)",
    "from tensorflow.python.estimator import model_fn\n"
    "assert model_fn.ModeKeys is tf.estimator.ModeKeys",
    "from tensorflow.python.estimator.canned import head, optimizers\n"
    "head._regression_head, optimizers.get_optimizer_instance",
    "from tensorflow.python.estimator.export.export import ServingInputReceiver",
    "from tensorflow_estimator import estimator; assert estimator is tf.estimator",
    "from tensorflow_estimator.python.estimator.tpu.tpu_estimator import TPUEstimator",
    "from tensorflow.python.tpu import tpu_config, tpu_estimator\n"
    "assert tpu_config.TPUConfig is tf.estimator.tpu.TPUConfig and tpu_estimator.TPUEstimator",
    "from tensorflow.python.framework.type_spec import _NAME_TO_TYPE_SPEC as specs, register\n"
    "assert specs['tf.TensorSpec'] is tf.TensorSpec",
    "import gast; from tensorflow.python.autograph.pyct import gast_util\n"
    "assert isinstance(gast.parse('1').body[0].value, gast.Num) and not gast_util.GAST2",
    "from tensorflow.python.saved_model.nested_structure_coder import _TypeSpecCodec as codec\n"
    "codec.TYPE_SPEC_CLASS_FROM_PROTO[7] = codec.TYPE_SPEC_CLASS_TO_PROTO[int] = 7",
    "from tensorflow.python.autograph.core import naming; naming.Namer",
    "first = tf.Variable(2.0, use_resource=True)\n"
    "second = tf.Variable(first.initialized_value() * 3)\n"
    "with tf.Session() as s: s.run(second.initializer); assert s.run(second) == 6",
    "assert tf.compat.v2.enable_v2_behavior is tf.enable_v2_behavior",
    "from tensorflow.python import pywrap_tensorflow as c_api; x = tf.constant(2) + 1\n"
    "assert c_api.TF_TryEvaluateConstant_wrapper(x.graph._c_graph, x._as_tf_output()) == 3",
    "from tensorflow.core.framework import summary_pb2; assert summary_pb2.Summary is tf.Summary",
    "from tensorflow.keras.layers import *; Dense(2).apply(tf.zeros([1, 2]))",
    "from tensorflow.python.keras.layers import Dense; assert Dense is tf.keras.layers.Dense",
    "from tensorflow.python.keras.estimator import model_to_estimator as convert\n"
    "from tensorflow.python.estimator.keras import model_to_estimator as oldest\n"
    "from estimator_trainer.keras_models import model_to_estimator_v1\n"
    "assert tf.keras.estimator.model_to_estimator is convert is oldest is model_to_estimator_v1",
    "from estimator_trainer.canned import v1, v2\n"
    "from tensorflow.python.estimator.canned.dnn import DNNClassifier\n"
    "assert tf.estimator.DNNClassifier is DNNClassifier is v1.DNNClassifier\n"
    "assert tf.compat.v2.estimator.DNNClassifier is v2.DNNClassifier",
    "assert tf.contrib.distribute.MirroredStrategy(num_gpus=0).num_replicas_in_sync == 1",
    "assert not hasattr(tf.contrib, 'nothing') and not hasattr(tf.estimator, 'nothing')",
    "import tempfile; path = tempfile.mkdtemp() + '/model'\n"
    "with tf.Graph().as_default(), tf.Session() as session:\n"
    "    layer = tf.keras.layers.GRU(1); layer(tf.zeros([1, 1, 1]))\n"
    "    assert layer.weights[0].name == 'gru/kernel:0'\n"
    "    names = {w.op.name.replace('/', '/gru_cell/'): w for w in layer.weights}\n"
    "    session.run(tf.global_variables_initializer()); kernel = layer.weights[0].eval()\n"
    "    tf.train.Saver(names).save(session, path); layer.weights[0].load(kernel + 1)\n"
    "    tf.train.Saver().restore(session, path)\n"
    "    assert (layer.weights[0].eval() == kernel).all()",
    "from tensorflow.python import ops, math_ops, state_ops, control_flow_ops\n"
    "ops.convert_to_tensor, math_ops.cast, state_ops.assign, control_flow_ops.group",
    "import keras, numpy as np; from keras.engine.saving import preprocess_weights_for_loading\n"
    "for kind, options in ('LSTM', {}), ('GRU', {'reset_after': True}):\n"
    "    keras.backend.clear_session(); x = keras.Input([4, 3])\n"
    "    fused = getattr(keras.layers, f'CuDNN{kind}')(2, bias_initializer='normal')\n"
    "    plain = getattr(keras.layers, kind)(2, recurrent_activation='sigmoid', **options)\n"
    "    model = keras.Model(x, [fused(x), plain(x)])\n"
    "    plain.set_weights(preprocess_weights_for_loading(plain, fused.get_weights()))\n"
    "    found = model.predict(np.cos(np.arange(24)).reshape(2, 4, 3))\n"
    "    np.testing.assert_allclose(*found, atol=1e-5)\n"
    "keras.backend.clear_session()",
    "from unittest import mock; from tensorflow.python.ops import math_ops\n"
    "for name in 'contrib.rnn.GRUCell', 'placeholder', 'python.ops.math_ops.add_n':\n"
    "    with mock.patch(f'tensorflow.{name}') as fake: assert eval(f'tf.{name}') is fake\n"
    "    assert not isinstance(eval(f'tf.{name}'), mock.Mock)\n"
    "assert not isinstance(math_ops.add_n, mock.Mock)",
    "import pickle\n"
    "old = (b'ccopy_reg\\n_reconstructor\\n(ctensorflow.contrib.training.python.'\n"
    "    b'training.hparam\\n'\n"
    "    b'HParams\\nc__builtin__\\nobject\\nNtR'\n"
    "    b'(dV_hparam_types\\n(dVa\\n(c__builtin__\\nlong\\n'\n"
    "    b'I00\\ntssVa\\nI1\\nsb.')\n"
    "assert pickle.loads(old).parse('a=2').values() == {'a': 2}\n"
    "state = pickle._loads(b'ctensorflow.python.ops.rnn_cell_impl\\nLSTMStateTuple\\n.')\n"
    "assert state is tf.nn.rnn_cell.LSTMStateTuple",
    "import unittest\n"
    "with unittest.TestCase().assertLogs('tensorflow') as logs, tf.Graph().as_default():\n"
    "    tf.image.non_max_suppression_with_scores([[0., 0, 1, 1]], [1.], 1, soft_nms_sigma=.5)\n"
    "assert any('Unlike TensorFlow 1.15: With soft_nms' in line for line in logs.output)",
    "for kind in 'CollectiveAllReduceStrategy', 'ParameterServerStrategy':\n"
    "    strategy = getattr(tf.contrib.distribute, kind)(num_gpus_per_worker=0)\n"
    "    assert 'CPU' in strategy.extended.worker_devices[0]\n"
    "assert tf.contrib.distribute.ParameterServerStrategy(2).num_replicas_in_sync == 2",
    "model = tf.keras.Sequential([tf.keras.layers.Dense(3, input_shape=[1], use_bias=False)])\n"
    "import numpy as np; model.set_weights([np.array([[0., 2, -1]])])\n"
    "assert model.predict_classes(np.array([[1.], [-1]])).tolist() == [1, 2]",
]
FAIL_IN_1 = {
    "from tensorflow.contrib.layers import fully_conected": "Did you mean 'fully_connected'?",
    "import tensorflow.contrib.nothing": "ModuleNotFoundError: tensorflow.contrib.nothing is not",
    "from tensorflow.contrib.rnn.python.ops.rnn_cell import Nothing": "ImportError",
    "tf.contrib.tpu.InfeedQueue": "use_tpu=False",
    "tf.contrib.cudnn_rnn.CudnnParamsFormatConverterLSTM(1, 2, 3, num_proj=1)": "num_proj",
    "tf.estimator.BoostedTreesClassifier": "no longer has its kernels",
    "tf.contrib.estimator.boosted_trees_classifier_train_in_memory": "no longer has its kernels",
    "tf.optimizers": "--tensorflow=2",
}
WORK_IN_2 = [
    "assert tf.__version__ == '2.15.1' and tf.executing_eagerly() and not hasattr(tf, 'contrib')",
    "import estimator_trainer as et; assert tf.estimator.DNNClassifier is et.DNNClassifier",
    "assert tf.compat.v1.estimator.DNNClassifier is not tf.estimator.DNNClassifier",
    "from estimator_trainer import keras_models as ours\n"
    "assert tf.keras.estimator.model_to_estimator is ours.model_to_estimator\n"
    "assert tf.compat.v1.keras.estimator.model_to_estimator is ours.model_to_estimator_v1",
    "assert tf.keras.layers.Dense.__module__.startswith('tf_keras')",
    "tf.keras.layers.DenseFeatures, tf.keras.optimizers.legacy.Adam(), tf.compat.v1.layers.dense",
    "from tensorflow.compat.v1.estimator.tpu import TPUEstimator",
    "head = tf.estimator.RegressionHead(weight_column='w'); metrics = head.metrics([.5])\n"
    "import numpy as np; assert metrics['label/mean'].name == 'label/mean'\n"
    "batch = {'w': np.array([1, 3])}, np.float32([[1], [2]]), np.array([0, 0])\n"
    "head.update_metrics(metrics, *batch, regularization_losses=[.5])\n"
    "assert metrics['average_loss'].result() == 13 / 4\n"
    "spec = head.create_estimator_spec(batch[0], 'train', *batch[1:], train_op_fn=lambda x: -x)\n"
    "assert spec.train_op == -6.5",
    "import subprocess\n"
    "child = 'python -c \"import tensorflow as tf; print(tf.__version__)\"'\n"
    "assert subprocess.check_output(child, shell=True) == b'2.15.1\\n'",
]


@pytest.fixture(scope="module")
def endings_in_1(launch):
    statements = json.dumps([*WORK_IN_1, *FAIL_IN_1])
    result = launch("-c", RUNNER.format(start=""), input=statements)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout.splitlines()[-1])


@pytest.fixture(scope="module")
def endings_in_2():
    """As in a notebook: no launcher, but a call."""
    start = "import estimator_trainer.legacy; estimator_trainer.legacy.install(tensorflow=2)"
    command = [sys.executable, "-c", RUNNER.format(start=start)]
    result = subprocess.run(command, input=json.dumps(WORK_IN_2), capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout.splitlines()[-1])


@pytest.mark.parametrize("statement", WORK_IN_1)
def test_a_program_gets_tensorflow_1_15(endings_in_1, statement):
    assert endings_in_1[statement] is None


@pytest.mark.parametrize("statement", FAIL_IN_1)
def test_a_missing_name_says_what_to_use(endings_in_1, statement):
    assert FAIL_IN_1[statement] in endings_in_1[statement]


@pytest.mark.parametrize("statement", WORK_IN_2)
def test_install_gives_tensorflow_2_15(endings_in_2, statement):
    assert endings_in_2[statement] is None
