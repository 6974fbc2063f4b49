import numpy as np

from estimator_trainer.recipes.embeddings.frontend import patches_of
from estimator_trainer.recipes.inversion.sound import samples_of


def test_the_sound_made_from_a_patch_has_that_patch():
    times = np.arange(16000) / 16000
    glide = 0.3 * np.sin(2 * np.pi * (300 * times + 1000 * times**2)) * np.sin(np.pi * times)
    (patch,) = patches_of(np.float32([glide]))
    samples = samples_of(patch, 0.001)
    assert len(samples) == 15360
    true, again = np.exp(patch), np.exp(patches_of(samples[None])[0])
    assert np.linalg.norm(again - true) < 0.2 * np.linalg.norm(true)
