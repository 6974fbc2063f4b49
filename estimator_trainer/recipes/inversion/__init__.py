"""Inversion: a generator rebuilds the spectrogram from a network's activations."""
