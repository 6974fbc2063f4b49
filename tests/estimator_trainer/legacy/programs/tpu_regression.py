"""A regression in the style of TPU programs. It prints what its functions saw, as JSON."""

import json
import sys

import tensorflow as tf

FOLDER = sys.argv[1]
seen = {}


def input_fn(params):
    numbers = tf.data.Dataset.range(8).map(tf.to_float).map(lambda x: ({"x": x}, 3 * x))
    return numbers.repeat().batch(params["batch_size"], drop_remainder=True)


def model_fn(features, labels, mode, params):
    seen.setdefault(mode, []).append(params)
    predictions = tf.get_variable("slope", initializer=0.0) * features["x"]
    if mode == tf.estimator.ModeKeys.PREDICT:
        return tf.contrib.tpu.TPUEstimatorSpec(mode, predictions={"y": predictions})
    loss = tf.losses.mean_squared_error(labels, predictions)
    step = tf.train.get_global_step()

    def write_summary(losses):
        summary = tf.contrib.summary
        writer = summary.create_file_writer(FOLDER + "/host")
        with writer.as_default(), summary.always_record_summaries():
            summary.scalar("host_loss", losses[0], step=step)
            return summary.all_summary_ops()

    def metric_fn(truth, guess):
        return {"error": tf.metrics.mean_absolute_error(truth, guess)}

    def scaffold_fn():
        seen["scaffolds"] = seen.get("scaffolds", 0) + 1
        return tf.train.Scaffold()

    optimizer = tf.contrib.tpu.CrossShardOptimizer(tf.train.GradientDescentOptimizer(0.01))
    return tf.contrib.tpu.TPUEstimatorSpec(
        mode,
        loss=loss,
        train_op=optimizer.minimize(loss, step),
        eval_metrics=(metric_fn, {"truth": labels, "guess": predictions}),
        scaffold_fn=scaffold_fn,
        host_call=(write_summary, [tf.reshape(loss, [1])]) if mode == "train" else None,
    )


def serving_input_fn():
    features = {"x": tf.placeholder(tf.float32, [None])}
    return tf.estimator.export.ServingInputReceiver(features, features)


config = tf.contrib.tpu.RunConfig(
    model_dir=FOLDER, tpu_config=tf.contrib.tpu.TPUConfig(iterations_per_loop=5, num_shards=8)
)
estimator = tf.contrib.tpu.TPUEstimator(
    model_fn,
    config=config,
    params={"own": 1},
    use_tpu=False,
    train_batch_size=8,
    eval_batch_size=4,
    predict_batch_size=2,
)
tf.logging.set_verbosity(tf.logging.INFO)
estimator.train(input_fn, max_steps=3)
seen["error"] = float(estimator.evaluate(input_fn, steps=2)["error"])
seen["first"] = float(next(estimator.predict(input_fn))["y"])
export = estimator.export_saved_model(FOLDER + "/export", serving_input_fn)

with tf.Session(graph=tf.Graph()) as session:
    signature = tf.saved_model.loader.load(session, ["serve"], export).signature_def
    serving = signature["serving_default"]
    answer = session.run(serving.outputs["y"].name, {serving.inputs["x"].name: [1, 1, 1]})
    seen["served"] = answer.tolist()

(events,) = tf.gfile.Glob(FOLDER + "/host/events*")
seen["host_calls"] = sum(len(e.summary.value) for e in tf.train.summary_iterator(events))
print(json.dumps(seen))
