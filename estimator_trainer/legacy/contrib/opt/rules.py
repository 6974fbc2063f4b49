"""Optimizers with an update rule of their own. Each serves old and resource variables alike."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow.compat.v1 as tf

from estimator_trainer.optimizers import Adamax

__all__ = [
    "AdaMaxOptimizer",
    "AddSignOptimizer",
    "LARSOptimizer",
    "LazyAdamOptimizer",
    "NadamOptimizer",
    "PowerSignOptimizer",
]


class _RowUpdates:
    """Sends the sparse gradients of both kinds of variable to `_apply_to_rows`."""

    def _apply_to_rows(self, grad: tf.Tensor, var: tf.Variable, rows: tf.Tensor) -> tf.Operation:
        raise NotImplementedError

    def _apply_sparse(self, grad: tf.IndexedSlices, var: tf.Variable) -> tf.Operation:
        return self._apply_to_rows(grad.values, var, grad.indices)

    def _resource_apply_sparse(
        self, grad: tf.Tensor, var: tf.Variable, indices: tf.Tensor
    ) -> tf.Operation:
        return self._apply_to_rows(grad, var, indices)


class _AdamVariant(_RowUpdates, tf.train.AdamOptimizer):
    def _settings_as(self, dtype: tf.DType) -> list[tf.Tensor]:
        """The powers of the two betas, the learning rate, the two betas and epsilon."""
        settings = (self._lr_t, self._beta1_t, self._beta2_t, self._epsilon_t)
        return [tf.cast(value, dtype) for value in (*self._get_beta_accumulators(), *settings)]


class LazyAdamOptimizer(_AdamVariant):
    """Adam that leaves alone the rows, and their moments, that a sparse gradient doesn't touch."""

    def _apply_to_rows(self, grad: tf.Tensor, var: tf.Variable, rows: tf.Tensor) -> tf.Operation:
        power1, power2, rate, beta1, beta2, epsilon = self._settings_as(grad.dtype)
        m, v = self.get_slot(var, "m"), self.get_slot(var, "v")
        new_m = beta1 * tf.gather(m, rows) + (1 - beta1) * grad
        new_v = beta2 * tf.gather(v, rows) + (1 - beta2) * tf.square(grad)
        step = rate * tf.sqrt(1 - power2) / (1 - power1) * new_m / (tf.sqrt(new_v) + epsilon)
        return tf.group(
            tf.scatter_update(m, rows, new_m),
            tf.scatter_update(v, rows, new_v),
            tf.scatter_sub(var, rows, step),
        )


class NadamOptimizer(_AdamVariant):
    """Adam with Nesterov's momentum (Dozat, 2015)."""

    def _apply_dense(self, grad: tf.Tensor, var: tf.Variable) -> tf.Operation:
        names = ("beta1_power", "beta2_power", "lr", "beta1", "beta2", "epsilon")
        settings = dict(zip(names, self._settings_as(grad.dtype), strict=True))
        state = {"var": var, "m": self.get_slot(var, "m"), "v": self.get_slot(var, "v")}
        return _fused("ApplyAdam", state, grad=grad, use_nesterov=True, **settings)

    _resource_apply_dense = _apply_dense

    def _apply_to_rows(self, grad: tf.Tensor, var: tf.Variable, rows: tf.Tensor) -> tf.Operation:
        power1, power2, rate, beta1, beta2, epsilon = self._settings_as(grad.dtype)
        m = _averaged_rows(self.get_slot(var, "m"), beta1, grad, rows)
        v = _averaged_rows(self.get_slot(var, "v"), beta2, tf.square(grad), rows)
        ahead = beta1 * m + (1 - beta1) * grad
        step = rate * tf.sqrt(1 - power2) / (1 - power1) * ahead / (tf.sqrt(v) + epsilon)
        return tf.group(tf.scatter_sub(var, rows, step))


class AdaMaxOptimizer(_RowUpdates, Adamax):
    """Adamax that leaves alone the rows that a sparse gradient doesn't touch."""

    def __init__(
        self,
        learning_rate: Any = 0.001,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        use_locking: bool = False,
        name: str = "AdaMax",
    ) -> None:
        super().__init__(learning_rate, beta1, beta2, epsilon, name)

    def _apply_to_rows(self, grad: tf.Tensor, var: tf.Variable, rows: tf.Tensor) -> tf.Operation:
        rate, beta1, beta2, epsilon = (
            tf.cast(self._settings[name], grad.dtype)
            for name in ("lr", "beta1", "beta2", "epsilon")
        )
        m, v = self.get_slot(var, "m"), self.get_slot(var, "v")
        new_m = beta1 * tf.gather(m, rows) + (1 - beta1) * grad
        new_v = tf.maximum(beta2 * tf.gather(v, rows), tf.abs(grad))
        step = rate / (1 - tf.cast(self._power, grad.dtype)) * new_m / (new_v + epsilon)
        return tf.group(
            tf.scatter_update(m, rows, new_m),
            tf.scatter_update(v, rows, new_v),
            tf.scatter_sub(var, rows, step),
        )


