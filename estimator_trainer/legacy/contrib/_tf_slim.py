"""tf-slim, patched for current TensorFlow. Import `tf_slim` from here.

tf-slim calls private names of TensorFlow that have moved since its last release. They are put
back at their old addresses, and nothing that exists is replaced.
"""

import importlib
import sys

import tensorflow.compat.v1 as tf
import tf_slim
from tensorflow.python.framework import ops
from tensorflow.python.ops import array_ops, control_flow_ops, variable_scope

__all__ = ["tf_slim"]

_MOVED = {
    ops: {"Tensor": tf.Tensor, "IndexedSlices": tf.IndexedSlices},
    array_ops: {"stack": tf.stack, "unstack": tf.unstack},
    control_flow_ops: {
        "Assert": tf.Assert,
        "case": tf.case,
        "cond": tf.cond,
        "while_loop": tf.while_loop,
    },
    variable_scope: {"variable": tf.Variable},
}

for _module, _names in _MOVED.items():
    for _name, _value in _names.items():
        vars(_module).setdefault(_name, _value)

# tf-slim's GDN names this gradient, and no longer registers it.
tf.RegisterGradient("GDNLowerBound")(tf_slim.GDN._lower_bound_grad)

# TensorFlow looks for batch normalisation at an address that tf-keras has left.
sys.modules.setdefault(
    "tf_keras.legacy_tf_layers.normalization",
    importlib.import_module("tf_keras.src.legacy_tf_layers.normalization"),
)
