"""Showing results to people: HTML pages, piano-roll pictures and tables of notes.

`__init__.pyi` lists the names. They are imported on first use, so one page loads no other's needs.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
