import os

import numpy as np
import pytest
import tensorflow.compat.v1 as tf

import estimator_trainer as et


def test_an_export_serves_examples_with_its_tables_and_assets(counter, tmp_path):
    vocabulary = tmp_path / "words.txt"
    vocabulary.write_text("zero\none\n")

    def model_fn(features, mode):
        if mode == "train":
            return counter.model_fn(features, mode)
        words = tf.lookup.TextFileInitializer(str(vocabulary), tf.string, -2, tf.int64, -1)
        numbers = tf.lookup.StaticHashTable(words, -1).lookup(features["word"])
        spec = counter.model_fn(tf.cast(numbers, tf.float32), mode)
        output = et.export.RegressionOutput(spec.predictions["sum"])
        return spec._replace(export_outputs={"regress": output})

    estimator = et.Estimator(model_fn, counter.folder)
    features = {"word": tf.io.FixedLenFeature([], tf.string)}
    receiver_fn = et.export.build_parsing_serving_input_receiver_fn(features)
    with pytest.raises(ValueError, match="no checkpoint to export"):
        estimator.export_saved_model(tmp_path / "export", receiver_fn)
    estimator.train(counter.finite)
    folder = estimator.export_saved_model(
        tmp_path / "export", receiver_fn, {"a/b": str(vocabulary)}
    )
    vocabulary.unlink()

    assert os.listdir(tmp_path / "export") == [os.path.basename(folder).decode()]
    assert os.path.isfile(folder + b"/assets.extra/a/b")
    example = tf.train.Example()
    example.features.feature["word"].bytes_list.value.append(b"one")
    loaded = tf.saved_model.load_v2(folder.decode())
    assert set(loaded.signatures) == {"regress", "serving_default"}
    served = loaded.signatures["regress"](tf.constant([example.SerializeToString()]))
    assert served["outputs"].numpy().tolist() == [3]


@pytest.mark.filterwarnings("ignore:.*tf.lite.Interpreter is deprecated")
def test_a_predictors_saved_model_and_tflite_model_give_its_answers(tmp_path):
    def model_fn(features, mode):
        return et.EstimatorSpec(mode, {"y": et.layers.lstm(features["x"], 3, scope="cell")})

    random = np.random.default_rng(0)
    weights = {"cell/kernel": random.normal(size=(5, 12)), "cell/bias": random.normal(size=12)}
    x = random.normal(size=(1, 7, 2)).astype(np.float32)
    with et.Predictor(model_fn, {"x": tf.TensorSpec([1, None, 2])}, weights) as predictor:
        predictor.export_saved_model(tmp_path / "model")
        predictor.export_tflite(tmp_path / "model.tflite")
        with pytest.raises(et.UserError, match="not empty"):
            predictor.export_saved_model(tmp_path)
        expected = predictor({"x": x})["y"]
    saved = tf.saved_model.load_v2(str(tmp_path / "model")).signatures["serving_default"]
    lite = tf.lite.Interpreter(str(tmp_path / "model.tflite")).get_signature_runner()
    for served in saved, lite:
        np.testing.assert_allclose(served(x=x)["y"], expected, atol=1e-5)
