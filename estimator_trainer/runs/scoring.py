"""How a task has a checkpoint scored."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from estimator_trainer.runs.record import RunRecord

if TYPE_CHECKING:
    from estimator_trainer.estimator import Estimator

__all__ = ["ScoringPlan", "Trained"]


class Trained(NamedTuple):
    """A checkpoint's prefix, and its run's record. Another program's checkpoint has none."""

    checkpoint: str
    record: RunRecord | None

    @property
    def folder(self) -> str:
        """The folder that the checkpoint is in."""
        return os.path.dirname(self.checkpoint) or os.curdir

    @property
    def hparams(self) -> Mapping[str, Any]:
        """The stored hparams, if any."""
        return self.record.hparams if self.record else {}


@dataclasses.dataclass(frozen=True)
class ScoringPlan:
    """A model set against a data set.

    Attributes:
        estimator: Builds the model.
        input_fn: Gives the data, once through.
        steps: How many batches to score. None is all.
        hparams: Those that the model was built with. If they change, so may a checkpoint's score.
        data_id: Any JSON that tells this data from other data, such as its `digest_of_files`.
            An evaluator's folders hold the scores of one only.
    """

    estimator: Estimator
    input_fn: Callable[..., Any]
    steps: int | None = None
    hparams: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    data_id: object = None
