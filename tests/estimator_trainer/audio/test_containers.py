"""Recordings as phones, browsers, taggers and interrupted recorders leave them."""

import contextlib
import io
import os
import socket
import struct
import threading

import av
import numpy as np
import pytest
import soundfile
import soxr
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal

from estimator_trainer.audio import decode
from estimator_trainer.audio.decode import (
    AUDIO_SUFFIXES,
    audio_info,
    open_live_pipe,
    read_audio,
    wav_bytes,
)
from estimator_trainer.errors import UserError

RATE, SECS = 16000, 2


def sweep(rate=RATE, secs=SECS):
    times = np.arange(round(rate * secs)) / rate
    return (0.5 * np.sin(2 * np.pi * (200 + 300 * times) * times)).astype(np.float32)


class Pipe(io.BytesIO):
    def seekable(self):
        return False


def encoded(container, codec, *, rate=48000, video=False, piped=False, gap_secs=0, start_secs=0):
    """The sweep as FFmpeg writes it. After its first second, the clock may jump by `gap_secs`."""
    file = Pipe() if piped else io.BytesIO()
    with av.open(file, "w", container) as output:
        if video:
            pictures = output.add_stream("mpeg4", rate=25, width=32, height=32)
        sound = output.add_stream(codec, rate=rate, layout="mono") if codec else None
        if video:
            picture = av.VideoFrame.from_ndarray(np.zeros((32, 32, 3), np.uint8))
            output.mux([*pictures.encode(picture), *pictures.encode()])
        if sound:
            frame = av.AudioFrame.from_ndarray(sweep(rate)[None], "flt", "mono")
            frame.sample_rate, frame.pts = rate, round(start_secs * rate)
            for packet in [*sound.encode(frame), *sound.encode()]:
                if gap_secs and packet.pts * packet.time_base >= 1:
                    packet.pts = packet.dts = packet.pts + round(gap_secs / packet.time_base)
                output.mux(packet)
    return file.getvalue()


def by_libsndfile(format, samples=None, rate=RATE, **options):
    file = io.BytesIO()
    soundfile.write(
        file, sweep(rate) if samples is None else samples, rate, format=format, **options
    )
    return file.getvalue()


def id3(size):
    return b"ID3\3\0\0" + bytes(size >> shift & 0x7F for shift in (21, 14, 7, 0)) + bytes(size)


def late_ms(samples):
    """How late the sweep is in `samples`, which must hold all of it."""
    fit = signal.correlate(samples, sweep(), "full") / np.square(sweep()).sum()
    assert fit.max() > 0.9
    return 1000 * (fit.argmax() - len(sweep()) + 1) / RATE


