"""The names that a Keras layer's variables have in a checkpoint that another Keras wrote.

TensorFlow 1.15 wrote `lstm/kernel` where tf-keras writes `lstm/lstm_cell/kernel`, and their rules
for a layer's automatic name differ.
"""

import collections
import re
from collections.abc import Collection

import tensorflow.compat.v1 as tf

_CELL_SCOPE = re.compile(r"(?<=/)(lstm|gru|simple_rnn)_cell(_\d+)?/")
_RENAMINGS = ("estimator_trainer", "renamings")


def note_other_name(part: str, other: str) -> None:
    """Records that `part` of the default graph's variable names may be stored as `other`."""
    if part != other and not tf.executing_eagerly():
        tf.get_collection_ref(_RENAMINGS).append((part, other))


def renamed(graph: tf.Graph, names: Collection[str]) -> dict[str, str]:
    """Each of `names`, with the parts that `note_other_name` recorded replaced."""
    others = dict(graph.get_collection(_RENAMINGS))
    if not others:
        return {name: name for name in names}
    parts = "|".join(map(re.escape, sorted(others, key=len, reverse=True)))
    pattern = re.compile(rf"(?<![^/_])({parts})(?![^/_])")
    return {name: pattern.sub(lambda match: others[match[1]], name) for name in names}


def other_spellings(
    graph: tf.Graph, names: Collection[str], stored: Collection[str]
) -> dict[str, str]:
    """For those of `names` that are among `stored` under another spelling, that spelling."""
    if all(name in stored for name in names):
        return {}
    own = _matched({name: name for name in names}, stored)
    other = _matched(renamed(graph, names), stored)
    # `dense_1` may stand for the stored `dense` while another layer's is stored as `dense_1`, so a
    # whole naming is chosen: the recorded one only if it finds more, and loses none.
    found = other if other.keys() > own.keys() else own
    return {name: key for name, key in found.items() if key != name}


def _matched(wanted: dict[str, str], stored: Collection[str]) -> dict[str, str]:
    """The stored name for each key of `wanted`, where only the scope of a cell may differ."""
    spare = set(stored) - set(wanted.values())
    by_old_name = collections.defaultdict(list)
    for key in spare:
        by_old_name[_as_in_1_15(key)].append(key)
    found = {}
    for name, key in wanted.items():
        old = _as_in_1_15(key)
        matches = [key] if key in stored else [old] if old in spare else by_old_name[key]
        if len(matches) == 1:
            found[name] = matches[0]
    claims = collections.Counter(found.values())
    return {name: key for name, key in found.items() if claims[key] == 1}


def _as_in_1_15(name: str) -> str:
    return _CELL_SCOPE.sub("", name).replace("conv_lstm", "conv_lst_m")
