import signal
import subprocess
import sys
import time
import tracemalloc

import numpy as np
import pytest

import estimator_trainer as et
import transcription
from estimator_trainer.audio.decode import wav_bytes
from transcription.cli import transcribe as command
from transcription.metrics import piece_scores
from transcription.models.harmonic.decoding import smooth_velocities
from transcription.models.runs import load_model
from transcription.notes import Notes
from transcription.synthesis.piano import AdditivePiano

RATE = 16_000
COMMAND = [sys.executable, "-m", "transcription.cli.transcribe", "--model=fast", "-"]


@pytest.fixture(scope="module")
def samples():
    onsets = 0.5 + 0.4 * np.arange(24)
    pitches, pedal = 50 + np.arange(24) * 7 % 30, np.array([[3.0, 6.0]])
    sound = AdditivePiano().play(Notes(onsets, onsets + 0.3, pitches, np.full(24, 80), pedal))
    return (0.5 * sound / np.abs(sound).max()).astype(np.float32)


def listen(listener, blocks):
    """The onsets, each with the number of samples given until it was told, and the notes."""
    started, finished, given = [], [], 0
    for block in [*blocks, None]:
        heard = listener.finish() if block is None else listener.feed(block)
        given += 0 if block is None else len(block)
        started += [(onset, given) for onset in heard.started]
        finished += heard.finished
    return started, sorted(finished)


def as_notes(rows):
    return Notes(*map(np.array, zip(*rows, strict=True)))


@pytest.mark.parametrize(("model", "num_blocks"), [("fast", 1), ("fast", 900), ("live", 90)])
def test_blocks_of_any_size_give_the_files_notes_each_once(samples, model, num_blocks):
    cuts = np.sort(np.random.default_rng(0).integers(len(samples), size=num_blocks - 1))
    started, finished = listen(transcription.Listener(RATE, model), np.split(samples, cuts))
    in_file = transcription.transcribe(samples, RATE, model=model)
    scores = piece_scores(in_file, as_notes(finished))
    assert len(in_file) >= 22 and scores["scores/note_f1"] > 0.95
    assert scores["scores/note_with_offsets_f1"] > 0.85
    onsets = sorted(onset for onset, _ in started)
    np.testing.assert_allclose(onsets, [(x.onset_secs, x.pitch, x.velocity) for x in finished])


def test_smoothing_gives_live_sound_the_velocities_of_one_pass(samples):
    model = load_model("fast", hparams="predict_velocity_smoothing=1")
    started, finished = listen(transcription.Listener(RATE, model), np.array_split(samples, 60))
    plain_model = load_model("fast", hparams="predict_velocity_smoothing=0")
    _, plain = listen(transcription.Listener(RATE, plain_model), np.array_split(samples, 60))
    expected = smooth_velocities(as_notes(plain), 1).velocities.tolist()
    assert [note.velocity for note in finished] == expected != [note.velocity for note in plain]
    assert [onset.velocity for onset, _ in sorted(started)] == expected


def test_an_onset_is_told_within_the_stated_delay_of_stereo_at_another_rate(samples):
    stereo = (np.repeat(samples, 3)[:, np.newaxis] * [20_000, 30_000]).astype(np.int16)
    listener = transcription.Listener(3 * RATE, "live")
    started, _ = listen(listener, np.array_split(stereo, len(stereo) // 240))
    delays = [given / (3 * RATE) - onset.onset_secs for onset, given in started]
    assert len(delays) >= 22 and max(delays) <= listener.delay_secs < 0.4


@pytest.mark.parametrize("gains", [[1], [1, 1], [1, -1]], ids=["mono", "stereo", "cancelling"])
@pytest.mark.parametrize("channels_first", [True, False])
def test_channels_on_either_axis_give_the_notes_of_mono(samples, gains, channels_first, caplog):
    # Blocks of 0, 1 and 2 samples have no axis that is clearly the channels.
    blocks = np.split(samples[: 3 * RATE], [5000, 5000, 5001, 5003, 20_000])
    expected = listen(transcription.Listener(RATE, "fast"), blocks)[1]
    blocks = [np.outer(gains, x) if channels_first else np.outer(x, gains) for x in blocks]
    assert listen(transcription.Listener(RATE, "fast"), blocks)[1] == expected != []
    assert caplog.text.count("channels cancel") == (sum(gains) == 0)


def test_options_choose_among_live_notes(samples):
    options = transcription.Options(min_pitch=60, start=2, note_ends="keys")
    _, finished = listen(transcription.Listener(RATE, "fast", options), np.split(samples, [9999]))
    expected = transcription.transcribe(samples, RATE, model="fast", min_pitch=60, start=2)
    assert [note.pitch for note in finished] == expected.pitches.tolist()


def test_silence_gives_no_notes_and_takes_no_more_memory_as_it_goes_on():
    listener, block = transcription.Listener(RATE, "fast"), np.zeros(10 * RATE, np.float32)
    tracemalloc.start()
    sizes = []
    for _ in range(8):
        assert listener.feed(block) == ([], [])
        sizes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert sizes[-1] - sizes[2] < block.nbytes / 4


def test_mistakes_are_named(tiny_run):
    with pytest.raises(et.UserError, match="whole recordings"):
        transcription.Listener(RATE, tiny_run)
    with pytest.raises(et.UserError, match="hertz"):
        transcription.Listener(44.1)
    listener = transcription.Listener(RATE, "fast")
    for block, message in (b"bytes", "array"), ([0.0, np.nan], "NaN"):
        with pytest.raises(et.UserError, match=message):
            listener.feed(block)
    assert listener.finish() == ([], [])
    with pytest.raises(et.UserError, match="finished"):
        listener.feed([0.0])


def test_the_command_prints_a_note_while_its_pipe_is_still_open(samples):
    contents = wav_bytes((samples * 32767).astype(np.int16), RATE)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(COMMAND, **pipes) as process:
        process.stdin.write(contents[: 2 * RATE * 3])
        process.stdin.flush()
        assert process.stdout.readline() == b"onset_secs,pitch,velocity\n"
        secs, pitch, _ = map(float, process.stdout.readline().split(b","))
        assert (round(secs, 1), pitch) == (0.5, 50)
        time.sleep(1)  # So that Ctrl-C finds it waiting for sound, as with a microphone.
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 0


def test_the_commands_finished_notes_are_a_table_of_the_files_notes(samples):
    contents = wav_bytes((samples * 32767).astype(np.int16), RATE)
    lines = subprocess.check_output([*COMMAND, "--print_at=end"], input=contents).splitlines()
    rows = [
        (float(a), float(b), int(c), int(d)) for a, b, c, d in (x.split(b",") for x in lines[1:])
    ]
    in_file = transcription.transcribe(contents, model="fast")
    assert piece_scores(in_file, as_notes(rows))["scores/note_f1"] > 0.95


@pytest.mark.parametrize("extra", ["--output_dir=out", "--save_csv", "song.wav"])
def test_live_sound_goes_with_no_files(extra, capsys):
    assert command.main(["-", extra]) == 1
    assert "ive sound" in capsys.readouterr().err
