"""Uses of tf.contrib that have no fixed answer in TensorFlow 1.15. Prints what it sees as JSON.

contrib_uses.py FOLDER
"""

import json
import os
import sys

import numpy as np
import tensorflow as tf
from tensorflow.contrib import distributions as ds
from tensorflow.contrib import learn
from tensorflow.examples.tutorials.mnist import input_data

os.chdir(sys.argv[1])
seen = {}


def refusal(function, *arguments):
    try:
        function(*arguments)
    except (ValueError, AttributeError) as error:
        return str(error)


def no_input():
    return {}


def counting_model(features, mode):
    step = tf.train.get_global_step()
    loss = tf.abs(tf.to_float(step) - 3)
    return tf.estimator.EstimatorSpec(mode, loss=loss, train_op=step.assign_add(1))


def experiment(name, **options):
    config = learn.RunConfig(model_dir=name, save_checkpoints_steps=1)
    estimator = tf.estimator.Estimator(counting_model, config=config)
    return learn.Experiment(
        estimator, no_input, no_input, eval_steps=1, eval_delay_secs=0, **options
    )


results = []
by_turns = experiment("turns", train_steps=4, train_steps_per_iteration=2)
by_turns.continuous_train_and_eval(lambda result: results.append(result) or True)
by_turns.continuous_eval(continuous_eval_predicate_fn=lambda r: results.append(r) or True)
seen["evaluated_steps"] = [result and int(result["global_step"]) for result in results]

monitor = learn.monitors.ValidationMonitor(
    input_fn=no_input, eval_steps=1, every_n_steps=1, early_stopping_rounds=2, check_interval_secs=0
)
stopped = experiment("stopped", train_steps=50, train_monitors=[monitor]).train()
seen["early_stopping"] = [float(monitor.best_value), int(stopped.get_variable_value("global_step"))]

processor = learn.preprocessing.VocabularyProcessor.restore("old_vocabulary")
seen["old_vocabulary"] = next(processor.transform(["é c a b"])).tolist()

untrained = learn.LinearRegressor([tf.contrib.layers.real_valued_column("")], "untrained")
seen["refusals"] = {
    "mnist": refusal(input_data.read_data_sets, "absent"),
    "vocabulary": refusal(processor.restore, __file__),
    "untrained": refusal(untrained.predict, np.ones([1, 1])),
    "quantize": refusal(getattr, tf.contrib, "quantize"),
}

with tf.Graph().as_default(), tf.Session() as session:
    tf.set_random_seed(1)
    parts = [ds.Normal(-2.0, 0.5), ds.Normal(2.0, 0.5)]
    chooser = ds.Categorical(probs=[0.25, 0.75])
    samples = {
        "logistic": ds.Logistic(1.0, 0.5).sample(4000),
        "mixture": ds.Mixture(chooser, parts).sample(4000),
        "family": ds.MixtureSameFamily(chooser, ds.Normal([-2.0, 2.0], 0.5)).sample(4000),
        "tril": ds.MultivariateNormalTriL([0.0, 1.0], [[1.0, 0.0], [0.6, 0.8]]).sample(4000)[:, 1],
        "relaxed": ds.RelaxedOneHotCategorical(0.01, probs=[0.2, 0.8]).sample(4000)[:, 1],
        "resampled": tf.contrib.training.resample_at_rate([[0.0, 1.0]], [1000.0, 3000.0])[0],
    }
    seen["moments"] = {
        k: [float(v.mean()), float(v.var())] for k, v in session.run(samples).items()
    }

print(json.dumps(seen))
