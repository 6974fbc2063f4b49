import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal

from estimator_trainer.audio import effects
from estimator_trainer.audio.constant_q import constant_q_blocks
from estimator_trainer.audio.spectrogram import apply_filters, mel_filters, stft_power_blocks


def stft_power(*args, **kwargs):
    return np.concatenate([*stft_power_blocks(*args, **kwargs)])


@given(st.integers(1, 1500), st.integers(1, 40), st.booleans())
def test_blocks_join_into_the_plain_transform(count, hop, centred):
    samples = np.random.default_rng(count).standard_normal(count)
    padded = np.pad(samples, 32 * centred, "reflect")
    frames = [padded[at : at + 64] for at in range(0, len(padded) - 63, hop)]
    expected = np.abs(np.fft.rfft(np.reshape(frames, (-1, 64)) * signal.get_window("hann", 64)))
    np.testing.assert_allclose(
        stft_power(samples, 64, hop, centred=centred), expected**2, atol=1e-9
    )


@pytest.mark.parametrize("htk", [False, True])
def test_mel_bands_are_the_matrix_product_even_where_some_are_empty(htk):
    samples = np.random.default_rng(0).standard_normal(4000)
    filters = mel_filters(16000, 128, 100, 30.0, htk)
    assert not filters.any(axis=0).all()
    spec = np.concatenate([*apply_filters(stft_power_blocks(samples, 128, 32), filters)])
    np.testing.assert_allclose(spec, stft_power(samples, 128, 32) @ filters)


def test_the_constant_q_transform_is_its_definition_across_blocks():
    samples = np.random.default_rng(0).standard_normal(40_000)
    blocks = constant_q_blocks(
        samples, 8000, hop_samples=32, min_hz=100, num_bins=60, bins_per_octave=12
    )
    spec, padded = np.concatenate([*blocks]), np.pad(samples, 1000, "reflect")
    assert spec.shape == (1251, 60)
    for index in (0, 31, 59):
        period = 8000 / (100 * 2 ** (index / 12))
        length = period / (2 ** (1 / 12) - 1)
        at = np.arange(-int(length / 2), int(length / 2) + 1)
        window = np.cos(np.pi * at / length) ** 2
        kernel = window / window.sum() * np.exp(2j * np.pi * at / period) * np.sqrt(length)
        expected = np.abs(padded[1000 + 32 * np.arange(1251)[:, None] + at] @ kernel)
        np.testing.assert_allclose(spec[:, index], expected, atol=0.01)


@pytest.mark.parametrize(("kind", "db"), [("whitenoise", 0), ("pinknoise", 3), ("brownnoise", 6)])
def test_noise_falls_by_its_colour_in_each_octave(kind, db):
    power = stft_power(effects.noise(kind, 1_200_000, np.random.default_rng(0)), 512, 512).mean(0)
    fall = 10 * np.log10(power[40:60].mean() / power[80:120].mean())
    assert fall == pytest.approx(db, abs=0.3)


def test_the_equaliser_has_its_gain_at_its_frequency_only():
    response = effects.equalize(signal.unit_impulse(16000, dtype=np.float32), 16000, 500, 2, -8)
    gains_db = 20 * np.log10(np.abs(np.fft.rfft(response)))
    np.testing.assert_allclose(gains_db[[20, 500, 7000]], [0, -8, 0], atol=0.05)


def test_more_reverberance_gives_a_longer_tail_after_the_direct_sound():
    short, long = (effects.reverb_response(16000, r, np.random.default_rng(0)) for r in (0, 70))
    assert short[0] == long[0] == 1
    assert np.square(short[4000:]).sum() < 1e-4 < 1e-2 < np.square(long[4000:]).sum()
