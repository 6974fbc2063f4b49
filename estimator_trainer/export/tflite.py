"""From a SavedModel to a TFLite model."""

import tensorflow as tf

from estimator_trainer.writing import atomic_write

__all__ = ["convert_to_tflite"]


def convert_to_tflite(saved_model_dir: str, file: str, quantize: bool = False) -> None:
    """Keeps the signatures and their free dimensions, and uses built-in ops only."""
    converter = tf.lite.TFLiteConverter.from_saved_model(saved_model_dir)
    converter.optimizations = [tf.lite.Optimize.DEFAULT] if quantize else []
    model = converter.convert()
    with atomic_write(file) as output:
        output.write(model)
