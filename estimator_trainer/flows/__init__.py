"""What an `Estimator` does: training, evaluation, following a run, prediction and exporters."""
