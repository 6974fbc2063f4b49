import json
import runpy
from pathlib import Path

import pytest
import tensorflow.compat.v1 as tf

import estimator_trainer as et


def receiver_fn():
    value = tf.placeholder(tf.float32, [None])
    return et.export.TensorServingInputReceiver(value, value)


def exported_weights(folder):
    exports = sorted(folder.iterdir())
    return [tf.train.load_variable(et.find_checkpoint(export), "weight") for export in exports]


def run(counter, max_steps, exporters, throttle_secs=0):
    return et.train_and_evaluate(
        counter.make(save_checkpoints_steps=1),
        et.TrainSpec(counter.endless, max_steps),
        et.EvalSpec(counter.finite, exporters=exporters, throttle_secs=throttle_secs),
    )


def test_each_exporter_keeps_its_own_choice(counter):
    exporters = [
        et.LatestExporter("latest", receiver_fn, exports_to_keep=2),
        et.FinalExporter("final", receiver_fn),
        et.BestExporter("best", receiver_fn),
    ]
    metrics, exports = run(counter, 3, exporters)
    assert metrics == {"loss": 3, "global_step": 3}
    assert [type(export) for export in exports] == [bytes, bytes, type(None)]
    kept = {path.name: exported_weights(path) for path in (counter.folder / "export").iterdir()}
    assert kept == {"latest": [2, 3], "final": [3], "best": [1]}
    assert run(counter, 4, et.BestExporter("best", receiver_fn))[1] == [None]
    assert run(counter, 4, None) == (None, None)


def test_throttling_skips_checkpoints_but_never_the_last(counter):
    run(counter, 4, None, throttle_secs=600)
    assert list(et.summaries.read_metrics(str(counter.folder / "eval"))) == [1, 4]


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        ({"input_fn": 1}, TypeError),
        ({"steps": 0}, ValueError),
        ({"throttle_secs": -1}, ValueError),
        ({"exporters": ["a"]}, TypeError),
        ({"exporters": [et.FinalExporter("a", receiver_fn)] * 2}, ValueError),
    ],
)
def test_a_bad_eval_spec_is_named(arguments, error):
    with pytest.raises(error, match=next(iter(arguments))):
        et.EvalSpec(**{"input_fn": receiver_fn, **arguments})


def test_the_example_learns_and_its_export_serves(tmp_path):
    example = runpy.run_path(Path(__file__).parents[3] / "examples/spirals.py")
    example["main"]([str(tmp_path), "--max_steps=200"])
    (export,) = (tmp_path / "export/final").iterdir()
    features, labels = example["spirals"](100, seed=2)
    served = tf.saved_model.load_v2(str(export)).signatures["serving_default"](**features)
    accuracy = et.summaries.read_metrics(str(tmp_path / "eval"))[200]["accuracy"]
    assert (served["class"].numpy() == labels).mean() == pytest.approx(accuracy, abs=0.1)
    assert accuracy > 0.5  # A guess gets a third.


def test_a_best_exporter_judges_each_run_by_itself(counter, tmp_path):
    spec = et.EvalSpec(counter.finite, exporters=et.BestExporter("best", receiver_fn))
    for folder in tmp_path / "first", tmp_path / "second":
        estimator = et.Estimator(counter.model_fn, folder)
        et.train_and_evaluate(estimator, et.TrainSpec(counter.endless, 1), spec)
        assert exported_weights(folder / "export/best") == [1]


def test_a_master_trains_evaluates_and_exports(counter, monkeypatch):
    cluster = {"cluster": {"master": ["127.0.0.1:0"]}, "task": {"type": "master", "index": 0}}
    monkeypatch.setenv("TF_CONFIG", json.dumps(cluster))
    assert run(counter, 2, et.FinalExporter("final", receiver_fn)) is None
    assert list(et.summaries.read_metrics(str(counter.folder / "eval"))) == [1, 2]
    assert exported_weights(counter.folder / "export/final") == [2]
