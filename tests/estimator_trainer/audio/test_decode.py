import struct
import tracemalloc

import numpy as np
import pytest
import soundfile

from estimator_trainer.audio.decode import audio_info, read_audio, stream_audio, wav_bytes
from estimator_trainer.errors import UserError


def chirp(rate, secs):
    times = np.arange(round(rate * secs)) / rate
    return 0.5 * np.sin(2 * np.pi * (200 + 20 * times) * times)


@pytest.mark.parametrize(
    ("name", "subtype", "rate", "channels", "error"),
    [
        ("a.wav", "PCM_24", 44100, 2, 1e-4),
        ("a.wav", "FLOAT", 96000, 6, 1e-4),
        ("a.WAV", "PCM_U8", 8000, 1, 1e-2),
        ("a.flac", "PCM_16", 22050, 2, 1e-4),
        ("a.aiff", "PCM_16", 16000, 1, 1e-4),
        ("a.ogg", "VORBIS", 32000, 1, 3e-2),
        ("a.ogg", "OPUS", 48000, 1, 3e-2),
        ("a.mp3", "MPEG_LAYER_III", 44100, 2, 3e-2),
    ],
)
def test_every_format_gives_the_same_samples_on_time(
    tmp_path, name, subtype, rate, channels, error
):
    gains = np.linspace(0.5, 1.5, channels) if channels > 1 else [1]
    soundfile.write(tmp_path / name, np.outer(chirp(rate, 4), gains), rate, subtype)
    samples = read_audio(tmp_path / name, 16000)
    assert samples.dtype == np.float32
    assert len(samples) == 64000
    assert np.std((samples - chirp(16000, 4))[500:-500]) < error
    np.testing.assert_array_equal(read_audio((tmp_path / name).read_bytes(), 16000), samples)


def test_a_long_file_streams_in_flat_memory_without_drift(tmp_path):
    samples = np.zeros(11025 * 600, np.int16)
    samples[11025 * 599] = 30000
    (tmp_path / "long.wav").write_bytes(wav_bytes(samples, 11025))
    count = click = 0
    tracemalloc.start()
    for block in stream_audio(tmp_path / "long.wav", 16000):
        if block.max(initial=0) > 0.5:
            click = count + block.argmax()
        count += len(block)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (count, click) == (16000 * 600, 16000 * 599)
    assert peak < 4 * count / 4


@pytest.mark.parametrize(
    ("contents", "message"),
    [(None, "No such file"), (b"", "can't be decoded"), (b"text" * 100, "can't be decoded")],
)
def test_an_unreadable_file_is_named(tmp_path, contents, message):
    if contents is not None:
        (tmp_path / "bad.wav").write_bytes(contents)
    with pytest.raises(UserError, match=rf"bad\.wav.*{message}"):
        read_audio(tmp_path / "bad.wav", 16000)


def test_samples_that_are_not_numbers_are_refused(tmp_path):
    soundfile.write(tmp_path / "nan.wav", [0, np.nan], 16000, "FLOAT")
    with pytest.raises(UserError, match="NaN"):
        read_audio(tmp_path / "nan.wav", 16000)


def test_limits_are_refused_from_the_header(tmp_path):
    with pytest.raises(UserError, match="sample rate of 1 Hz"):
        audio_info(wav_bytes(np.zeros(100, np.int16), 1))
    size = 2 * 8000 * 3600 * 25
    with (tmp_path / "day.wav").open("wb") as file:
        header = wav_bytes(np.zeros(0, np.int16), 8000)
        file.write(b"RIFF" + struct.pack("<I", size + 36) + header[8:40] + struct.pack("<I", size))
        file.truncate(size + 44)
    with pytest.raises(UserError, match=r"25\.0 hours"):
        read_audio(tmp_path / "day.wav", 16000)
