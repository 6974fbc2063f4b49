"""`tf.contrib.graph_editor`: select parts of a graph, copy them, and reconnect them."""

from .._borrow import borrow_all
from . import editing, selection

__all__ = borrow_all(globals(), editing, selection)
select = selection
reroute = transform = edit = editing
subgraph = util = selection
