"""The best checkpoint: a copy in a folder that remembers its own score and data in `best.json`."""

import dataclasses
import os

from estimator_trainer.checkpoints.copies import copy_checkpoint, keep_only
from estimator_trainer.checkpoints.files import is_whole, list_checkpoints, weights_digest
from estimator_trainer.errors import UserError, did_you_mean
from estimator_trainer.logs import logger
from estimator_trainer.runs.figures import Figures
from estimator_trainer.runs.provenance import Provenance, read_note, write_note
from estimator_trainer.runs.record import RunRecord

__all__ = ["BestCheckpoint"]


@dataclasses.dataclass(frozen=True)
class BestCheckpoint:
    """Where an evaluator keeps the best checkpoint, and how it tells which that is.

    Attributes:
        folder: Gets the checkpoint, the JSON files that lay beside it, and `best.json`.
        metric: The figure that decides.
        higher_is_better: Whether the highest wins, and not the lowest.
    """

    folder: str
    metric: str = "loss"
    higher_is_better: bool = False

    def checkpoint(self) -> str | None:
        """The one that the folder holds now."""
        return next(filter(is_whole, list_checkpoints(self.folder)), None)

    def provenance(self) -> Provenance | None:
        """That of the remembered score. None if there is no score of the present checkpoint."""
        noted, checkpoint = read_note(self._note_file).get("provenance"), self.checkpoint()
        if noted and checkpoint and noted["weights"] == weights_digest(checkpoint):
            return Provenance(**noted)
        return None

    def is_beaten_by(self, figures: Figures) -> bool:
        """Whether `figures` are better than the remembered ones. A NaN never is."""
        if self.metric not in figures:
            hint = did_you_mean(self.metric, figures)
            raise UserError(f"The model has no metric {self.metric!r}.{hint}")
        remembered = read_note(self._note_file)["figures"] if self.provenance() else {}
        new, old = figures[self.metric], remembered.get(self.metric)
        if new is None or old is None:
            return new is not None
        return new > old if self.higher_is_better else new < old

    def replace(
        self, checkpoint: str, record: RunRecord | None, figures: Figures, provenance: Provenance
    ) -> None:
        """Takes a copy of `checkpoint`, which got `figures` with the hparams of `record`."""
        copy = copy_checkpoint(checkpoint, self.folder)
        if record:
            record.write(self.folder)
        self.remember(copy, figures, provenance)
        logger().info("%s = %.6g is the best so far.", self.metric, figures[self.metric])

    def remember(self, checkpoint: str, figures: Figures, provenance: Provenance) -> None:
        """Notes the score of the folder's own `checkpoint`."""
        keep_only(checkpoint)
        write_note(self._note_file, {"figures": figures, "provenance": provenance._asdict()})

    @property
    def _note_file(self) -> str:
        return os.path.join(self.folder, "best.json")
