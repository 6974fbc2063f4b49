import functools

import numpy as np
import pytest
import tensorflow.compat.v1 as tf

import estimator_trainer as et


def test_steps_are_more_steps_and_max_steps_is_the_last(counter):
    estimator = counter.make()
    estimator.train(counter.endless, steps=3).train(counter.endless, steps=2)
    estimator.train(counter.endless, max_steps=7).train(counter.endless, max_steps=6)
    assert estimator.get_variable_value("weight") == 7
    assert estimator.get_variable_names() == ["global_step", "weight"]
    assert counter.steps() == [0, 3, 5, 7]
    assert tf.executing_eagerly()


def test_training_ends_with_the_input_and_leaves_the_usual_files(counter):
    et.Estimator(counter.model_fn, counter.folder).train(counter.finite)
    names = {path.name.split(".tfevents")[0] for path in counter.folder.iterdir()}
    parts = ["index", "meta", "data-00000-of-00001"]
    checkpoints = {f"model.ckpt-{step}.{part}" for step in (0, 2) for part in parts}
    assert names == {"checkpoint", "graph.pbtxt", "events.out", *checkpoints}


def test_functions_get_only_the_arguments_that_they_name(counter):
    seen = {}

    def input_fn(extra, params, mode, input_context):
        seen.update(extra=extra, mode=mode, start=input_context.start_step, seed=input_context.seed)
        params["a"].append("changed")
        return tf.constant([1.0]), None

    def model_fn(mode, features, params, config):
        seen.update(params=params, folder=config.model_dir)
        return counter.model_fn(features, mode)

    estimator = et.Estimator(model_fn, counter.folder, et.RunConfig(tf_random_seed=5), {"a": []})
    for _ in range(2):
        estimator.train(functools.partial(input_fn, 7), steps=3)
    assert seen == {
        "extra": 7,
        "mode": "train",
        "start": 3,
        "seed": 5,
        "params": {"a": []},
        "folder": str(counter.folder),
    }


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"model_fn": None}, "model_fn is None"),
        ({"model_fn": lambda labels: 0}, "lacks the argument features"),
        ({"model_fn": lambda features, x: 0}, "unknown argument x"),
        ({"params": {"a": 1}}, "lacks the argument params"),
        ({"config": "x"}, "Pass a RunConfig"),
        ({"config": et.RunConfig("a"), "model_dir": "b"}, "'b' and its RunConfig has 'a'"),
        ({"warm_start_from": 1}, "warm_start_from"),
    ],
)
def test_a_bad_constructor_argument_is_named(counter, arguments, message):
    with pytest.raises(ValueError, match=message):
        et.Estimator(**{"model_fn": counter.model_fn, "model_dir": counter.folder, **arguments})


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"steps": 1, "max_steps": 1}, "steps=1 and max_steps=1"),
        ({"steps": 0}, "steps=0"),
        ({"max_minutes": float("nan")}, "max_minutes=nan"),
        ({"input_fn": lambda: (1, 2, 3)}, "gave 3 items"),
        ({"input_fn": lambda: (1, 2)}, "labels to model_fn"),
    ],
)
def test_a_bad_train_argument_is_named(counter, arguments, message):
    with pytest.raises(ValueError, match=message):
        counter.make().train(**{"input_fn": counter.finite, **arguments})


def test_evaluate_takes_a_name_a_checkpoint_and_added_metrics(counter):
    estimator = counter.make(save_checkpoints_steps=2).train(counter.endless, steps=4)
    estimator = et.add_metrics(estimator, lambda features: {"mean": tf.metrics.mean(features)})
    assert estimator.evaluate(counter.finite) == {"loss": 4, "mean": 2, "global_step": 4}
    earlier = counter.folder / "model.ckpt-2"
    result = estimator.evaluate(counter.finite, 1, checkpoint_path=earlier, name="old")
    assert result == {"loss": 2, "mean": 1.5, "global_step": 2}
    stored = et.summaries.read_metrics(str(counter.folder / "eval_old"))
    assert stored == {2: {"loss": 2, "mean": 1.5}}


def test_a_keras_metric_starts_afresh_and_needs_no_place_in_the_checkpoint(counter):
    def metrics(features):
        mean = tf.compat.v2.keras.metrics.Mean()
        mean.update_state(features)
        return {"mean": mean}

    estimator = et.add_metrics(counter.make().train(counter.finite), metrics)
    assert estimator.evaluate(counter.finite)["mean"] == 2


