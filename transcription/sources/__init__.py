"""Where pieces come from: recordings, labels, and the data sets that `--examples_path` names."""
