"""`tf.contrib.util`: tensors as values, and the ops of a graph."""

import tensorflow.compat.v1 as tf
from tensorflow.python.framework import meta_graph

from estimator_trainer.legacy.contrib._borrow import borrow

__all__ = borrow(globals(), tf, "constant_value=get_static_value make_ndarray make_tensor_proto")
__all__ += borrow(globals(), meta_graph, "ops_used_by_graph_def stripped_op_list_for_graph")
