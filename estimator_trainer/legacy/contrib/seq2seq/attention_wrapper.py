"""The cell that attends to one or more memories after each step of another cell."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import tensorflow.compat.v1 as tf

from estimator_trainer.errors import UserError

from ..rnn.base import RNNCell, last_size, no_autograph
from .decoding import _zero_state_tensors
from .mechanisms import projection


class AttentionWrapperState(NamedTuple):
    """The last three are tuples, with an entry for each mechanism, if a list of them was given."""

    cell_state: Any
    attention: Any
    time: Any
    alignments: Any
    alignment_history: Any
    attention_state: Any

    def clone(self, **kwargs: Any) -> "AttentionWrapperState":
        """With fields replaced. They take on the old static shapes, which a loop must keep."""

        def with_old_shape(old: Any, new: Any) -> Any:
            if isinstance(old, tf.Tensor) and isinstance(new, tf.Tensor) and new is not old:
                return tf.ensure_shape(new, old.shape)
            return new

        return tf.nest.map_structure(with_old_shape, self, self._replace(**kwargs))


def _compute_attention(
    attention_mechanism: Any, cell_output: tf.Tensor, attention_state: Any, attention_layer: Any
) -> tuple[tf.Tensor, tf.Tensor, Any]:
    """The attention vector, the alignments and the mechanism's next state."""
    alignments, next_state = attention_mechanism(cell_output, state=attention_state)
    context = tf.squeeze(tf.matmul(tf.expand_dims(alignments, 1), attention_mechanism.values), [1])
    if attention_layer is not None:
        context = attention_layer(tf.concat([cell_output, context], 1))
    return context, alignments, next_state


