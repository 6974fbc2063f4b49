"""Serving signatures, under the names of `tf.estimator.export`."""