class LARSOptimizer(tf.train.MomentumOptimizer):
    """Momentum with a rate for each variable, in proportion to its norm (You et al., 2017).

    Sparse gradients, and variables whose name holds an item of `skip_list`, get no such rate and
    no weight decay.
    """

    def __init__(
        self,
        learning_rate: Any,
        momentum: float = 0.9,
        weight_decay: float = 0.0001,
        eeta: float = 0.001,
        epsilon: float = 0.0,
        name: str = "LARSOptimizer",
        skip_list: Sequence[str] | None = None,
        use_nesterov: bool = False,
    ) -> None:
        super().__init__(learning_rate, momentum, name=name, use_nesterov=use_nesterov)
        self._weight_decay = weight_decay
        self._eeta = eeta
        self._epsilon = epsilon
        self._skip_list = skip_list or ()

    def _apply_dense(self, grad: tf.Tensor, var: tf.Variable) -> tf.Operation:
        rate = tf.cast(self._learning_rate_tensor, grad.dtype)
        if not any(part in var.name for part in self._skip_list):
            var_norm, grad_norm = tf.norm(var), tf.norm(grad)
            limit = grad_norm + self._weight_decay * var_norm + self._epsilon
            trust = self._eeta * var_norm / limit
            rate *= tf.where((var_norm > 0) & (grad_norm > 0), trust, tf.ones_like(trust))
            grad += self._weight_decay * var
        return _fused(
            "ApplyMomentum",
            {"var": var, "accum": self.get_slot(var, "momentum")},
            lr=tf.ones_like(rate),
            grad=rate * grad,
            momentum=tf.cast(self._momentum_tensor, grad.dtype),
            use_nesterov=self._use_nesterov,
        )

    _resource_apply_dense = _apply_dense


class _SignOptimizer(_RowUpdates, tf.train.Optimizer):
    """Scales a step by whether its gradient has the sign of the average (Bello et al., 2017)."""

    def __init__(
        self,
        learning_rate: Any,
        scale: Callable[[tf.Tensor], tf.Tensor],
        beta: float,
        sign_decay_fn: Callable[[Any], Any] | None,
        use_locking: bool,
        name: str,
    ) -> None:
        super().__init__(use_locking, name)
        self._learning_rate = learning_rate
        self._scale = scale
        self._beta = beta
        self._sign_decay_fn = sign_decay_fn
        self._sign_decay = 1.0

    def apply_gradients(
        self, grads_and_vars: Any, global_step: Any = None, name: str | None = None
    ) -> tf.Operation:
        if self._sign_decay_fn:
            self._sign_decay = self._sign_decay_fn(global_step)
        return super().apply_gradients(grads_and_vars, global_step, name)

    def _create_slots(self, var_list: Sequence[tf.Variable]) -> None:
        for variable in var_list:
            self._zeros_slot(variable, "m", self._name)

    def _step(self, grad: tf.Tensor, average: tf.Tensor) -> tf.Tensor:
        agreement = tf.cast(self._sign_decay, grad.dtype) * tf.sign(grad) * tf.sign(average)
        return tf.cast(self._learning_rate, grad.dtype) * self._scale(agreement) * grad

    def _apply_dense(self, grad: tf.Tensor, var: tf.Variable) -> tf.Operation:
        m = self.get_slot(var, "m")
        average = m.assign(self._beta * m + (1 - self._beta) * grad)
        return tf.group(var.assign_sub(self._step(grad, average)))

    _resource_apply_dense = _apply_dense

    def _apply_to_rows(self, grad: tf.Tensor, var: tf.Variable, rows: tf.Tensor) -> tf.Operation:
        average = _averaged_rows(self.get_slot(var, "m"), self._beta, grad, rows)
        return tf.group(tf.scatter_sub(var, rows, self._step(grad, average)))


class AddSignOptimizer(_SignOptimizer):
    """Scales each step by `alpha` plus or minus 1."""

    def __init__(
        self,
        learning_rate: Any = 0.1,
        alpha: float = 1.0,
        beta: float = 0.9,
        sign_decay_fn: Callable[[Any], Any] | None = None,
        use_locking: bool = False,
        name: str = "AddSignOptimizer",
    ) -> None:
        super().__init__(
            learning_rate, lambda sign: alpha + sign, beta, sign_decay_fn, use_locking, name
        )


class PowerSignOptimizer(_SignOptimizer):
    """Multiplies or divides each step by `base`."""

    def __init__(
        self,
        learning_rate: Any = 0.1,
        base: float = math.e,
        beta: float = 0.9,
        sign_decay_fn: Callable[[Any], Any] | None = None,
        use_locking: bool = False,
        name: str = "PowerSignOptimizer",
    ) -> None:
        super().__init__(
            learning_rate, lambda sign: base**sign, beta, sign_decay_fn, use_locking, name
        )


def _fused(op_type: str, state: dict[str, tf.Variable], **inputs: Any) -> tf.Operation:
    """TensorFlow's update op for the kind of variable in `state`."""
    if not hasattr(state["var"], "handle"):
        return getattr(tf.raw_ops, op_type)(**state, **inputs).op
    handles = {name: variable.handle for name, variable in state.items()}
    return getattr(tf.raw_ops, f"Resource{op_type}")(**handles, **inputs)


def _averaged_rows(slot: tf.Variable, decay: Any, values: tf.Tensor, rows: tf.Tensor) -> tf.Tensor:
    """Decays a whole moving average, adds `values` to some rows, and returns those rows."""
    with tf.control_dependencies([slot.assign(slot * decay)]):
        added = tf.scatter_add(slot, rows, (1 - decay) * values)
    with tf.control_dependencies([added]):
        return tf.gather(slot, rows)
