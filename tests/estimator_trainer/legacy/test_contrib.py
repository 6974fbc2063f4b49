"""Whole programs in the styles of tf.contrib. Single names are compared in `recorded/`."""

import json
import math
from pathlib import Path

import pytest

PROGRAMS = Path(__file__).parent / "programs"

# What TensorFlow 1.15.5 prints for `PROGRAM FOLDER 3 6`.
ORIGINAL_FIGURES = {
    "slim_convnet.py": [
        {"accuracy": 0.375, "loss": 1.364905, "step": 3},
        {"accuracy": 0.625, "loss": 0.678939, "step": 6},
    ],
    "learn_experiment.py": [
        {"accuracy": 0.833333, "global_step": 3, "loss": 0.548450, "served_logit": 0.202248},
        {"accuracy": 1.0, "global_step": 6, "loss": 0.400453, "served_logit": 0.183949},
    ],
}

# A vocabulary of three words, as TensorFlow 1.15.5 saved it.
OLD_VOCABULARY = (
    b"\x80\x03ctensorflow.contrib.learn.python.learn.preprocessing.text\nVocabularyProcessor\nq\x00"
    b")\x81q\x01}q\x02(X\x13\x00\x00\x00max_document_lengthq\x03K\x03X\r\x00\x00\x00min_frequency"
    b"q\x04K\x01X\x0b\x00\x00\x00vocabulary_q\x05ctensorflow.contrib.learn.python.learn."
    b"preprocessing.categorical_vocabulary\nCategoricalVocabulary\nq\x06)\x81q\x07}q\x08(X\x0e\x00"
    b"\x00\x00_unknown_tokenq\tX\x05\x00\x00\x00<UNK>q\nX\x08\x00\x00\x00_mappingq\x0b}q\x0c(h\nK"
    b"\x00X\x01\x00\x00\x00aq\rK\x01X\x01\x00\x00\x00bq\x0eK\x02X\x02\x00\x00\x00\xc3\xa9q\x0fK\x03"
    b"uX\x10\x00\x00\x00_support_reverseq\x10\x88X\x10\x00\x00\x00_reverse_mappingq\x11]q\x12(h\nh"
    b"\rh\x0eh\x0feX\x05\x00\x00\x00_freqq\x13}q\x14(h\rK\x02h\x0eK\x02h\x0fK\x02uX\x07\x00\x00\x00"
    b"_freezeq\x15\x88ubX\n\x00\x00\x00_tokenizerq\x16ctensorflow.contrib.learn.python.learn."
    b"preprocessing.text\ntokenizer\nq\x17ub."
)


def printed(result):
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout.splitlines()[-1])


@pytest.fixture(scope="module")
def seen(launch, tmp_path_factory):
    folder = tmp_path_factory.mktemp("uses")
    (folder / "old_vocabulary").write_bytes(OLD_VOCABULARY)
    return printed(launch(PROGRAMS / "contrib_uses.py", folder))


@pytest.mark.slow
@pytest.mark.parametrize("program", ORIGINAL_FIGURES)
def test_a_program_trains_resumes_and_evaluates_to_the_original_figures(launch, tmp_path, program):
    figures = printed(launch(PROGRAMS / program, tmp_path, 3, 6))
    assert figures == [pytest.approx(row, abs=1e-4) for row in ORIGINAL_FIGURES[program]]


def test_an_eager_program_trains_measures_and_restores(launch, tmp_path):
    # The slope goes 0, 0.5, 2, with losses of 4 and 9.
    assert printed(launch(PROGRAMS / "eager_regression.py", tmp_path)) == [2, 6.5, 0.75]


def test_an_experiment_trains_by_turns_and_follows_a_run_to_its_last_step(seen):
    assert seen["evaluated_steps"] == [None, 2, 4, None, 4]


def test_a_validation_monitor_stops_soon_after_the_best_checkpoint(seen):
    best_loss, last_step = seen["early_stopping"]
    assert best_loss == 0
    assert last_step in (5, 6)


def test_a_vocabulary_saved_by_tensorflow_1_keeps_its_ids(seen):
    assert seen["old_vocabulary"] == [3, 0, 1]


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        ("mnist", "absent/train-images-idx3-ubyte.gz is missing, and nothing is downloaded"),
        ("vocabulary", "Cannot read the vocabulary"),
        ("untrained", "Call fit first"),
        ("quantize", "tf.lite.TFLiteConverter"),
    ],
)
def test_a_refusal_names_its_cause_or_cure(seen, mistake, words):
    assert words in seen["refusals"][mistake]


@pytest.mark.parametrize(
    ("source", "mean", "variance"),
    [
        ("logistic", 1, math.pi**2 / 12),
        ("mixture", 1, 3.25),
        ("family", 1, 3.25),
        ("tril", 1, 1),
        ("relaxed", 0.8, 0.16),
        ("resampled", 0.75, 0.1875),
    ],
)
def test_samples_have_the_moments_of_their_distribution(seen, source, mean, variance):
    assert seen["moments"][source] == pytest.approx([mean, variance], rel=0.08)
