"""`Estimator`, with the one training loop and its hooks, the one evaluation loop and prediction."""
