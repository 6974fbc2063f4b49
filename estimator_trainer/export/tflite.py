"""From a SavedModel to a TFLite model."""

import tensorflow as tf

from estimator_trainer.export.saved_model import draft_of

__all__ = ["convert_to_tflite"]


def convert_to_tflite(saved_model_dir: str, file: str, quantize: bool = False) -> None:
    """Keeps the signatures and their free dimensions, and uses built-in ops only."""
    converter = tf.lite.TFLiteConverter.from_saved_model(saved_model_dir)
    converter.optimizations = [tf.lite.Optimize.DEFAULT] if quantize else []
    model = converter.convert()
    with draft_of(file) as draft, tf.io.gfile.GFile(draft, "wb") as output:
        output.write(model)
