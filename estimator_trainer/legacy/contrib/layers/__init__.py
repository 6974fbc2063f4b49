"""`tf.contrib.layers`: tf-slim's layers, with the embeddings and feature columns that it lacks."""

import importlib

from .._borrow import borrow, borrow_all
from .._tf_slim import tf_slim
from . import column_layers, embeddings, feature_column

# `tf_slim.summaries` is another module.
summaries = importlib.import_module("tf_slim.layers.summaries")

__all__ = ["feature_column", "summaries"]
_BORROWED = {
    tf_slim: """GDN OPTIMIZER_CLS_NAMES OPTIMIZER_SUMMARIES RevBlock adaptive_clipping_fn
        apply_regularization avg_pool2d avg_pool3d batch_norm bias_add bucketize conv1d conv2d
        conv2d_in_plane conv2d_transpose conv3d conv3d_transpose convolution convolution1d
        convolution2d convolution2d_in_plane convolution2d_transpose convolution3d
        convolution3d_transpose dense_to_sparse dropout elu flatten fully_connected gdn group_norm
        images_to_sequence instance_norm l1_l2_regularizer l1_regularizer l2_regularizer layer_norm
        legacy_fully_connected legacy_linear legacy_relu linear max_pool2d max_pool3d maxout
        one_hot_encoding optimize_loss pool recompute_grad relu relu6 repeat rev_block
        scale_gradient separable_conv2d separable_convolution2d sequence_to_images softmax
        spatial_softmax stack sum_regularizer summarize_activation summarize_activations
        summarize_biases summarize_collection summarize_tensor summarize_tensors summarize_variables
        summarize_weights unit_norm variance_scaling_initializer xavier_initializer
        xavier_initializer_conv2d initializers normalization optimizers regularizers rev_block_lib
        utils""",
}
__all__ += borrow(globals(), _BORROWED)
__all__ += borrow_all(globals(), column_layers, embeddings, feature_column)
