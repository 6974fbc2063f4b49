"""What an `Estimator` does: training, evaluation, prediction and export."""
