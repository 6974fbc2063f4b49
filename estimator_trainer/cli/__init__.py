"""What every command shares: flags, errors as one line, and starting TensorFlow."""

#: The modules that tasks may import. Each has its own `__all__`.
__all__ = ["command", "flags", "runtime"]
