import ctypes.util
from pathlib import Path

import numpy as np
import pytest
import soundfile

from transcription.cli.render import main
from transcription.data.label_timing import estimate_alignment
from transcription.data.midi_reader import read_midi
from transcription.midi.writer import write_midi
from transcription.notes import Notes, hertz
from transcription.synthesis import effects, sampler
from transcription.synthesis.arrangements import Written
from transcription.synthesis.dataset import Sound
from transcription.synthesis.expression import Manner, gestures
from transcription.synthesis.instruments import open_stock
from transcription.synthesis.players import perform

RATE = 16000
GENERAL_MIDI = Path("/usr/share/sounds/sf2/FluidR3_GM.sf2")
needs_fluidsynth = pytest.mark.skipif(
    not ctypes.util.find_library("fluidsynth"), reason="needs the system package fluidsynth"
)


@pytest.fixture(scope="module")
def modelled():
    """Every modelled instrument, and no drums."""
    with open_stock([Sound.parse("modelled")]) as stock:
        yield stock._replace(drum_kits=[])


def sine(key, delay_secs=0):
    secs = np.maximum(np.arange(4 * RATE) / RATE - delay_secs, 0)
    return np.sin(2 * np.pi * hertz(key) * secs).astype(np.float32)


def play(tone_of, manner):
    audio = np.zeros(3 * RATE, np.float32)
    shaped = gestures(np.random.default_rng(0), [Written(0.5, 2.0, 69)], manner)
    return audio, sampler.play(shaped, lambda key, secs: tone_of(key), audio)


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


@pytest.mark.parametrize("players", ["solo", "voice", "bass", "sub_bass"])
@pytest.mark.parametrize("seed", range(3))
def test_a_line_sounds_at_its_labelled_pitches(modelled, players, seed):
    audio, notes = perform(np.random.default_rng(seed), players, modelled, 10)
    notes = notes.select(notes.offset_secs - notes.onset_secs > 0.15)
    errors = []
    for onset, offset, pitch in zip(
        notes.onset_secs, notes.offset_secs, notes.pitches, strict=True
    ):
        sound = audio[round(onset * RATE) : round(offset * RATE)]
        powers = abs(np.fft.rfft(sound * np.hanning(len(sound)), 4 * RATE)) ** 2
        tried = pitch + np.arange(-2, 2.01, 0.05)
        bins = np.rint(4 * np.outer(hertz(tried), [1, 2, 3])).astype(int)
        errors.append(abs(tried[powers[bins].sum(axis=1).argmax()] - pitch))
    assert len(errors) > 2
    assert np.mean(np.less(errors, 0.7)) > 0.9


def test_a_pads_notes_sound_for_as_long_as_their_labels(modelled):
    audio, notes = perform(np.random.default_rng(0), "pad", modelled, 20)
    longest = np.argmax(notes.offset_secs - notes.onset_secs)
    onset, offset = notes.onset_secs[longest], notes.offset_secs[longest]
    assert offset - onset > 5
    levels = []
    for start in onset, offset - 1:
        spectrum = abs(np.fft.rfft(audio[round(start * RATE) :][:RATE] * np.hanning(RATE)))
        levels.append(spectrum[round(float(hertz(notes.pitches[longest]))) + np.r_[-3:4]].max())
    assert levels[1] > 0.1 * levels[0]


def test_bands_name_their_parts_and_backings_have_no_singer(modelled):
    parts = {"band": set(), "backing": set()}
    for players, found in parts.items():
        for seed in range(12):
            _, notes = perform(np.random.default_rng(seed), players, modelled, 1)
            found.update(notes.parts)
            same = (notes.parts[1:] == notes.parts[:-1]) & (np.diff(notes.pitches) == 0)
            assert (notes.onset_secs[1:] >= notes.offset_secs[:-1])[same].all()
    assert parts["band"] == {"voice", "bass", "piano", "other"}
    assert parts["backing"] == {"bass", "piano", "other"}


def test_drums_sound_and_give_no_notes(modelled):
    with_kit = modelled._replace(drum_kits=[None])
    audio, notes = perform(np.random.default_rng(0), "drums", with_kit, 3)
    assert audio.any()
    assert not len(notes)
    plain, drums = (perform(np.random.default_rng(2), "band", x, 3) for x in (modelled, with_kit))
    np.testing.assert_array_equal(plain[1].onset_secs, drums[1].onset_secs)
    assert np.corrcoef(plain[0], drums[0])[0, 1] < 0.99


def test_effects_leave_an_onset_where_it_was():
    rng, track = np.random.default_rng(0), sine(69, 1)
    track = effects.compressed(rng, effects.chorused(rng, effects.distorted(rng, track, 10)))
    track = effects.placed(rng, track, reverb=True, delay_secs=0.2)
    assert np.argmax(abs(track) > 0.02 * track.max()) / RATE == pytest.approx(1, abs=0.002)


@needs_fluidsynth
def test_every_kind_of_players_is_aligned_with_its_labels(tmp_path):
    kinds = ["solo", "ensemble", "guitar", "bass", "synth", "voice", "band"]
    flags = [f"--players={','.join(kinds)}", "--pattern_minutes=3.5", "--sound_fonts=modelled"]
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
def test_a_guitar_plays_a_midi_file(tmp_path):
    onsets, pitches = np.array([0.5, 0.5, 1.2, 2.0]), np.array([45, 64, 64, 60])
    write_midi(tmp_path / "take.mid", Notes(onsets, onsets + 0.6, pitches, np.full(4, 80)))
    flags = ["--players=guitar", f"--midi_path={tmp_path}", f"--sound_fonts={GENERAL_MIDI}:25"]
    assert main([f"--output_dir={tmp_path / 'out'}", *flags]) == 0
    keys = read_midi(tmp_path / "out/00000_guitar.mid").keys
    keys = keys.select(np.lexsort((keys.pitches, keys.onset_secs.round(1))))
    np.testing.assert_array_equal(keys.pitches, pitches)
    np.testing.assert_allclose(keys.onset_secs, onsets, atol=0.04)
    audio, _ = soundfile.read(tmp_path / "out/00000_guitar.flac")
    assert np.argmax(abs(audio) > 0.05) / RATE == pytest.approx(keys.onset_secs.min(), abs=0.015)


@needs_fluidsynth
@pytest.mark.skipif(not GENERAL_MIDI.exists(), reason="needs the system package fluid-soundfont-gm")
def test_players_without_an_instrument_are_refused_before_any_pair(tmp_path, capsys):
    flags = ["--players=bass,sub_bass", "--pattern_minutes=1", f"--sound_fonts={GENERAL_MIDI}:33"]
    assert main([f"--output_dir={tmp_path / 'out'}", *flags]) == 1
    assert "add 'modelled' to --sound_fonts" in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


@needs_fluidsynth
@pytest.mark.parametrize(
    ("flags", "cure"),
    [
        (["--players=choir"], "choose from solo"),
        (["--players=solo", "--drums"], "leave out --drums"),
        (["--players=solo", "--midi_path=."], "only guitar"),
        (["--pitch_bends"], "Only --players"),
        (["--players=solo", f"--sound_fonts={Path(__file__).parent}"], ":40 for a violin"),
    ],
)
def test_mistakes_name_their_cure(tmp_path, capsys, flags, cure):
    assert main([f"--output_dir={tmp_path}", "--pattern_minutes=0.1", *flags]) != 0
    assert cure in capsys.readouterr().err