WAV = wav_bytes((sweep() * 32767).astype(np.int16), RATE)
ON_TIME = {
    "memo.m4a": lambda: encoded("ipod", "aac"),
    "lossless.m4a": lambda: encoded("ipod", "alac"),
    "video.mp4": lambda: encoded("mp4", "aac", video=True),
    "video.mov": lambda: encoded("mov", "pcm_s24le", video=True),
    "video.mkv": lambda: encoded("matroska", "flac", video=True),
    "browser.webm": lambda: encoded("webm", "libopus", piped=True),
    "piped.flac": lambda: encoded("flac", "flac", piped=True),
    "piped.wav": lambda: encoded("wav", "pcm_s16le", piped=True),
    "tagged.flac": lambda: id3(5000) + by_libsndfile("FLAC") + b"TAG" + bytes(125),
    "cover.mp3": lambda: id3(2 << 20) + by_libsndfile("MP3") + b"APETAGEX" + bytes(50_000),
    "tagged.wav": lambda: WAV + b"id3 " + struct.pack("<I", 9010) + id3(9000),
    "latin.wav": lambda: WAV + b"LIST\x10\0\0\0INFOINAM\4\0\0\0caf\xe9",
    "stale.wav": lambda: WAV[:40] + struct.pack("<I", RATE) + WAV[44:],
    "sox.wav": lambda: WAV[:40] + struct.pack("<I", 0x7FFFF000) + WAV[44:],
    "whole.caf": lambda: by_libsndfile("CAF"),
    "whole.w64": lambda: by_libsndfile("W64"),
    "whole.mka": lambda: encoded("matroska", "libopus"),
    "unfinished.wav": lambda: WAV[:4] + bytes(4) + WAV[8:40] + bytes(4) + WAV[44:],
    "misnamed.mp3": lambda: encoded("ipod", "aac"),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", ON_TIME)
def test_it_is_read_whole_and_on_time(tmp_path, name, caplog):
    path = tmp_path / name
    path.write_bytes(ON_TIME[name]())
    samples = read_audio(path, RATE)
    assert path.suffix in AUDIO_SUFFIXES
    assert late_ms(samples) == pytest.approx(0, abs=0.1)
    assert len(samples) / RATE == pytest.approx(SECS, abs=0.05)
    assert audio_info(path).secs == pytest.approx(SECS, abs=0.1)
    assert not caplog.messages


@pytest.mark.parametrize("padding", [0, 300])
def test_an_mp3_that_states_no_delay_or_length_is_whole_and_at_most_70_ms_late(padding, caplog):
    mp3 = bytes(padding) + encoded("mp3", "libmp3lame", piped=True)
    assert 0 <= late_ms(read_audio(mp3, RATE)) <= 70
    assert audio_info(mp3).secs == pytest.approx(SECS, abs=0.1)
    assert not caplog.messages


@pytest.mark.parametrize(
    ("format", "second_rate", "tag"),
    [("MP3", RATE, b""), ("MP3", 44100, id3(200)), ("OGG", RATE, b""), ("FLAC", RATE, b"")],
    ids=["mp3", "mp3 at two rates", "chained ogg", "flac"],
)
def test_joined_files_are_read_whole(format, second_rate, tag):
    joined = by_libsndfile(format) + tag + by_libsndfile(format, rate=second_rate)
    samples = read_audio(joined, RATE)
    assert late_ms(samples[: SECS * RATE]) == 0
    assert 0 <= late_ms(samples[SECS * RATE :]) < 200


@pytest.mark.parametrize(
    "joined",
    [
        WAV + WAV,
        by_libsndfile("AIFF") + WAV[44:],
    ],
    ids=["two wavs", "stale aiff"],
)
def test_what_cannot_be_read_whole_is_refused_by_name(tmp_path, joined):
    (tmp_path / "joined").write_bytes(joined)
    with pytest.raises(UserError, match=r"joined .*export it again"):
        read_audio(tmp_path / "joined", RATE)


def test_after_damage_or_a_pause_the_rest_stays_on_time_with_a_warning(caplog):
    flac = bytearray(by_libsndfile("FLAC", np.tile(sweep(), 5)))
    flac[len(flac) // 3 : len(flac) // 3 + 300] = bytes(300)
    np.testing.assert_allclose(read_audio(bytes(flac), RATE)[4 * SECS * RATE :], sweep(), atol=1e-4)
    paused = read_audio(encoded("webm", "libopus", gap_secs=3), RATE)
    assert len(paused) / RATE == pytest.approx(SECS + 3, abs=0.02)
    assert ["Sound is missing" in message for message in caplog.messages] == [True, True]


@pytest.mark.parametrize("format", ["FLAC", "WAV", "MP3", "AIFF", "CAF", "W64", "OGG", "WEBM"])
def test_a_download_that_was_cut_off_is_read_with_a_warning(format, caplog):
    noise = np.random.default_rng(0).uniform(-0.5, 0.5, 3 * SECS * RATE)
    whole = encoded("webm", "libopus") if format == "WEBM" else by_libsndfile(format, noise)
    share = len(read_audio(whole[: len(whole) // 2], RATE)) / len(read_audio(whole, RATE))
    assert 0.2 < share < 0.6
    assert ["may be cut off" in message for message in caplog.messages] == [True]


@pytest.mark.parametrize(
    ("container", "codec"), [("mp4", "aac"), ("mov", "pcm_s16le"), ("matroska", "flac")]
)
@pytest.mark.parametrize("start_secs", [0.06, 70])
def test_a_video_whose_audio_starts_late_has_the_pictures_times(
    container, codec, start_secs, caplog
):
    video = encoded(container, codec, video=True, start_secs=start_secs)
    assert late_ms(read_audio(video, RATE)) == pytest.approx(1000 * start_secs, abs=1)
    assert audio_info(video).secs == pytest.approx(start_secs + SECS, abs=0.1)
    assert not caplog.messages


def test_a_flac_cut_without_encoding_starts_at_its_first_frame(caplog):
    whole, cut = by_libsndfile("FLAC", np.tile(sweep(), 3)), io.BytesIO()
    with av.open(io.BytesIO(whole)) as source, av.open(cut, "w", "flac") as output:
        stream = output.add_stream_from_template(source.streams[0])
        packets = [x for x in source.demux() if x.size and 2 * RATE < x.pts < 4 * RATE]
        start, stop = packets[0].pts, packets[-1].pts + packets[-1].duration
        for packet in packets:
            packet.stream = stream
            output.mux(packet)
    expected = read_audio(whole, RATE)[start:stop]
    np.testing.assert_array_equal(read_audio(cut.getvalue(), RATE), expected)
    assert audio_info(cut.getvalue()).num_samples == len(expected)
    assert not caplog.messages


@pytest.mark.parametrize("offset", [0, 200])
def test_a_flac_whose_first_frame_is_damaged_stays_on_time(offset, caplog):
    flac = bytearray(by_libsndfile("FLAC", np.tile(sweep(), 3)))
    start = flac.index(b"\xff\xf8") + offset
    flac[start : start + 50] = bytes(50)
    np.testing.assert_allclose(read_audio(bytes(flac), RATE)[2 * SECS * RATE :], sweep(), atol=1e-4)
    assert "missing at 0.0 s" in caplog.text


def test_an_ogg_chain_whose_rate_channels_and_codec_change_is_read_whole(caplog):
    links = [
        by_libsndfile("OGG"),
        by_libsndfile("OGG", np.c_[sweep(44100), sweep(44100)], 44100),
        by_libsndfile("OGG", subtype="OPUS"),
    ]
    samples = read_audio(b"".join(links), RATE)
    np.testing.assert_array_equal(samples, np.concatenate([read_audio(x, RATE) for x in links]))
    assert audio_info(b"".join(links)).secs == pytest.approx(3 * SECS, abs=0.1)
    assert not caplog.messages


def live(contents):
    pipe = io.BufferedReader(Pipe(contents))
    with open_live_pipe(pipe) as audio:
        samples = np.concatenate(list(audio.blocks))
    return soxr.resample(samples, audio.sample_rate, RATE) if audio.sample_rate != RATE else samples


def test_a_live_pipe_is_read_past_its_headers_length():
    np.testing.assert_array_equal(live(WAV + 2 * WAV[44:]), np.tile(read_audio(WAV, RATE), 3))


def test_a_live_pipe_may_outlast_the_limit_for_files(monkeypatch):
    monkeypatch.setattr(decode, "MAX_AUDIO_HOURS", 1 / 3600)
    assert len(live(WAV)) == SECS * RATE


@pytest.mark.parametrize("name", ["tagged.wav", "latin.wav", "sox.wav", "piped.wav"])
def test_a_live_pipes_tags_are_not_taken_for_samples(name):
    contents = ON_TIME[name]()
    np.testing.assert_array_equal(live(contents), read_audio(contents, RATE))


def test_a_live_pipe_that_cannot_be_read_to_its_end_is_refused():
    with pytest.raises(UserError, match="more audio than its header states"):
        live(by_libsndfile("AIFF") + WAV[44:])


def test_a_video_without_sound_is_refused():
    with pytest.raises(UserError, match="no sound track"):
        read_audio(encoded("mp4", None, video=True), RATE)


def test_of_channels_that_cancel_the_first_is_used_with_a_warning(tmp_path, caplog):
    soundfile.write(tmp_path / "one_sided.wav", np.outer(sweep(), [1] + [0] * 15), RATE)
    np.testing.assert_allclose(
        read_audio(tmp_path / "one_sided.wav", RATE), sweep() / 16, atol=1e-4
    )
    assert not caplog.messages
    soundfile.write(tmp_path / "inverted.flac", np.c_[sweep(), -sweep()], RATE)
    np.testing.assert_allclose(read_audio(tmp_path / "inverted.flac", RATE), sweep(), atol=1e-4)
    assert "inverted.flac: Its channels cancel" in caplog.text


@pytest.mark.parametrize("subtype", ["PCM_U8", "PCM_16", "PCM_24", "PCM_32", "DOUBLE", "ULAW"])
@pytest.mark.parametrize("channels", [1, 2, 3])
def test_uncompressed_samples_equal_libsndfiles_bit_for_bit(subtype, channels):
    noise = np.random.default_rng(0).uniform(-1, 1, (3000, channels))
    wav = by_libsndfile("WAV", noise, subtype=subtype)
    first, *others = soundfile.read(io.BytesIO(wav), dtype="float32", always_2d=True)[0].T
    np.testing.assert_array_equal(read_audio(wav, RATE), sum(others, first) / np.float32(channels))


def test_an_open_file_and_a_pipe_give_what_the_path_does(tmp_path):
    (tmp_path / "a.m4a").write_bytes(memo := encoded("ipod", "aac"))
    expected = read_audio(tmp_path / "a.m4a", RATE)
    with (tmp_path / "a.m4a").open("rb") as file:
        for _ in range(2):
            np.testing.assert_array_equal(read_audio(file, RATE), expected)
    os.mkfifo(tmp_path / "pipe")
    writer = threading.Thread(target=(tmp_path / "pipe").write_bytes, args=[memo])
    writer.start()
    np.testing.assert_array_equal(read_audio(tmp_path / "pipe", RATE), expected)
    writer.join()
    with (tmp_path / "a.m4a").open() as file, pytest.raises(UserError, match="'rb'"):
        read_audio(file, RATE)


def test_a_recording_that_states_no_length_is_held_to_the_limit(monkeypatch):
    monkeypatch.setattr(decode, "MAX_AUDIO_HOURS", 1 / 3600)
    for read in audio_info, lambda source: read_audio(source, RATE):
        with pytest.raises(UserError, match="the limit is"):
            read(encoded("flac", "flac", piped=True))


PLAYLISTS = {
    "concat": "ffconcat version 1.0\nfile other.mp3\n",
    "hls": "#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXTINF:2,\n{target}\n#EXT-X-ENDLIST\n",
}


@pytest.mark.parametrize("suffix", [".mp3", ".m3u8"])
@pytest.mark.parametrize("kind", PLAYLISTS)
def test_a_playlist_opens_no_other_file_and_no_address(tmp_path, monkeypatch, kind, suffix):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "other.mp3").write_bytes(by_libsndfile("MP3"))
    path = tmp_path / f"list{suffix}"
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"http://127.0.0.1:{server.getsockname()[1]}/other.mp3"
        for target in "other.mp3", address:
            path.write_text(PLAYLISTS[kind].format(target=target))
            with path.open("rb") as file:
                for source in path, path.read_bytes(), file:
                    with pytest.raises(UserError, match="can't be decoded"):
                        read_audio(source, RATE)
        with pytest.raises(UserError, match="No such file"):
            read_audio(address, RATE)
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


SHORT = [by_libsndfile(format, sweep(secs=0.3)) for format in ("WAV", "AIFF", "FLAC", "OGG", "MP3")]


@given(
    st.sampled_from(range(len(SHORT))),
    st.lists(st.tuples(st.integers(0, 120), st.integers(0, 255)), max_size=4),
    st.integers(0, 12000),
)
def test_a_damaged_file_is_read_or_refused_but_never_crashes(which, changes, length):
    data = bytearray(SHORT[which])
    for at, value in changes:
        data[at] = value
    with contextlib.suppress(UserError):
        assert audio_info(bytes(data[:length])).secs >= 0
        assert np.isfinite(read_audio(bytes(data[:length]), RATE)).all()
