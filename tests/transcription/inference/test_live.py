import importlib.util
import os
import shutil
import signal
import subprocess
import sys
import time
import tracemalloc

import mido
import numpy as np
import pytest
import soundfile

import estimator_trainer as et
import transcription
from estimator_trainer.audio.decode import read_audio, wav_bytes
from transcription.cli import transcribe as command
from transcription.data.midi_reader import read_midi
from transcription.metrics import piece_scores
from transcription.midi.origin import is_result
from transcription.models.harmonic.decoding import OUTPUT_NAMES, smooth_velocities
from transcription.models.runs import load_model
from transcription.notes import Notes
from transcription.synthesis.piano import AdditivePiano

RATE = 16_000
COMMAND = [sys.executable, "-m", "transcription.cli.transcribe", "-"]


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
    listener = transcription.Listener(3 * RATE)
    started, _ = listen(listener, np.array_split(stereo, len(stereo) // 240))
    delays = [given / (3 * RATE) - onset.onset_secs for onset, given in started]
    assert len(delays) >= 22 and max(delays) - 0.005 <= listener.delay_secs < 0.15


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
        assert listener.feed(block) == ([], [], [], [])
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
    assert listener.finish() == ([], [], [], [])
    with pytest.raises(et.UserError, match="finished"):
        listener.feed([0.0])


@pytest.mark.parametrize("seed", range(6))
def test_any_outputs_give_live_the_onsets_of_a_file_and_leave_nothing_on(seed, monkeypatch):
    rng, frames = np.random.default_rng(seed), 400
    outputs = {}
    for name in OUTPUT_NAMES:
        width = 1 if name in ("pedal_probs", "lift_probs") else 88
        steps = 3 if name in ("onset_probs", "offset_probs", "release_probs", "lift_probs") else 9
        noise = rng.normal(size=(frames + steps - 1, width))
        smooth = np.lib.stride_tricks.sliding_window_view(noise, steps, 0).sum(2) / steps**0.5
        outputs[name] = (1 / (1 + np.exp(-4 * (smooth - 2 * (steps == 3))))).astype(np.float32)
    taken = 0

    def next_outputs(stream, spec, new, is_last):
        nonlocal taken
        first, taken = taken, taken + new.stop - new.start
        return {name: values[first:taken] for name, values in outputs.items()}

    monkeypatch.setattr("transcription.inference.backend.Stream.outputs", next_outputs)
    options = {"note_ends": ["sound", "keys"][seed % 2], "min_note_duration_ms": 100 * (seed > 3)}
    listener = transcription.Listener(RATE, options=transcription.Options(**options))
    heard = [listener.feed(np.zeros(512)) for _ in range(frames - 1)] + [listener.finish()]
    on, is_down = played([x for each in heard for x in each.midi_messages()])
    in_file = load_model("live").family().decode([outputs])
    in_file = in_file.at_key_releases() if seed % 2 else in_file
    assert sorted(on) == sorted(zip(in_file.pitches, in_file.velocities, strict=True))
    assert is_down == [True, False] * len(in_file.pedal_secs) != []
    pedal = [change.secs for each in heard for change in each.pedal]
    np.testing.assert_allclose(pedal, in_file.pedal_secs.ravel())
    ended = sorted(x for each in heard for x in (*each.finished, *each.dropped))
    expected = sorted(zip(in_file.onset_secs, in_file.offset_secs, strict=True))
    # A file's decoder knows of the pedal's future, and of notes that never get an end.
    assert np.isclose([x[:2] for x in ended], expected).all(axis=1).mean() > 0.97


def played(messages):
    """Each note's pitch and velocity, and the pedal's moves. No key may be left or struck down."""
    notes, is_down, sounding = [], [], set()
    for message in messages:
        if message.type == "control_change":
            assert message.control == 64
            is_down.append(message.value == 127)
            continue
        assert (message.note in sounding) == (message.type == "note_off")
        sounding ^= {message.note}
        if message.type == "note_on":
            notes.append((message.note, message.velocity))
    assert not sounding and is_down == [True, False] * (len(is_down) // 2)
    return notes, is_down


def as_wav(samples):
    return wav_bytes((samples * 32767).astype(np.int16), RATE)


def test_a_pipe_gets_the_listeners_notes_as_midi_and_the_take_replaces_no_file(samples, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "take1.mid").write_text("mine")
    flags = [f"--midi_pipe={tmp_path / 'pipe'}", f"--output_dir={tmp_path}", "--print_at=end"]
    hparams = "predict_pedal_threshold=0.01"
    flags.append(f"--hparams={hparams}")
    cut = samples[: int(5.1 * RATE)]  # With a key and the pedal down.
    reader = os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK)
    lines = subprocess.check_output([*COMMAND, *flags], input=as_wav(cut), timeout=60)
    sent = mido.parse_all(os.read(reader, 1 << 16))
    os.close(reader)

    listener = transcription.Listener(RATE, load_model("live", hparams=hparams))
    recorded = (cut * 32767).astype(np.int16)
    heard = [listener.feed(recorded[at : at + 512]) for at in range(0, len(cut), 512)]
    heard.append(listener.finish())
    notes, is_down = played(sent)
    assert notes == [onset[1:] for each in heard for onset in each.started]
    assert is_down == [change.is_down for each in heard for change in each.pedal] != []
    finished = [note for each in heard for note in each.finished]
    assert len(finished) >= 11
    printed = np.loadtxt(lines.splitlines(), delimiter=",", skiprows=1)
    np.testing.assert_allclose(printed, finished, atol=1e-3)

    assert (tmp_path / "take1.mid").read_text() == "mine" and is_result(tmp_path / "take2.mid")
    np.testing.assert_array_equal(
        soundfile.read(tmp_path / "take2.flac", dtype="int16")[0], recorded
    )
    saved = read_midi(tmp_path / "take2.mid").keys
    assert piece_scores(as_notes(finished), saved)["scores/note_with_offsets_velocity_f1"] == 1


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_note_is_sent_while_the_pipe_is_open_and_an_interrupt_ends_it(samples, number, tmp_path):
    arguments = [*COMMAND, "--midi_pipe=-", f"--output_dir={tmp_path}"]
    with subprocess.Popen(arguments, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdin.write(as_wav(samples)[: int(2 * RATE * 2.3)])
        process.stdin.flush()
        first = process.stdout.read(3)
        time.sleep(0.2)  # So that the signal finds it waiting for sound, as with a microphone.
        process.send_signal(number)
        assert process.wait(60) == 0
        notes, _ = played(mido.parse_all(first + process.stdout.read()))
    assert notes[0][0] == 50 == read_midi(tmp_path / "take1.mid").keys.pitches[0]
    assert soundfile.info(tmp_path / "take1.flac").duration == pytest.approx(2.3, abs=0.05)


@pytest.mark.skipif(
    not (shutil.which("jackd") and all(map(importlib.util.find_spec, ["rtmidi", "sounddevice"]))),
    reason="needs the extra `live`, PortAudio and jackd",
)
def test_a_microphones_notes_reach_a_real_port(samples, tmp_path, monkeypatch):
    """The microphone is an ALSA device that reads a file, and the port is of a JACK server."""
    import rtmidi

    stereo = np.repeat(read_audio(as_wav(samples), 44_100), 2)  # What this device claims to be.
    stereo.tofile(tmp_path / "sound.raw")
    (tmp_path / "alsa.conf").write_text(
        "pcm.default { type null }\n"  # PortAudio aborts without one.
        'pcm.studio { type file; slave.pcm { type null }; file "/dev/null"; '
        f'infile "{tmp_path}/sound.raw" }}'
    )
    monkeypatch.setenv("ALSA_CONFIG_PATH", str(tmp_path / "alsa.conf"))
    monkeypatch.setenv("JACK_DEFAULT_SERVER", f"test{os.getpid()}")
    monkeypatch.setenv("JACK_NO_START_SERVER", "1")
    monkeypatch.setenv("MIDO_BACKEND", "mido.backends.rtmidi/UNIX_JACK")
    with subprocess.Popen(["jackd", "--no-realtime", "--sync", "-d", "dummy"]) as server:
        try:
            subprocess.run(["jack_wait", "--wait", "--timeout=30"], check=True)
            daw = rtmidi.MidiIn(rtmidi.API_UNIX_JACK, "My DAW")
            daw.open_virtual_port("in")
            flags = ["--microphone=studio", "--midi_port=my daw", "--end=3"]
            lines = subprocess.check_output([*COMMAND[:-1], *flags], timeout=60).splitlines()
            received = [mido.Message.from_bytes(x) for x, _ in iter(daw.get_message, None)]
            daw.delete()
        finally:
            server.terminate()
    printed = np.loadtxt(lines, delimiter=",", skiprows=1)[:, 1:].tolist()
    assert [list(note) for note in played(received)[0]] == printed
    assert {50, 57, 64, 71, 78, 55, 62} <= {pitch for pitch, _ in printed}


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["-", "song.wav"], "without files"),
        (["-", "--microphone=default"], "Give one"),
        (["-", "--save_csv"], "--output_dir"),
        (["song.wav", "--midi_port=new"], "for live sound"),
        (["--microphone=default", f"--midi_pipe={__file__}"], "no pipe or device"),
    ],
)
def test_flags_that_do_not_suit_live_sound_are_named(flags, message, capsys):
    assert command.main(flags) == 1
    assert message in capsys.readouterr().err
