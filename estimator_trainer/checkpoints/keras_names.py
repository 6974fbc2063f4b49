"""The two spellings of a Keras recurrent layer's variables.

TensorFlow 1.15 wrote `lstm/kernel` where later releases write `lstm/lstm_cell/kernel`.
"""

import re
from collections.abc import Iterable

_CELL_SCOPE = re.compile(r"(?<=/)(lstm|gru|simple_rnn)_cell(_\d+)?/")


def other_spelling(name: str, stored: Iterable[str]) -> str | None:
    """The one name among `stored` that differs from `name` only in that way."""
    old = _as_in_1_15(name)
    matches = [other for other in stored if other == old or _as_in_1_15(other) == name]
    return matches[0] if len(matches) == 1 else None


def _as_in_1_15(name: str) -> str:
    return _CELL_SCOPE.sub("", name).replace("conv_lstm", "conv_lst_m")
