"""Which layout of feature columns a stored run was trained with.

Layout 2 is TensorFlow 1.15's, and a graph that has it carries a mark. Runs of release 0.2.0 have
layout 1, and keep it when they are resumed, since their weights depend on it:

- `contrib.learn` orders and names `tf.feature_column`'s columns as it does contrib's own.
- A `one_hot_column` is named `x_indicator`.
- `combiner=None` is the sum.
"""

import os
import re

import tensorflow.compat.v1 as tf

from estimator_trainer import storage
from estimator_trainer.checkpoints.files import checkpoint_shapes
from estimator_trainer.errors import UserError
from estimator_trainer.graph.model import current_checkpoint, current_config
from estimator_trainer.logs import logger

__all__ = ["has_first_layout"]

_CHOICE_VARIABLE = "ESTIMATOR_TRAINER_COLUMN_LAYOUT"
_MARK = "estimator_trainer_column_layout_2"
_ANSWER = ("estimator_trainer", "column_layout")
_LAST_GRAPH_VERSION_OF_1_15 = 134
_LAYOUT_2_SCOPES = ("dnn/input_from_feature_columns/input_layer/", "linear/linear_model/")


def has_first_layout(*, must_know: bool = False) -> bool:
    """Whether the default graph is being built for a checkpoint that has layout 1.

    Where its files don't tell, this warns and takes layout 2, or with `must_know` raises.
    """
    if current_config() is None:
        return False
    answer = tf.get_collection_ref(_ANSWER)
    is_first_call = not answer
    if is_first_call:
        checkpoint = current_checkpoint()
        answer += checkpoint, _stored_layout(checkpoint) if checkpoint else 2
    checkpoint, layout = answer
    if layout is None:
        problem = (
            f"{checkpoint} has no .meta file or graph.pbtxt to tell how its feature columns are "
            f"laid out. Put one back, or set {_CHOICE_VARIABLE} to 1 if release 0.2.0 of "
            "estimator-trainer trained it, and otherwise to 2."
        )
        if must_know:
            raise UserError(problem)
        if is_first_call:
            logger().warning("%s Taking 2, which is TensorFlow 1.15's.", problem)
    if is_first_call and layout != 1 and not tf.get_default_graph().finalized:
        with tf.init_scope(), tf.name_scope(None):
            tf.no_op(_MARK)
    return layout == 1


def _stored_layout(checkpoint: str) -> int | None:
    if meta := storage.read_bytes(f"{checkpoint}.meta"):
        version = tf.MetaGraphDef.FromString(meta).meta_info_def.tensorflow_version
        return 2 if _MARK.encode() in meta or not version.startswith("2.") else 1
    graph = storage.read_bytes(os.path.join(os.path.dirname(checkpoint), "graph.pbtxt")) or b""
    if producer := re.search(rb"^versions {\s+producer: (\d+)", graph, re.MULTILINE):
        is_from_1_15 = int(producer[1]) <= _LAST_GRAPH_VERSION_OF_1_15
        return 2 if _MARK.encode() in graph or is_from_1_15 else 1
    if any(name.startswith(_LAYOUT_2_SCOPES) for name in checkpoint_shapes(checkpoint)):
        return 2
    choice = os.environ.get(_CHOICE_VARIABLE)
    return int(choice) if choice in ("1", "2") else None
