import ctypes.util
from pathlib import Path

import mido
import numpy as np
import pretty_midi
import pytest
import soundfile

from transcription.cli.render import main
from transcription.synthesis import fluidsynth

GENERAL_MIDI = Path("/usr/share/sounds/sf2/FluidR3_GM.sf2")
needs_fluidsynth = pytest.mark.skipif(
    not ctypes.util.find_library("fluidsynth"), reason="needs the system package fluidsynth"
)
needs_font = pytest.mark.skipif(
    not GENERAL_MIDI.exists(), reason="needs the system package fluid-soundfont-gm"
)


@pytest.fixture
def samples(tmp_path):
    """Sine tones with unequal delays; the loud layer has an octave that the soft one lacks."""
    folder = tmp_path / "samples"
    folder.mkdir()
    times = np.arange(3 * 22050) / 22050
    for name, hz, delay in (("A3", 220, 0.004), ("ds4", 311.13, 0.02), ("Bb4", 466.16, 0.045)):
        for layer, octave in ((2, 0), (10, 0.5)):
            phase = 2 * np.pi * hz * np.maximum(times - delay, 0)
            tone = 0.5 * (np.sin(phase) + octave * np.sin(2 * phase))
            soundfile.write(folder / f"{name}v{layer}.wav", np.c_[tone, tone], 22050)
    return folder


def save_midi(path, notes, pedal=(), channel=0):
    """Notes are (onset, offset, pitch, velocity). The pedal goes on a track of its own."""
    keys = [(on, "note_on", {"note": p, "velocity": v}) for on, _, p, v in notes]
    keys += [(off, "note_off", {"note": p}) for _, off, p, _ in notes]
    presses = [(secs, "control_change", {"control": 64, "value": v}) for secs, v in pedal]
    midi = mido.MidiFile(ticks_per_beat=500)
    for events in (keys, presses):
        track, now = midi.add_track(), 0
        for secs, kind, fields in sorted(events, key=lambda event: event[0]):
            tick = round(secs * 1000)
            track.append(mido.Message(kind, channel=channel, time=tick - now, **fields))
            now = tick
    midi.save(path)
    return path


def render(folder, *flags):
    """The (audio, MIDI instrument) pairs that the command writes."""
    assert main([f"--output_dir={folder}", *flags]) == 0
    pairs = []
    for path in sorted(folder.glob("*.mid")):
        audio, rate = soundfile.read(path.with_suffix(".flac"))
        assert (rate, audio.ndim) == (16000, 1)
        pairs.append((audio, pretty_midi.PrettyMIDI(str(path)).instruments[0]))
    return pairs


def between(audio, start, end):
    return audio[round(start * 16000) : round(end * 16000)]


def onset_errors(audio, instrument):
    errors = []
    for note in instrument.notes:
        level = np.abs(between(audio, note.start - 0.06, note.start + 0.1))
        errors.append(np.argmax(level > 0.1 * level.max()) / 16000 - 0.06)
    return np.array(errors)


@needs_fluidsynth
@pytest.mark.parametrize("vary", ["--vary", "--novary"])
def test_notes_sound_on_time_and_in_tune_whatever_their_samples_delay(tmp_path, samples, vary):
    notes = [(0.5 + 1.703 * i, 0.9 + 1.703 * i, 55 + 3 * i, 40 + 10 * i) for i in range(7)]
    midi = save_midi(tmp_path / "a.mid", notes)
    pairs = render(
        tmp_path / "out", f"--midi_path={midi}", f"--sound_fonts={samples},{samples}", vary
    )
    assert [(len(track.notes), track.name) for _, track in pairs] == [(7, "piano")] * 2
    for audio, instrument in pairs:
        assert np.abs(onset_errors(audio, instrument)).max() < 0.002
        for note in instrument.notes:
            hz = np.abs(np.fft.rfft(between(audio, note.start, note.end), 16000)).argmax()
            if vary == "--vary":  # Reflections may leave a higher partial as the strongest.
                hz /= round(hz / pretty_midi.note_number_to_hz(note.pitch))
            assert pretty_midi.hz_to_note_number(hz) == pytest.approx(note.pitch, abs=0.25)
    assert np.array_equal(pairs[0][0], pairs[1][0]) == (vary == "--novary")


@needs_fluidsynth
def test_velocity_picks_the_layer_and_the_pedal_of_another_track_holds_notes(tmp_path, samples):
    notes = [(0.2, 0.5, 57, 50), (2, 2.2, 57, 110), (2.6, 2.7, 57, 110)]
    midi = save_midi(tmp_path / "a.mid", notes, pedal=[(1.9, 127), (3.5, 0)])
    [(audio, written)] = render(tmp_path / "out", f"--midi_path={midi}", f"--sound_fonts={samples}")
    soft, held, again = (
        np.abs(np.fft.rfft(between(audio, start, start + 0.2), 16000)) for start in (0.3, 2.3, 3.2)
    )
    assert soft[440] < 0.01 * soft[220] < 0.01 * held[220]
    assert held[440] / held[220] == pytest.approx(0.5, abs=0.05)
    assert again[220] == pytest.approx(held[220], rel=0.05)
    assert np.abs(between(audio, 1.2, 1.9)).max() < 1e-3
    assert [note.end for note in written.notes] == pytest.approx([0.5, 2.2, 2.7], abs=1e-3)
    assert [change.value for change in written.control_changes] == [127, 0]


