"""Times `fit` of a Keras text classifier: an embedding, a convolution over time, and Adam."""

import json
import time

import numpy as np
from tensorflow import keras

WARM_UP_STEPS, TIMED_STEPS = 5, 30
BATCH_SIZE, LENGTH, VOCABULARY = 32, 400, 20000

model = keras.Sequential(
    [
        keras.layers.Embedding(VOCABULARY, 100, input_length=LENGTH),
        keras.layers.Dropout(0.2),
        keras.layers.Conv1D(128, 3, activation="relu"),
        keras.layers.GlobalMaxPooling1D(),
        keras.layers.Dense(128, activation="relu"),
        keras.layers.Dense(1, activation="sigmoid"),
    ]
)
model.compile("adam", "binary_crossentropy", ["accuracy"])

random, times = np.random.RandomState(0), []
reviews = random.zipf(1.2, (BATCH_SIZE * (WARM_UP_STEPS + TIMED_STEPS), LENGTH)) % VOCABULARY
clock = keras.callbacks.LambdaCallback(
    on_batch_end=lambda batch, logs: times.append(time.perf_counter())
)
model.fit(reviews, reviews[:, 0] % 2, BATCH_SIZE, verbose=0, callbacks=[clock])
print(json.dumps({"secs_per_step": float(np.mean(np.diff(times)[-TIMED_STEPS:]))}))
