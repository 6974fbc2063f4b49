import ctypes.util
from pathlib import Path

import numpy as np
import pytest
import soundfile

from transcription.cli.render import main
from transcription.data.alignment import estimate_alignment
from transcription.data.midi_reader import read_midi
from transcription.synthesis.arrangements import Written
from transcription.synthesis.expression import Manner, gestures
from transcription.synthesis.instruments import INSTRUMENTS
from transcription.synthesis.players import Stock, Stocked, perform
from transcription.synthesis.sampler import Sampler, hertz

RATE = 16000
GENERAL_MIDI = Path("/usr/share/sounds/sf2/FluidR3_GM.sf2")
MODELLED = Stock([Stocked(instrument, None) for instrument in INSTRUMENTS.values()])
needs_fluidsynth = pytest.mark.skipif(
    not ctypes.util.find_library("fluidsynth"), reason="needs the system package fluidsynth"
)


def sine(key, delay_secs=0):
    secs = np.maximum(np.arange(4 * RATE) / RATE - delay_secs, 0)
    return np.sin(2 * np.pi * hertz(key) * secs).astype(np.float32)


def play(tone_of, manner):
    audio = np.zeros(3 * RATE, np.float32)
    shaped = gestures(np.random.default_rng(0), [Written(0.5, 2.0, 69)], manner)
    return audio, Sampler(tone_of).play(shaped, audio)


def test_a_mistuned_late_sample_is_played_on_time_and_along_its_curve():
    audio, [note] = play(lambda key: sine(key + 0.3, 0.1), Manner(vibrato_semitones=0.6))
    assert np.argmax(abs(audio) > 0.1) / RATE == pytest.approx(note.onset_secs, abs=0.008)
    rising = np.flatnonzero((audio[:-1] < 0) & (audio[1:] >= 0))
    secs = (rising + audio[rising] / (audio[rising] - audio[rising + 1])) / RATE
    secs = secs[(secs > 0.6) & (secs < 1.9)]
    heard = 69 + 12 * np.log2(1 / np.diff(secs) / 440)
    told = np.interp(secs[:-1], note.onset_secs + np.arange(len(note.curve)) / 200, note.curve)
    assert np.ptp(told) > 0.4
    assert np.median(abs(heard - told)) < 0.03


@pytest.mark.parametrize("semitones", [-12, 2, 12])
def test_a_sample_filed_under_the_wrong_key_gives_no_sound_and_no_label(semitones):
    def tone_of(key):
        return sine(key + semitones) + 0.5 * sine(key + semitones + 12)

    audio, notes = play(tone_of, Manner())
    assert not notes
    assert not audio.any()


@pytest.mark.parametrize("players", ["solo", "voice", "bass"])
def test_a_line_sounds_at_its_labelled_pitches(players):
    audio, notes = perform(np.random.default_rng(1), players, MODELLED, 8)
    notes = notes.select(notes.offset_secs - notes.onset_secs > 0.2)
    assert len(notes) > 3
    for onset, offset, pitch in zip(
        notes.onset_secs, notes.offset_secs, notes.pitches, strict=True
    ):
        sound = audio[round(onset * RATE) : round(offset * RATE)]
        powers = abs(np.fft.rfft(sound * np.hanning(len(sound)), 4 * RATE)) ** 2
        tried = pitch + np.arange(-2, 2.01, 0.05)
        bins = np.rint(4 * np.outer(hertz(tried), [1, 2, 3])).astype(int)
        assert abs(tried[powers[bins].sum(axis=1).argmax()] - pitch) < 0.7


@needs_fluidsynth
def test_every_kind_of_players_is_in_line_with_its_labels(tmp_path):
    kinds = ["solo", "ensemble", "guitar", "bass", "voice", "band"]
    flags = [f"--players={','.join(kinds)}", "--pattern_minutes=3", "--sound_fonts=modelled"]
    assert main([f"--output_dir={tmp_path}", *flags]) == 0
    paths = sorted(tmp_path.glob("*.flac"))
    assert [path.stem.split("_")[1] for path in paths] == kinds
    for path in paths:
        performance = read_midi(path.with_suffix(".mid"))
        assert not len(performance.keys.pedal_secs)
        # A soft attack rises fastest a little after it has started.
        assert -0.015 < estimate_alignment(path, performance).offset_secs < 0.035, path.name


@needs_fluidsynth
@pytest.mark.skipif(not GENERAL_MIDI.exists(), reason="needs the system package fluid-soundfont-gm")
def test_a_band_has_drums_that_give_no_notes(tmp_path):
    sounds = ",".join(f"{GENERAL_MIDI}:{program}" for program in (25, 33))
    for name, kit in ("plain", ""), ("drums", f",{GENERAL_MIDI}:128:0"):
        flags = ["--players=band", "--pattern_minutes=0.05", f"--sound_fonts={sounds}{kit}"]
        assert main([f"--output_dir={tmp_path / name}", *flags]) == 0
    plain, drums = (tmp_path / name / "00000_band.flac" for name in ("plain", "drums"))
    assert plain.with_suffix(".mid").read_bytes() == drums.with_suffix(".mid").read_bytes()
    assert np.corrcoef(soundfile.read(plain)[0], soundfile.read(drums)[0])[0, 1] < 0.99


@needs_fluidsynth
@pytest.mark.parametrize(
    ("flags", "cure"),
    [
        (["--players=choir"], "choose from solo"),
        (["--players=solo", "--drums"], "no --midi_path or --drums"),
        (["--pitch_bends"], "Only --players"),
        (["--players=solo", f"--sound_fonts={Path(__file__).parent}"], ":40 for a violin"),
    ],
)
def test_mistakes_name_their_cure(tmp_path, capsys, flags, cure):
    assert main([f"--output_dir={tmp_path}", "--pattern_minutes=0.1", *flags]) != 0
    assert cure in capsys.readouterr().err
