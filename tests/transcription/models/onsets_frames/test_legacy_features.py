"""Features and labels against those that the original code computed."""

import json

import numpy as np
import pytest

from transcription.data.corpus import load_corpus
from transcription.models.onsets_frames.featurizer import OnsetsFramesFeaturizer

GENERATIONS = {"2018-paper": "paper", "2018-11": "2018", "2019-01": "2019", "2022": "2022"}
LABELS = {
    "frames": "frame_labels",
    "onsets": "onset_labels",
    "offsets": "offset_labels",
    "velocities": "velocity_labels",
    "weights": "label_weights",
}


def featurizer(shared, folder, overrides=""):
    hparams = json.loads((shared / "legacy" / folder / "hparams.json").read_text())
    for name, value in (item.split("=") for item in overrides.split(",") if item):
        hparams[name] = type(hparams[name])(value)
    return OnsetsFramesFeaturizer(hparams, GENERATIONS[folder])


def examples(source, featurizer):
    corpus = load_corpus(source, featurizer)
    assert len(corpus) == 3
    return {corpus[i].id.split("/")[-1].removesuffix(".wav"): corpus.whole(i) for i in range(3)}


@pytest.mark.parametrize("source", ["records", "clips"])
@pytest.mark.parametrize("folder", GENERATIONS)
def test_spectrograms_and_labels_match(shared, folder, source):
    legacy = shared / "legacy"
    path = legacy / "clips" if source == "clips" else legacy / folder / "examples.tfrecord"
    expected = np.load(legacy / folder / "tensors.npz")
    for clip, example in examples(path, featurizer(shared, folder)).items():
        np.testing.assert_allclose(example.spec, expected[f"{clip}/spec"], atol=1e-3, rtol=0)
        for ours, theirs in LABELS.items():
            np.testing.assert_array_equal(example.labels[ours], expected[f"{clip}/{theirs}"], ours)


@pytest.mark.parametrize("folder", ["2018-paper", "2018-11", "2022"])
def test_labels_match_for_other_hparams(shared, folder):
    expected = np.load(shared / "legacy" / folder / "label_variants.npz")
    records = shared / "legacy" / folder / "examples.tfrecord"
    for overrides in {name.split("/")[0] for name in expected}:
        for clip, example in examples(records, featurizer(shared, folder, overrides)).items():
            for ours, theirs in LABELS.items():
                name = f"{overrides}/{clip}/{theirs}"
                np.testing.assert_array_equal(example.labels[ours], expected[name], name)


@pytest.mark.parametrize("folder", ["2018-paper", "2018-11", "2022"])
def test_transcription_input_matches_and_is_what_evaluation_scores(shared, folder):
    expected = np.load(shared / "legacy" / folder / "transcribe_tensors.npz")
    clips, features = shared / "legacy" / "clips", featurizer(shared, folder)
    for clip, example in examples(clips, features).items():
        spec = features.spectrogram(clips / f"{clip}.wav")[:]
        np.testing.assert_allclose(spec, expected[f"{clip}/spec"], atol=1e-3, rtol=0)
        scored = example.for_scores()[0]
        np.testing.assert_array_equal(scored, spec)