@needs_fluidsynth
@needs_font
def test_programs_of_a_sound_font_differ_and_are_on_time(tmp_path):
    midi = save_midi(tmp_path / "a.mid", [(1, 1.3, 30, 30), (3, 3.3, 60, 70), (5, 5.3, 80, 120)])
    fonts = f"--sound_fonts={GENERAL_MIDI}, {GENERAL_MIDI}:0:6"
    piano, harpsichord = render(tmp_path / "out", f"--midi_path={midi}", fonts)
    assert abs(np.corrcoef(piano[0], harpsichord[0])[0, 1]) < 0.9
    assert np.abs([onset_errors(*piano), onset_errors(*harpsichord)]).max() < 0.003


@needs_fluidsynth
@needs_font
def test_drums_stay_drums_and_a_note_without_a_sound_is_not_labelled(tmp_path, capsys):
    notes = [(0.5, 0.6, 36, 90), (2, 2.1, 38, 90), (3, 3.1, 105, 90)]
    midi = save_midi(tmp_path / "a.mid", notes, channel=9)
    played, pattern = render(
        tmp_path / "out", f"--midi_path={midi}", "--drums", "--pattern_minutes=0.1"
    )
    assert [note.pitch for note in played[1].notes] == [36, 38]
    assert np.abs(onset_errors(*played)).max() < 0.002
    assert played[1].is_drum and pattern[1].is_drum
    assert "no sound for them: 1." in capsys.readouterr().err


@needs_fluidsynth
def test_parts_and_patterns_fill_the_minutes_asked_and_a_seed_repeats_them(tmp_path, samples):
    midi = save_midi(tmp_path / "a.mid", [(i, i + 0.5, 50 + i % 20, 70) for i in range(200)])
    flags = (f"--midi_path={midi}", f"--sound_fonts={samples}", "--midi_minutes=1", "--vary")
    first, again, other = (
        render(tmp_path / name, *flags, "--pattern_minutes=0.2", f"--seed={seed}")
        for name, seed in (("first", 1), ("again", 1), ("other", 2))
    )
    assert 72 <= sum(len(audio) for audio, _ in first) / 16000 < 115
    assert all(np.array_equal(a[0], b[0]) for a, b in zip(first, again, strict=True))
    assert not np.array_equal(first[0][0], other[0][0])


@needs_fluidsynth
def test_an_unreadable_file_is_named_and_the_rest_is_rendered(tmp_path, samples, capsys):
    (tmp_path / "midi").mkdir()
    (tmp_path / "midi/bad.mid").write_text("not MIDI")
    save_midi(tmp_path / "midi/good v1.2.MID", [(0, 1, 60, 80)])
    flags = [f"--midi_path={tmp_path}/midi", f"--sound_fonts={samples}", "--audio_format=WAV"]
    assert main([*flags, f"--output_dir={tmp_path}/out"]) == 1
    errors = capsys.readouterr().err
    assert "bad.mid" in errors and "1 of 2 MIDI files were skipped" in errors
    written = sorted(path.name for path in (tmp_path / "out").iterdir())
    assert written == [f"00000_good v1.2_samples-0-0.{suffix}" for suffix in ("mid", "wav")]


@needs_fluidsynth
@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--pattern_minutes=0", "Give --midi_path"),
        ("--pattern_minutes=inf", "may add up to"),
        ("--midi_path=nowhere", "nowhere has no MIDI files"),
        ("--sound_fonts=missing.sf2", "'missing.sf2' does not exist"),
        ("--sound_fonts=text/a.sf2", "a.sf2 is not a sound font"),
        ("--sound_fonts=text", "text has no samples"),
        ("--sound_fonts=broken", "C4.wav cannot be read"),
        ("--output_dir=text", "is not empty"),
        pytest.param(f"--sound_fonts={GENERAL_MIDI}:77:3", "no program 3", marks=needs_font),
    ],
)
def test_a_mistake_gets_one_line(tmp_path, monkeypatch, samples, capfd, flag, message):
    monkeypatch.chdir(tmp_path)
    for path in (Path("text/a.sf2"), Path("broken/C4.wav")):
        path.parent.mkdir()
        path.write_text("some text")
    flags = ["--output_dir=out", "--pattern_minutes=1", f"--sound_fonts={samples}", "--log=ERROR"]
    assert main([*flags, flag]) == 1
    [line] = capfd.readouterr().err.splitlines()
    assert message in line
    assert not Path("out").exists()


def test_without_fluidsynth_the_message_says_how_to_install_it(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(ctypes.util, "find_library", lambda name: "libnot-installed.so")
    fluidsynth.load_library.cache_clear()
    assert main([f"--output_dir={tmp_path}", "--pattern_minutes=1"]) == 1
    assert "apt-get install fluidsynth" in capsys.readouterr().err