def test_the_loss_metric_can_be_replaced_but_not_by_its_own_name(counter):
    def with_metric(key):
        return et.add_metrics(counter.make(), lambda features: {key: tf.metrics.mean(features)})

    assert with_metric(et.LOSS_OVERRIDE).evaluate(counter.finite) == {"loss": 2, "global_step": 0}
    with pytest.raises(ValueError, match="reports 'loss' itself"):
        with_metric("loss").evaluate(counter.finite)


def test_predict_yields_examples_or_batches_and_leaves_the_caller_eager(counter):
    estimator = counter.make().train(counter.endless, steps=10)
    examples = estimator.predict(counter.finite, ["sum"])
    assert next(examples) == {"sum": 11} and tf.executing_eagerly()
    assert list(examples) == [{"sum": 12}, {"sum": 13}]
    batches = estimator.predict(counter.finite, yield_single_examples=False)
    assert [batch["echo"].tolist() for batch in batches] == [[1, 2], [3]]
    with pytest.raises(ValueError, match="matches no prediction"):
        next(estimator.predict(counter.finite, ["other"]))


def test_a_scaffold_initialises_and_the_specs_hooks_run(counter, at_step):
    calls = []

    def model_fn(features, mode):
        spec = counter.model_fn(features, mode)
        start = tf.trainable_variables()[0].assign(100.0)
        return spec._replace(
            scaffold=tf.train.Scaffold(init_fn=lambda _, session: session.run(start)),
            **{
                field: [at_step(1, functools.partial(calls.append, field))]
                for field in spec._fields
                if field.endswith("hooks")
            },
        )

    estimator = et.Estimator(model_fn, counter.folder).train(counter.endless, steps=1)
    assert estimator.evaluate(counter.finite)["loss"] == 101
    next(estimator.predict(counter.finite))
    assert calls == [
        f"{k}_hooks" for k in ("training", "training_chief", "evaluation", "prediction")
    ]


def test_a_predictor_is_built_once_from_a_checkpoint_or_arrays(counter):
    counter.make().train(counter.endless, steps=2)
    builds = []

    def model_fn(features, mode):
        builds.append(mode)
        return counter.model_fn(features["x"], mode)

    for weights in counter.folder, {"weight": np.float32(2)}:
        with et.Predictor(model_fn, {"x": tf.TensorSpec([None])}, weights) as predictor:
            assert [predictor({"x": [x]})["sum"][0] for x in (1, 5)] == [3, 7]
    assert builds == ["infer", "infer"]


def test_a_user_error_from_a_generator_comes_out_as_itself(counter):
    def examples():
        yield [1.0]
        raise et.UserError("Cannot read a.wav.")

    with pytest.raises(et.UserError, match=r"^Cannot read a\.wav\.$"):
        counter.make().train(lambda: tf.data.Dataset.from_generator(examples, tf.float32, [1]))


def test_a_model_fn_may_have_keyword_only_options_of_its_own(counter):
    def model_fn(features, mode, *, offset=10.0):
        return counter.model_fn(features + offset, mode)

    assert next(et.Estimator(model_fn, counter.folder).predict(counter.finite))["echo"] == 11


def test_resource_variables_and_their_updates_serve_as_tensors(counter):
    def model_fn(features, mode):
        weight = tf.compat.v2.Variable(3.0, name="weight")
        train_op = tf.assign_add(tf.train.get_global_step(), 1)
        return et.EstimatorSpec(mode, {"w": weight}, weight, train_op, {"w": (weight, tf.no_op())})

    estimator = et.Estimator(model_fn, counter.folder).train(counter.endless, steps=2)
    assert estimator.evaluate(counter.finite, 1) == {"loss": 3, "w": 3, "global_step": 2}
    assert next(estimator.predict(counter.finite, yield_single_examples=False)) == {"w": 3}


def test_unnamed_keras_layers_have_the_same_names_in_every_graph(counter):
    def model_fn(features, mode):
        loss = tf.reduce_sum((tf.compat.v2.keras.layers.Dense(1)(features[None]) - 5) ** 2)
        step = tf.train.get_global_step()
        train_op = tf.train.GradientDescentOptimizer(0.1).minimize(loss, step)
        return et.EstimatorSpec(mode, loss=loss, train_op=train_op)

    estimator = et.Estimator(model_fn, counter.folder)
    estimator.train(counter.endless, steps=1).train(counter.endless, steps=20)
    assert estimator.get_variable_names() == ["dense/bias", "dense/kernel", "global_step"]
    assert estimator.evaluate(counter.endless, 1)["loss"] < 1e-6
