"""Decoding, resampling and spectrograms, shared by every audio task."""

#: The modules that tasks may import. Each has its own `__all__`.
__all__ = [
    "constant_q",
    "decode",
    "devices",
    "effects",
    "faults",
    "sources",
    "spec_augment",
    "spectrogram",
    "spectrogram_graph",
    "track",
]
