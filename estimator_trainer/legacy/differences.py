"""The differences from TensorFlow 1.15 that remain: `--check` lists them, and a run logs them.

Names are dotted, without `tensorflow.` or `compat.v1.`. This module loads no TensorFlow.
"""

import dataclasses
import functools
import logging

__all__ = ["DIFFERENCES", "Difference", "log", "of"]


@dataclasses.dataclass(frozen=True)
class Difference:
    """What a program gets today, where 1.15 gave something else."""

    names: str
    """The functions and classes that it concerns, separated by white space. Empty if only a run
    can tell."""
    text: str
    """What differs, and what to do if anything can be done."""
    argument: str | None = None
    """If set, only a call that passes this argument is concerned."""


def _each(prefix: str, names: str) -> str:
    return " ".join(prefix + name for name in names.split())


DIFFERENCES: dict[str, Difference] = {
    "connected_components": Difference(
        "contrib.image.connected_components",
        "contrib.image.connected_components runs in Python, so its graph cannot be exported.",
    ),
    "cudnn_kernels": Difference(
        _each("contrib.cudnn_rnn.Cudnn", "GRU LSTM RNNRelu RNNTanh"),
        "A cuDNN layer has canonical kernels and no opaque_kernel. Its weights load from an old "
        "checkpoint, but not their optimizer's state.",
    ),
    "ctc_gradient": Difference(
        "nn.ctc_loss_v2",
        "nn.ctc_loss_v2 with dense labels gives no gradient to the frames past logit_length.",
    ),
    "graph_seed": Difference(
        "set_random_seed random.set_random_seed",
        "A graph's seed makes runs repeat, but with other random numbers. Only an op with a seed "
        "of its own draws the old ones.",
    ),
    "soft_nms": Difference(
        "image.non_max_suppression_with_scores",
        "With soft_nms_sigma, a box that overlaps by more than iou_threshold gets a lower score, "
        "and is not dropped.",
        "soft_nms_sigma",
    ),
    "iterator_input": Difference(
        "", "contrib.learn reads an iterator x to its end before the first step."
    ),
    "repeated_rows": Difference(
        "contrib.opt.VariableClippingOptimizer",
        "VariableClippingOptimizer clips a row once, even if a sparse gradient repeats it.",
    ),
    "short_batch": Difference(
        "", "contrib.learn's fit fills an epoch's last batch from the next epoch."
    ),
    "vocabulary_file": Difference(
        "", "VocabularyProcessor.save writes JSON, which TensorFlow 1.15 cannot restore."
    ),
}


def of(name: str) -> list[Difference]:
    """The differences of a name such as `tensorflow.compat.v1.nn.dropout`."""
    path = name.removeprefix("tensorflow.").removeprefix("compat.v1.")
    return [row for row in DIFFERENCES.values() if path in row.names.split()]


@functools.cache
def log(key: str) -> None:
    """Warns, once in a process, that the program has met the row `key`."""
    logging.getLogger("tensorflow").warning("Unlike TensorFlow 1.15: %s", DIFFERENCES[key].text)
