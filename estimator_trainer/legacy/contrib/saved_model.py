"""`tf.contrib.saved_model`: finding a signature in an export."""

from typing import Any

__all__ = ["get_signature_def_by_key"]


def get_signature_def_by_key(meta_graph_def: Any, signature_def_key: str) -> Any:
    """The signature of that name."""
    signatures = meta_graph_def.signature_def
    if signature_def_key not in signatures:
        raise ValueError(f"The model has {sorted(signatures)}, and no {signature_def_key!r}.")
    return signatures[signature_def_key]