class AttentionWrapper(RNNCell):
    """Gives the cell its last attention with its inputs, then attends with the cell's output."""

    def __init__(
        self,
        cell: RNNCell,
        attention_mechanism: Any,
        attention_layer_size: Any = None,
        alignment_history: bool = False,
        cell_input_fn: Callable[[tf.Tensor, tf.Tensor], tf.Tensor] | None = None,
        output_attention: bool = True,
        initial_cell_state: Any = None,
        name: str | None = None,
        attention_layer: Any = None,
        attention_fn: Callable[..., tuple[tf.Tensor, tf.Tensor, Any]] | None = None,
        dtype: tf.DType | None = None,
    ) -> None:
        super().__init__(name=name, dtype=dtype)
        mechanisms = _listed(attention_mechanism)
        layers = None if attention_layer is None else _listed(attention_layer)
        if attention_layer_size is not None:
            if layers is not None:
                raise UserError("Give attention_layer_size or attention_layer, not both.")
            layers = [
                projection("attention_layer", size, mechanisms[0].dtype)
                for size in _listed(attention_layer_size)
            ]
        if layers is not None and len(layers) != len(mechanisms):
            raise UserError(
                f"{len(mechanisms)} attention mechanisms need as many layers, not {len(layers)}."
            )
        self._cell = cell
        self._is_multi = isinstance(attention_mechanism, list | tuple)
        self._attention_mechanisms = mechanisms
        self._attention_layers = layers
        self._attention_fn = attention_fn or _compute_attention
        self._cell_input_fn = cell_input_fn or _concatenate
        self._output_attention = output_attention
        self._alignment_history = alignment_history
        self._initial_cell_state = initial_cell_state
        if attention_layer_size is not None:
            self._attention_layer_size = sum(_listed(attention_layer_size))
        else:
            self._attention_layer_size = sum(map(self._attention_size, range(len(mechanisms))))

    def _attention_size(self, index: int) -> int:
        depth = last_size(self._attention_mechanisms[index].values.shape)
        if self._attention_layers is None:
            return depth
        joined = tf.TensorShape([None, self._cell.output_size + depth])
        return last_size(self._attention_layers[index].compute_output_shape(joined))

    def _item_or_tuple(self, seq: Iterable[Any]) -> Any:
        items = tuple(seq)
        return items if self._is_multi else items[0]

    def _batch_size_checks(self, batch_size: tf.Tensor, error_message: str) -> list[tf.Operation]:
        return [
            tf.assert_equal(batch_size, mechanism.batch_size, message=error_message)
            for mechanism in self._attention_mechanisms
        ]

    @property
    def output_size(self) -> Any:
        return self._attention_layer_size if self._output_attention else self._cell.output_size

    @property
    def state_size(self) -> AttentionWrapperState:
        mechanisms = self._attention_mechanisms
        sizes = [mechanism.alignments_size for mechanism in mechanisms]
        return AttentionWrapperState(
            cell_state=self._cell.state_size,
            attention=self._attention_layer_size,
            time=tf.TensorShape([]),
            alignments=self._item_or_tuple(sizes),
            alignment_history=self._item_or_tuple(
                size if self._alignment_history else () for size in sizes
            ),
            attention_state=self._item_or_tuple(mechanism.state_size for mechanism in mechanisms),
        )

    def zero_state(self, batch_size: int | tf.Tensor, dtype: tf.DType) -> AttentionWrapperState:
        cell_state = self._initial_cell_state
        if cell_state is None:
            cell_state = self._cell.zero_state(batch_size, dtype)
        message = (
            "zero_state's batch size is not that of the attention's memory. For beam search, "
            "repeat the memory with tile_batch, and multiply the batch size by the beam width."
        )
        with tf.control_dependencies(self._batch_size_checks(batch_size, message)):
            attention = _zero_state_tensors(self._attention_layer_size, batch_size, dtype)
            attention = tf.identity(attention)
        mechanisms = self._attention_mechanisms
        alignments = [mechanism.initial_alignments(batch_size, dtype) for mechanism in mechanisms]
        return AttentionWrapperState(
            cell_state=cell_state,
            attention=attention,
            time=tf.zeros([], tf.int32),
            alignments=self._item_or_tuple(alignments),
            alignment_history=self._item_or_tuple(map(self._empty_history, alignments)),
            attention_state=self._item_or_tuple(
                mechanism.initial_state(batch_size, dtype) for mechanism in mechanisms
            ),
        )

    def _empty_history(self, alignments: tf.Tensor) -> Any:
        if not self._alignment_history:
            return ()
        return tf.TensorArray(
            alignments.dtype, size=0, dynamic_size=True, element_shape=alignments.shape
        )

    @no_autograph
    def call(
        self, inputs: tf.Tensor, state: AttentionWrapperState
    ) -> tuple[tf.Tensor, AttentionWrapperState]:
        if not isinstance(state, AttentionWrapperState):
            raise TypeError(
                f"An AttentionWrapper's state cannot be a {type(state).__name__}: "
                "start from its zero_state(...).clone(cell_state=...)."
            )
        cell_inputs = self._cell_input_fn(inputs, state.attention)
        output, cell_state = self._cell(cell_inputs, state.cell_state)
        old_states = state.attention_state if self._is_multi else [state.attention_state]
        histories = state.alignment_history if self._is_multi else [state.alignment_history]
        results = []
        for index, mechanism in enumerate(self._attention_mechanisms):
            layer = self._attention_layers[index] if self._attention_layers else None
            results.append(self._attention_fn(mechanism, output, old_states[index], layer))
        attentions, alignments, new_states = zip(*results, strict=True)
        if self._alignment_history:
            pairs = zip(histories, alignments, strict=True)
            histories = [history.write(state.time, latest) for history, latest in pairs]
        attention = tf.concat(attentions, 1)
        next_state = AttentionWrapperState(
            cell_state=cell_state,
            attention=attention,
            time=state.time + 1,
            alignments=self._item_or_tuple(alignments),
            alignment_history=self._item_or_tuple(histories),
            attention_state=self._item_or_tuple(new_states),
        )
        return attention if self._output_attention else output, next_state


def _listed(one_or_many: Any) -> list[Any]:
    return list(one_or_many) if isinstance(one_or_many, list | tuple) else [one_or_many]


def _concatenate(inputs: tf.Tensor, attention: tf.Tensor) -> tf.Tensor:
    return tf.concat([inputs, attention], -1)
