import numpy as np
import pytest
import tensorflow.compat.v1 as tf

from estimator_trainer.audio import effects, spec_augment

TONE = np.sin(2 * np.pi * 500 * np.arange(16000) / 16000).astype(np.float32)


def pitch_hz(samples):
    return np.abs(np.fft.rfft(samples, 16000)).argmax()


@pytest.mark.parametrize("speed", [0.5, 1.3, 2])
def test_a_change_of_tempo_keeps_the_pitch(speed):
    result = effects.change_tempo(TONE, 16000, speed)
    assert len(result) == round(16000 / speed) and abs(pitch_hz(result) - 500) <= 2


@pytest.mark.parametrize("semitones", [-1, 3, 12])
def test_a_shift_of_pitch_keeps_the_length(semitones):
    result = effects.shift_pitch(TONE, 16000, semitones)
    assert len(result) == 16000 and abs(pitch_hz(result) - 500 * 2 ** (semitones / 12)) <= 2


@pytest.mark.parametrize("count", [0, 1, 100])
def test_effects_take_the_shortest_clips(count):
    assert len(effects.shift_pitch(TONE[:count], 16000, 2)) == count


def test_masks_are_whole_ranges_of_limited_width(session):
    ones = tf.ones([4000, 30, 20])
    masked = spec_augment.mask_bands(ones, 1, 5), spec_augment.mask_frames(ones, 2, 4, [10] * 4000)
    session.run(tf.global_variables_initializer())
    bands, frames = session.run(masked)
    assert set((bands[:, 0] == 0).sum(1)) == set(range(6)) and (bands == bands[:, :1]).all()
    assert (frames[:, :, 0] == 0).sum(1).max() == 8 and frames[:, 10:].all()


def test_a_warp_moves_no_frame_further_than_its_limit(session):
    ramp = np.arange(96, dtype=np.float32)
    warped = spec_augment.warp_time(tf.constant(np.tile(ramp[:, None], (100, 1, 2))), 8)
    session.run(tf.global_variables_initializer())
    moved = session.run(warped)[:, :, 0] - ramp
    assert 7 < np.abs(moved).max() <= 8.001 and np.abs(moved[:, [0, -1]]).max() < 1e-3
