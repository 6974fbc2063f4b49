"""Holding a resumed run to a lower number of checkpoints: the Saver deletes only one a save."""

import os
import time

from estimator_trainer.checkpoints import files
from estimator_trainer.logs import logger

__all__ = ["remove_surplus"]


def remove_surplus(newest: str, keep: int, every_n_hours: float, *, kept_all: bool) -> None:
    """Deletes all but `keep` of the checkpoints up to `newest`, and says so.

    Args:
        newest: The checkpoint that training resumes from.
        keep: How many stay, beside those that are kept for good.
        every_n_hours: Of the others, one in so many hours is kept for good.
        kept_all: Whether the run has kept every checkpoint, and so has listed none but its last.
    """
    folder = os.path.dirname(newest)
    if kept_all:
        oldest_first = sorted(files.list_checkpoints(folder), key=files.number_of)
        rotating = [p for p in oldest_first if files.number_of(p) <= files.number_of(newest)]
        rotating = [prefix for prefix in rotating if os.path.dirname(prefix) == folder]
    else:
        rotating = files.rotating_checkpoints(newest)
    surplus = rotating[:-keep]
    if surplus:
        logger().warning(
            "Keeping %d of the run's %d checkpoints, as asked: the older ones are deleted.",
            keep,
            len(rotating),
        )
    last_kept = files.last_kept_time(folder, rotating, time.time())
    for prefix in surplus:
        if files.saved_time(prefix) > last_kept + every_n_hours * 3600:
            last_kept = files.saved_time(prefix)
        else:
            files.remove_checkpoint(prefix)
    if surplus or kept_all:
        files.write_state(rotating[-keep:])
