"""The source of an old package whose every name has a row of its own in `layout`."""
