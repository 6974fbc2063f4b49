"""Minimising a tensor with SciPy, as style transfer and physics networks do with L-BFGS."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import scipy.optimize
import tensorflow.compat.v1 as tf

__all__ = ["ScipyOptimizerInterface"]


class ScipyOptimizerInterface:
    """Runs `scipy.optimize.minimize`, by default L-BFGS-B, on the variables of a session.

    Args:
        equalities: Scalars to be held at zero.
        inequalities: Scalars to be held at zero or above.
        var_to_bounds: For some variables, the pair (lowest, highest); None is no bound.
        optimizer_kwargs: Go to SciPy, such as `method` and `options`.
    """

    def __init__(
        self,
        loss: tf.Tensor,
        var_list: Sequence[tf.Variable] | None = None,
        equalities: Sequence[tf.Tensor] | None = None,
        inequalities: Sequence[tf.Tensor] | None = None,
        var_to_bounds: Mapping[tf.Variable, tuple[Any, Any]] | None = None,
        **optimizer_kwargs: Any,
    ) -> None:
        self.optimizer_kwargs = optimizer_kwargs
        self._variables = tf.trainable_variables() if var_list is None else list(var_list)
        self._loss = self._with_gradient(loss)
        self._constraints = [
            (kind, self._with_gradient(tensor))
            for kind, tensors in (("eq", equalities), ("ineq", inequalities))
            for tensor in tensors or ()
        ]
        self._bounds = None if var_to_bounds is None else self._flat_bounds(var_to_bounds)
        self._new_values = [tf.placeholder(v.dtype.base_dtype, v.shape) for v in self._variables]
        self._assign = tf.group(list(map(tf.assign, self._variables, self._new_values)))

    def minimize(
        self,
        session: tf.Session | None = None,
        feed_dict: Mapping[Any, Any] | None = None,
        fetches: Sequence[Any] | None = None,
        step_callback: Callable[[np.ndarray], None] | None = None,
        loss_callback: Callable[..., None] | None = None,
        **run_kwargs: Any,
    ) -> None:
        """Leaves the variables at the minimum.

        `loss_callback` gets the values of `fetches` at each evaluation of the loss, and
        `step_callback` all variables as one vector after each step.
        """
        run = (session or tf.get_default_session()).run

        def move_to(point: np.ndarray) -> None:
            run(self._assign, self._feed(point), **run_kwargs)

        def at(point: np.ndarray, tensors: Any) -> Any:
            move_to(point)
            return run(tensors, feed_dict)

        def loss(point: np.ndarray) -> Any:
            value_and_gradient, fetched = at(point, (self._loss, list(fetches or ())))
            if loss_callback:
                loss_callback(*fetched)
            return value_and_gradient

        def constraint(kind: str, value: tf.Tensor, gradient: tf.Tensor) -> dict[str, Any]:
            return {"type": kind, "fun": lambda x: at(x, value), "jac": lambda x: at(x, gradient)}

        result = scipy.optimize.minimize(
            loss,
            np.concatenate([np.ravel(value) for value in run(self._variables)], dtype=np.float64),
            jac=True,
            bounds=self._bounds,
            constraints=[constraint(kind, *tensors) for kind, tensors in self._constraints],
            callback=step_callback,
            **{"method": "L-BFGS-B"} | self.optimizer_kwargs,
        )
        tf.logging.info("SciPy ended at a loss of %s: %s", result.fun, result.message)
        move_to(result.x)

    def _with_gradient(self, tensor: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """`tensor` and its gradient as one vector, in the double precision that SciPy wants."""
        gradients = tf.gradients(tensor, self._variables, unconnected_gradients="zero")
        flat = [tf.cast(tf.reshape(gradient, [-1]), tf.float64) for gradient in gradients]
        return tf.cast(tensor, tf.float64), tf.concat(flat, 0)

    def _feed(self, point: np.ndarray) -> dict[tf.Tensor, np.ndarray]:
        ends = np.cumsum([value.shape.num_elements() for value in self._new_values])
        parts = zip(self._new_values, np.split(point, ends[:-1]), strict=True)
        return {value: part.reshape(value.shape.as_list()) for value, part in parts}

    def _flat_bounds(self, bounds_of: Mapping[tf.Variable, Any]) -> list[tuple[Any, Any]]:
        flat: list[tuple[Any, Any]] = []
        for variable in self._variables:
            low, high = (
                np.broadcast_to(bound, variable.shape.as_list()).flat
                for bound in bounds_of.get(variable, (None, None))
            )
            flat += zip(low, high, strict=True)
        return flat
