"""Update rules that `tf.compat.v1.train` lacks: Adamax, Muon, LARC and an optimizer per scope."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import tensorflow.compat.v1 as tf

from estimator_trainer import summaries
from estimator_trainer.distributed.towers import Gradients

_BETA1, _BETA2 = 0.9, 0.98
# The published coefficients of x, x**3 and x**5. Five rounds take 0.002..1 to about 0.7..1.2.
_QUINTIC = (3.4445, -4.775, 2.0315)
_ROUNDS = 5
_ADAM_RMS = 0.2  # The size of Adam's usual update, so that one rate serves both.
_NARROWEST = 8
_TINY = 1e-7


class Adamax(tf.train.Optimizer):
    """Adam with a running maximum for its second moment (Kingma and Ba, 2015).

    Its state is the slots `m` and `v`, and `beta1_power`, as tf.contrib's was.
    """

    def __init__(
        self,
        learning_rate: float | tf.Tensor = 0.001,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        name: str = "AdaMax",
    ) -> None:
        super().__init__(use_locking=False, name=name)
        self._settings = {"lr": learning_rate, "beta1": beta1, "beta2": beta2, "epsilon": epsilon}

    def _create_slots(self, var_list: Sequence[tf.Variable]) -> None:
        first = min(var_list, key=lambda variable: variable.name)
        self._power = self._create_non_slot_variable(self._settings["beta1"], "beta1_power", first)
        for variable in var_list:
            for slot in "m", "v":
                self._zeros_slot(variable, slot, self._name)

    def _apply_dense(self, grad: tf.Tensor, var: tf.Variable) -> tf.Operation:
        state = {"var": var, "m": self.get_slot(var, "m"), "v": self.get_slot(var, "v")}
        settings = self._settings | {"beta1_power": self._power}
        inputs = {name: tf.cast(value, grad.dtype) for name, value in settings.items()}
        if not hasattr(var, "handle"):
            return tf.raw_ops.ApplyAdaMax(grad=grad, **state, **inputs).op
        handles = {name: variable.handle for name, variable in state.items()}
        return tf.raw_ops.ResourceApplyAdaMax(grad=grad, **handles, **inputs)

    def _apply_sparse(self, grad: tf.IndexedSlices, var: tf.Variable) -> tf.Operation:
        return self._resource_apply_sparse(grad.values, var, grad.indices)

    _resource_apply_dense = _apply_dense

    def _resource_apply_sparse(
        self, grad: tf.Tensor, handle: tf.Variable, indices: tf.Tensor
    ) -> tf.Operation:
        return self._apply_dense(tf.unsorted_segment_sum(grad, indices, handle.shape[0]), handle)

    def _finish(self, update_ops: list[Any], name_scope: str) -> tf.Operation:
        with tf.control_dependencies(update_ops):
            advance = self._power.assign(self._power * self._settings["beta1"])
        return tf.group(advance, name=name_scope)


class Muon(tf.train.Optimizer):
    """Momentum whose singular values are all set to about 1 (K. Jordan et al., 2024).

    Weak directions of a weight matrix then learn as fast as strong ones. On matrices up to a few
    hundred wide that costs a few percent of a step. Matrices get weight decay. Narrow ones, and all
    other shapes, get Adam.
    """

    def __init__(self, learning_rate: float | tf.Tensor, weight_decay: float = 0.0) -> None:
        super().__init__(use_locking=False, name="Muon")
        self._rate = learning_rate
        self._weight_decay = weight_decay

    def _prepare(self) -> None:
        # One function for all matrices: building its ops anew for each would slow every start.
        function = tf.function(_orthogonalised, autograph=False)
        with tf.device(None):  # It runs where each matrix lives, which may be a parameter server.
            self._orthogonalised = function.get_concrete_function(tf.TensorSpec([None, None]))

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
        turn = tf.transpose if handle.shape[0] < handle.shape[1] else lambda matrix: matrix
        update = turn(self._orthogonalised(turn(ahead))) * (_ADAM_RMS * max(handle.shape) ** 0.5)
        return handle.assign_sub(
            self._rate * (update + self._weight_decay * handle), read_value=False
        )


def _is_matrix(variable: tf.Variable) -> bool:
    return variable.shape.rank == 2 and min(variable.shape) >= _NARROWEST


def _orthogonalised(x: tf.Tensor) -> tf.Tensor:
    """Newton-Schulz iteration, which is quickest if `x` has no more columns than rows."""
    identity, quintic = tf.eye(tf.shape(x)[1]), tf.constant(_QUINTIC[2])
    linear, cubic = _QUINTIC[0] * identity, _QUINTIC[1] * identity
    x *= tf.rsqrt(tf.reduce_sum(tf.square(x)) + 1e-24)
    for _ in range(_ROUNDS):
        gram = tf.matmul(x, x, transpose_a=True)
        x = x @ (linear + gram @ (cubic + quintic * gram))
    return x


def larc(
    pairs: Gradients, rate: float | tf.Tensor, eta: float = 0.001, *, summarize: bool = False
) -> Gradients:
    """Shrinks each gradient until a plain step moves its variable by at most `eta` of its norm.

    This is layer-wise adaptive rate control (You, Gitman and Ginsburg, 2017). Give it to
    `create_train_op` as `transform`. `summarize` plots each variable's factor.
    """
    result = []
    for gradient, variable in pairs:
        wide = tf.cast(tf.convert_to_tensor(gradient), tf.float32)
        allowed = eta * tf.norm(tf.cast(variable, tf.float32))
        # A schedule may end at a rate of 0, and a bias starts at a norm of 0.
        step = tf.maximum(rate * (tf.norm(wide) + _TINY), 1e-30)
        factor = tf.clip_by_value(allowed / step, _TINY, 1.0)
        if summarize:
            summaries.scalar(f"larc/{variable.op.name}", factor)
        result.append((tf.cast(wide * factor, gradient.dtype), variable))
    return result


class ByScope(tf.train.Optimizer):
    """Gives each variable to the optimizer of its outermost scope, which also holds its state."""

    def __init__(self, optimizers: Mapping[str, tf.train.Optimizer]) -> None:
        super().__init__(use_locking=False, name="ByScope")
        self._optimizers = dict(optimizers)

    def apply_gradients(
        self,
        grads_and_vars: Iterable[tuple[Any, tf.Variable]],
        global_step: tf.Variable | None = None,
        name: str | None = None,
    ) -> tf.Operation:
        shares: dict[str, list[tuple[Any, tf.Variable]]] = {}
        for gradient, variable in grads_and_vars:
            shares.setdefault(variable.op.name.partition("/")[0], []).append((gradient, variable))
        if unknown := sorted(shares.keys() - self._optimizers.keys()):
            raise ValueError(f"The scope {unknown[0]!r} has variables to train, and no optimizer.")
        updates = []
        for scope, pairs in shares.items():
            with tf.name_scope(f"{scope}/"):
                updates.append(self._optimizers[scope].apply_gradients(pairs))
        with tf.control_dependencies(updates):
            return tf.group([] if global_step is None else global_step.assign_add(1), name=name)
