"""Keras's recurrent layers with the variable names of 1.15, such as `lstm/kernel`."""

import contextlib
import functools
import types
from typing import Any

import tensorflow.compat.v1 as tf
import tf_keras
from tensorflow.python.training.saving.saveable_object_util import op_list_to_dict
from tf_keras.src import backend
from tf_keras.src.layers import serialization
from tf_keras.src.layers.rnn import base_rnn, gru_v1, lstm_v1, stacked_rnn_cells

from estimator_trainer.checkpoints.keras_names import other_spelling

from .arguments import take_old_arguments

__all__ = ["PeepholeLSTMCell", "restore"]


class PeepholeLSTMCell(lstm_v1.LSTMCell):
    """An LSTM cell whose gates also see its memory (Gers et al., 2002)."""

    def build(self, input_shape: Any) -> None:
        super().build(input_shape)
        for gate in "input", "forget", "output":
            name = f"{gate}_gate_peephole_weights"
            setattr(self, name, self.add_weight(name, [self.units], None, self.kernel_initializer))

    def _compute_carry_and_output(self, x: Any, h_tm1: Any, c_tm1: Any) -> tuple[Any, Any]:
        kernels = tf.split(self.recurrent_kernel, 4, 1)
        sums = [a + backend.dot(h, kernel) for a, h, kernel in zip(x, h_tm1, kernels, strict=True)]
        return self._compute_carry_and_output_fused(sums, c_tm1)

    def _compute_carry_and_output_fused(self, z: Any, c_tm1: Any) -> tuple[Any, Any]:
        gate = self.recurrent_activation
        memory = gate(z[1] + self.forget_gate_peephole_weights * c_tm1) * c_tm1
        memory += gate(z[0] + self.input_gate_peephole_weights * c_tm1) * self.activation(z[2])
        return memory, gate(z[3] + self.output_gate_peephole_weights * memory)


def restore() -> None:
    # These two modules open a name scope only to build a cell in it.
    unscoped = types.SimpleNamespace(**vars(backend))
    unscoped.name_scope = contextlib.nullcontext
    base_rnn.backend = stacked_rnn_cells.backend = unscoped
    # tf-keras chose version 2's classes for saved models when it was imported.
    serialization.ALL_MODULES += (gru_v1, lstm_v1)
    for kind in gru_v1.GRU, gru_v1.GRUCell, lstm_v1.LSTM, lstm_v1.LSTMCell:
        take_old_arguments(kind, inserted={"recurrent_dropout": "implementation"})
    take_old_arguments(tf_keras.layers.ConvLSTM2D, "return_state")
    _restore_from_names_with_cells()


def _restore_from_names_with_cells() -> None:
    """Lets a `Saver` read what tf-keras wrote under its own names, as `lstm/lstm_cell/kernel`."""
    restore_by_name = tf.train.Saver.restore

    @functools.wraps(restore_by_name)
    def restore(self: Any, sess: Any, save_path: Any) -> None:
        try:
            restore_by_name(self, sess, save_path)
        except tf.errors.NotFoundError:
            reader = tf.train.load_checkpoint(save_path)
            stored = reader.get_variable_to_shape_map()
            wanted = self._var_list
            if not isinstance(wanted, dict):
                wanted = op_list_to_dict(wanted or [], convert_variable_to_tensor=False)
            keys = {
                name: name if name in stored else other_spelling(name, stored) for name in wanted
            }
            is_plain = all(isinstance(each, tf.Variable) for each in wanted.values())
            if not (wanted and is_plain and all(keys.values())):
                raise
            sess.run(
                [variable.initializer for variable in wanted.values()],
                {
                    variable.initializer.inputs[1]: reader.get_tensor(keys[name])
                    for name, variable in wanted.items()
                },
            )

    tf.train.Saver.restore = restore
