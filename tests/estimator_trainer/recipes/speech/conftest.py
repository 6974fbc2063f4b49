import pytest

from estimator_trainer.recipes.manifests import read_manifest
from estimator_trainer.recipes.speech.choices import complete_from_data
from estimator_trainer.recipes.speech.corpus import SpeechCorpus, measure
from estimator_trainer.recipes.speech.recognizer import Recognizer


@pytest.fixture
def corpus_of():
    def make(manifest, hparams="", config="small"):
        model, clips = Recognizer.of_config(config), measure(read_manifest(manifest))
        model.hp.parse(hparams)
        complete_from_data(model, clips)
        return SpeechCorpus(clips, model)

    return make


@pytest.fixture
def toy(shared):
    return shared / "data/toy_speech/toy_data.csv"
