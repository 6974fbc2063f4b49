"""Sources (records, folders, metadata) -> pieces -> cached features -> input_fn."""
