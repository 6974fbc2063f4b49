"""Decoding, resampling and spectrograms, shared by every audio task."""
