"""A run's folder, and the steps that every task shares. See docs/training/tasks.md.

Importing this package imports no TensorFlow: that waits until something is trained or scored.
"""

#: The modules that tasks may import. Each has its own `__all__`.
__all__ = ["figures", "flags", "settings"]
