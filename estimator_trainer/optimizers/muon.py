"""Muon (K. Jordan et al., 2024): momentum whose singular values are all set to about 1.

Weak directions of a weight matrix then learn as fast as strong ones. On matrices up to a few
hundred wide that costs a few percent of a step.
"""

from __future__ import annotations

from collections.abc import Sequence

import tensorflow.compat.v1 as tf

__all__ = ["Muon"]

_BETA1, _BETA2 = 0.9, 0.98
# The published coefficients of x, x**3 and x**5. Five rounds take 0.002..1 to about 0.7..1.2.
_QUINTIC = (3.4445, -4.775, 2.0315)
_ROUNDS = 5
_ADAM_RMS = 0.2  # The size of Adam's usual update, so that one rate serves both.
_NARROWEST = 8


class Muon(tf.train.Optimizer):
    """Muon with weight decay for matrices, and Adam for narrow ones and for all other shapes."""

    def __init__(self, learning_rate: float | tf.Tensor, weight_decay: float = 0.0) -> None:
        super().__init__(use_locking=False, name="Muon")
        self._rate = learning_rate
        self._weight_decay = weight_decay

    def _create_slots(self, var_list: Sequence[tf.Variable]) -> None:
        for variable in var_list:
            self._zeros_slot(variable, "m", self._name)
            if not _is_matrix(variable):
                self._zeros_slot(variable, "v", self._name)

    def _resource_apply_dense(self, grad: tf.Tensor, handle: tf.Variable) -> tf.Operation:
        mean = self.get_slot(handle, "m")
        if not _is_matrix(handle):
            # With these betas the two bias corrections nearly cancel, so there are none.
            return tf.raw_ops.ResourceApplyAdam(
                var=handle.handle,
                m=mean.handle,
                v=self.get_slot(handle, "v").handle,
                beta1_power=0.0,
                beta2_power=0.0,
                lr=self._rate,
                beta1=_BETA1,
                beta2=_BETA2,
                epsilon=1e-9,
                grad=grad,
            )
        ahead = grad + _BETA1 * mean.assign(grad + _BETA1 * mean)
        update = _orthogonalised(ahead) * (_ADAM_RMS * max(grad.shape) ** 0.5)
        return handle.assign_sub(
            self._rate * (update + self._weight_decay * handle), read_value=False
        )


def _is_matrix(variable: tf.Variable) -> bool:
    return variable.shape.rank == 2 and min(variable.shape) >= _NARROWEST


def _orthogonalised(x: tf.Tensor) -> tf.Tensor:
    if x.shape[0] < x.shape[1]:
        return tf.transpose(_orthogonalised(tf.transpose(x)))
    linear, cubic, quintic = _QUINTIC
    identity = tf.eye(x.shape[1])
    x *= tf.rsqrt(tf.reduce_sum(tf.square(x)) + 1e-24)
    for _ in range(_ROUNDS):
        gram = tf.matmul(x, x, transpose_a=True)
        x = x @ (linear * identity + gram @ (cubic * identity + quintic * gram))
    return x
