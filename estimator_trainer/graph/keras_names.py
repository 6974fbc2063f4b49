"""The same names for Keras layers in every graph, so that a checkpoint fits them all."""

import collections
import contextlib
import sys
from collections.abc import Iterator

__all__ = ["fresh_keras_names"]

_STATE = "keras.src.backend.common.global_state"
_COUNTS = "object_name_uids"
_SEED = "global_seed_generator"


@contextlib.contextmanager
def fresh_keras_names() -> Iterator[None]:
    """Numbers unnamed layers from the start: `dense`, `dense_1`, and so on.

    Keras 2 counted them in each graph, and Keras 3 counts through the whole process. Its only
    public reset, `clear_session`, also drops the dtype policy and fails inside a graph.
    """
    state = sys.modules.get(_STATE)
    if state is None:  # Keras has counted nothing yet, and importing it takes seconds.
        yield
        return
    earlier = {key: state.get_global_attribute(key) for key in (_COUNTS, _SEED)}
    state.set_global_attribute(_COUNTS, collections.defaultdict(int))
    state.set_global_attribute(_SEED, None)  # It holds a variable, which belongs to one graph.
    try:
        yield
    finally:
        for key, value in earlier.items():
            state.set_global_attribute(key, value)
