"""The parts that any task's input is made of: files, tables, records, batches and queues."""

#: The modules that tasks may import. Each has its own `__all__`.
__all__ = ["batches", "examples", "files", "order", "patterns", "tables", "tfrecord", "workers"]
