"""The parts that any task's input is made of: files, tables, records, batches and queues."""
