"""What drives an `Estimator` from outside: `train_and_evaluate`, exporters, and hooks on it."""
