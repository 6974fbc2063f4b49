"""The table of configs, the model families behind it, and the one `model_fn` over them."""
