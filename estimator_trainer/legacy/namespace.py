"""The source of an old package that held nothing but other packages, which have rows in `layout`."""
