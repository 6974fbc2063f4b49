"""Keras's recurrent layers with the variable names of 1.15, such as `lstm/kernel`."""

import contextlib
import functools
import os
import types
from collections.abc import Iterator
from typing import Any

import tensorflow.compat.v1 as tf
import tf_keras
from tf_keras.src import backend
from tf_keras.src.layers import serialization
from tf_keras.src.layers.rnn import base_rnn, gru_v1, lstm_v1, stacked_rnn_cells

from estimator_trainer.checkpoints.files import checkpoint_shapes
from estimator_trainer.checkpoints.keras_names import (
    note_other_name,
    other_spellings,
    renamed,
)
from estimator_trainer.checkpoints.restore import names_to_restore, restore_renamed
from estimator_trainer.logs import logger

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
    unscoped.name_scope = _no_cell_scope
    base_rnn.backend = stacked_rnn_cells.backend = unscoped
    # tf-keras chose version 2's classes for saved models when it was imported.
    serialization.ALL_MODULES += (gru_v1, lstm_v1)
    for kind in gru_v1.GRU, gru_v1.GRUCell, lstm_v1.LSTM, lstm_v1.LSTMCell:
        take_old_arguments(kind, inserted={"recurrent_dropout": "implementation"})
    take_old_arguments(tf_keras.layers.ConvLSTM2D, "return_state")
    _restore_from_other_spellings()


@contextlib.contextmanager
def _no_cell_scope(cell: str) -> Iterator[None]:
    """Opens no name scope, and records the name that each variable would have had in one."""
    if tf.executing_eagerly():
        yield
        return
    graph = tf.get_default_graph()
    outer = graph.get_name_scope()

    def create(next_creator: Any, **options: Any) -> Any:
        inner = graph.get_name_scope().removeprefix(outer).strip("/")
        variable = next_creator(**options)
        # The creator of a stack of cells gets here before that of the cell.
        cells = vars(variable).setdefault("_cell_scopes", [])
        cells.append(cell)
        layers = renamed(graph, [outer, *cells])
        parts = [layers[outer], *map(layers.get, cells), inner, options.get("name") or "Variable"]
        note_other_name(variable.name.removesuffix(":0"), "/".join(filter(None, parts)))
        return variable

    with tf.variable_creator_scope(create):
        yield


def _restore_from_other_spellings() -> None:
    """Lets a `Saver` read what tf-keras wrote under its own names, as `lstm/lstm_cell/kernel`."""
    restore_by_name = tf.train.Saver.restore

    @functools.wraps(restore_by_name)
    def restore(self: Any, sess: Any, save_path: Any) -> None:
        try:
            restore_by_name(self, sess, save_path)
        except tf.errors.NotFoundError:
            if tf.executing_eagerly():
                raise
            path = os.fsdecode(save_path)
            stored = checkpoint_shapes(path)
            wanted = {name for own in names_to_restore(self, sess.graph).values() for name in own}
            names = other_spellings(sess.graph, wanted, stored)
            if wanted - {*names, *stored} or not restore_renamed(self, sess, path, names):
                raise
            name, key = min(names.items())
            logger().warning("%s has tf-keras's names: %s was read as %s.", path, key, name)

    tf.train.Saver.restore = restore
