"""A text classifier run as a tf.contrib.learn Experiment, in the style of 2017.

    learn_experiment.py FOLDER STEPS...

Trains up to each step in turn, evaluates, exports, and prints the figures as JSON.
"""

import json
import sys

import numpy as np
import tensorflow as tf
from tensorflow.contrib import layers, learn
from tensorflow.contrib.learn.python.learn import learn_runner
from tensorflow.contrib.learn.python.learn.estimators import model_fn as model_fn_lib
from tensorflow.contrib.learn.python.learn.utils import saved_model_export_utils

TEXTS = ["a fine film", "a dull film", "fine work", "dull and slow", "fine", "slow"]
WORDS = learn.preprocessing.VocabularyProcessor(3)
IDS = np.array(list(WORDS.fit_transform(TEXTS)))


def seeded(shape, dtype, partition_info=None):
    return np.random.RandomState(1).normal(0, 0.3, shape).astype(np.float32)


def input_fn():
    return {"ids": tf.constant(IDS)}, tf.constant([1, 0, 1, 0, 1, 0])


def model_fn(features, labels, mode, params):
    bag = layers.bow_encoder(
        features["ids"], len(WORDS.vocabulary_), params.width, initializer=seeded
    )
    logits = layers.linear(bag, 2, weights_initializer=seeded)
    predictions = {"classes": tf.argmax(logits, 1), "logits": logits}
    if mode == learn.ModeKeys.INFER:
        return model_fn_lib.ModelFnOps(mode, predictions)
    loss = tf.losses.sparse_softmax_cross_entropy(labels, logits)
    step = tf.contrib.framework.get_global_step()
    train_op = layers.optimize_loss(loss, step, params.rate, "Adam")
    return model_fn_lib.ModelFnOps(mode, predictions, loss, train_op)


def experiment_fn(run_config, hparams):
    serving = learn.utils.build_default_serving_input_fn({"ids": tf.constant(IDS)})
    accuracy = learn.MetricSpec(tf.contrib.metrics.streaming_accuracy, prediction_key="classes")
    return learn.Experiment(
        learn.Estimator(model_fn, config=run_config, params=hparams),
        input_fn,
        input_fn,
        eval_metrics={"accuracy": accuracy},
        train_steps=hparams.steps,
        eval_steps=1,
        export_strategies=saved_model_export_utils.make_export_strategy(serving, exports_to_keep=1),
    )


figures = []
for steps in sys.argv[2:]:
    metrics, (export,) = learn_runner.run(
        experiment_fn,
        run_config=learn.RunConfig(model_dir=sys.argv[1]),
        hparams=tf.contrib.training.HParams(width=3, rate=0.05, steps=0).parse("steps=" + steps),
    )
    served = tf.contrib.predictor.from_saved_model(export)({"ids": IDS[:1]})
    metrics["served_logit"] = served["logits"][0, 1]
    figures.append({name: float(value) for name, value in metrics.items()})
print(json.dumps(figures, sort_keys=True))
