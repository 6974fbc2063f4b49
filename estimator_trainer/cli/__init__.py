"""What every command shares: flags, errors as one line, and starting TensorFlow."""
