"""The input pipeline: pieces -> cached features and labels -> `input_fn`."""
