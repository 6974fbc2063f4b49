"""Times the training steps of a small BERT. It needs the package bert-tensorflow on PYTHONPATH."""

import json
import tempfile
import time

import numpy as np
import tensorflow as tf
from bert import modeling, run_classifier

WARM_UP_STEPS, TIMED_STEPS = 5, 30
BATCH_SIZE, LENGTH = 16, 64


class Clock(tf.train.SessionRunHook):
    def __init__(self):
        self.times = []

    def after_run(self, run_context, run_values):
        self.times.append(time.perf_counter())


def input_fn(params):
    words = np.random.RandomState(0).randint(1000, size=(256, LENGTH)).astype(np.int32)
    features = {
        "input_ids": words,
        "input_mask": np.ones_like(words),
        "segment_ids": np.zeros_like(words),
        "label_ids": words[:, 0] % 2,
    }
    rows = tf.data.Dataset.from_tensor_slices(features)
    return rows.repeat().batch(params["batch_size"], drop_remainder=True)


network = modeling.BertConfig(
    1000, hidden_size=128, num_hidden_layers=2, num_attention_heads=2, intermediate_size=512
)
model_fn = run_classifier.model_fn_builder(network, 2, None, 1e-4, 1000, 10, False, False)
with tempfile.TemporaryDirectory() as folder:
    config = tf.contrib.tpu.RunConfig(model_dir=folder)
    estimator = tf.contrib.tpu.TPUEstimator(
        model_fn, config=config, use_tpu=False, train_batch_size=BATCH_SIZE
    )
    clock = Clock()
    estimator.train(input_fn, [clock], steps=WARM_UP_STEPS + TIMED_STEPS)
print(json.dumps({"secs_per_step": float(np.mean(np.diff(clock.times)[-TIMED_STEPS:]))}))
