"""`tf.contrib.checkpoint`: checkpoints of objects."""

import tensorflow.compat.v1 as tf
from tensorflow.python.checkpoint import checkpoint
from tensorflow.python.trackable import autotrackable, base, data_structures

from estimator_trainer.legacy.contrib._borrow import borrow

__all__ = borrow(globals(), tf.train, "CheckpointManager")
__all__ += borrow(globals(), autotrackable, "Checkpointable=AutoTrackable")
__all__ += borrow(globals(), base, "CheckpointableBase=Trackable")
__all__ += borrow(globals(), checkpoint, "list_objects object_metadata")
__all__ += borrow(globals(), data_structures, "List Mapping NoDependency")
