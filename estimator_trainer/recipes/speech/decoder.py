"""What an objective gives to the one `model_fn`."""

from __future__ import annotations

import abc
import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import tensorflow.compat.v1 as tf

from estimator_trainer import HParams
from estimator_trainer.layers import Cell, State


class Tokens(NamedTuple):
    """`numbers` is [batch, most tokens], and any valid token past `lengths`."""

    numbers: tf.Tensor
    lengths: tf.Tensor


@dataclasses.dataclass
class Decoder(abc.ABC):
    """Reads `encoded`, [batch, frames, depth]. Class `blank` is the last, and is no token.

    Its methods share their variables, so call them in one scope with `AUTO_REUSE`.
    """

    encoded: tf.Tensor
    lengths: tf.Tensor
    blank: int
    hp: HParams
    training: bool

    @abc.abstractmethod
    def losses(self, labels: Tokens) -> dict[str, tf.Tensor]:
        """Named float32 terms, each [batch]. `labels.numbers` is at least one token wide."""

    @abc.abstractmethod
    def decode(self) -> Tokens:
        """The most likely transcripts."""


def step_cells(cells: Sequence[Cell], states: Sequence[State], x: tf.Tensor) -> list[State]:
    """One step of stacked cells, each of which reads the output of the one below."""
    following = []
    for cell, state in zip(cells, states, strict=True):
        following.append(cell(state, x))
        x = following[-1][-1]
    return following
