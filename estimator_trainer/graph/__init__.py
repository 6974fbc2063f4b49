"""Calling `input_fn` and `model_fn` in a new graph, and opening its session."""
