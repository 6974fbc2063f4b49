"""Serving names that still exist, under their old address."""

from typing import Any

__all__ = ["borrow"]


def borrow(namespace: dict[str, Any], source: object, names: str) -> list[str]:
    """Puts attributes of `source` into a module's `namespace`, and lists them for its `__all__`.

    `names` is separated by white space. `old=new` serves the attribute `new` as `old`.
    """
    served = []
    for entry in names.split():
        old, _, new = entry.partition("=")
        namespace[old] = getattr(source, new or old)
        served.append(old)
    return served
