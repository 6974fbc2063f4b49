"""The canned estimators of `tf.estimator`, on feature columns, and their heads.

`v2` has the classes that `estimator_trainer` exports, and `v1` those of `tf.compat.v1.estimator`.
In both, `builder` combines a head, one or two networks, and an optimizer for each network.
"""
