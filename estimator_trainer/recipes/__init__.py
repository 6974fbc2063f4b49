"""Tasks on the trainer. Each is an `input_fn`, a `model_fn` and a command."""
