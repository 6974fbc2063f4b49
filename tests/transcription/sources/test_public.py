"""Public data sets, from small files in the layouts that they are published in."""

import json

import mido
import numpy as np
import pytest
import soundfile

from estimator_trainer.errors import UserError
from tests.transcription.midi.test_reader import midi, note, pedal, table
from transcription.sources.listing import list_pieces

HIGH, LOW = (0.5, 1.25, 69), (1, 1.5, 45)


def write(top, files):
    for name, content in files.items():
        (path := top / name).parent.mkdir(parents=True, exist_ok=True)
        if content is None:
            soundfile.write(path, np.zeros(16000), 8000)
        else:
            path.write_bytes(content if isinstance(content, bytes) else content.encode())


def pieces(top, pattern="", split=None):
    listing = list_pieces(f"{top}/{pattern}", split)
    assert listing.unpaired == listing.problems == []
    return {
        str(ref.audio.relative_to(top)): table(ref.load().performance.notes())
        for ref in listing.refs
    }


def test_musicnet_loads_as_published_and_keeps_its_splits(tmp_path):
    header = "start_time,end_time,instrument,note,start_beat,end_beat,note_value\n"
    files = {
        "train_data/1001.wav": None,
        "train_labels/1001.csv": f"{header}22050,55125,41,69,1.0,1.5,Dotted Quarter\n",
        "test_data/1002.wav": None,
        "test_labels/1002.csv": f"{header}44100,66150,43,45,2.0,1.0,Quarter\n",
    }
    write(tmp_path, files)
    assert pieces(tmp_path, split="train") == {"train_data/1001.wav": [HIGH]}
    assert pieces(tmp_path, split="test") == {"test_data/1002.wav": [LOW]}
    assert pieces(tmp_path, "test_data", "validation") == {"test_data/1002.wav": [LOW]}
    with pytest.raises(UserError, match="no validation split, only test, train"):
        pieces(tmp_path, split="validation")


def test_urmp_loads_as_published_and_a_mix_has_the_notes_of_all_parts(tmp_path):
    files = {
        "AuMix_01_Air_vn_vc.wav": None,
        "AuSep_1_vn_01_Air.wav": None,
        "AuSep_2_vc_01_Air.wav": None,
        "Notes_1_vn_01_Air.txt": "0.500\t\t441.300\t\t0.750\n",
        "Notes_2_vc_01_Air.txt": "1.000\t109.800\t0.500\n",
        "F0s_1_vn_01_Air.txt": "0.023\t0.000\n",
        "Sco_01_Air_vn_vc.mid": midi(note(0, 100)),
        "Vid_01_Air_vn_vc.mp4": b"",
    }
    write(tmp_path / "01_Air_vn_vc", files)
    assert pieces(tmp_path) == {
        "01_Air_vn_vc/AuMix_01_Air_vn_vc.wav": [HIGH, LOW],
        "01_Air_vn_vc/AuSep_1_vn_01_Air.wav": [HIGH],
        "01_Air_vn_vc/AuSep_2_vc_01_Air.wav": [LOW],
    }
    assert list(pieces(tmp_path, "*/AuMix*").values()) == [[HIGH, LOW]]


def test_vocadito_loads_as_published_with_its_first_annotator(tmp_path):
    files = {
        "Audio/vocadito_1.wav": None,
        "Annotations/Notes/vocadito_1_notesA1.csv": "0.5,438.2,0.75\n1.0,110.4,0.5\n",
        "Annotations/Notes/vocadito_1_notesA2.csv": "0.5,438.2,1.0\n",
        "Annotations/F0/vocadito_1_f0.csv": "0.0,0.0\n0.0058,0.0\n",
        "Annotations/Lyrics/vocadito_1_lyrics.txt": "la la la\n",
        "vocadito_metadata.csv": "track_id,singer_id,average_pitch,language\n1,S1,57,English\n",
    }
    write(tmp_path, files)
    assert pieces(tmp_path) == {"Audio/vocadito_1.wav": [HIGH, LOW]}


def test_guitarset_loads_as_published_with_the_notes_of_all_strings(tmp_path):
    def string(*notes):
        data = [{"time": t, "duration": d, "value": v, "confidence": None} for t, d, v in notes]
        return {"namespace": "note_midi", "data": data}

    contour = {"namespace": "pitch_contour", "data": {"time": [0.5], "value": [{"index": 0}]}}
    strings = [contour, string((1, 0.5, 44.9)), string(), string((0.5, 0.75, 69.2))]
    recordings = [
        "audio_mono-mic/00_Rock1-90-C#_solo_mic.wav",
        "audio_hex-pickup_debleeded/00_Rock1-90-C#_solo_hex_cln.wav",
    ]
    labels = "annotation/00_Rock1-90-C#_solo.jams"
    write(tmp_path, {**dict.fromkeys(recordings), labels: json.dumps({"annotations": strings})})
    assert pieces(tmp_path) == {name: [HIGH, LOW] for name in recordings}
    write(tmp_path, {labels: json.dumps({"annotations": [string((1, None, 60))]})})
    with pytest.raises(UserError, match=r"solo\.jams is not a JAMS file of notes"):
        pieces(tmp_path)


def test_slakh_loads_as_published_with_the_notes_that_were_rendered(tmp_path):
    bass = [(0, mido.Message("program_change", program=33)), *note(1000, 1500, 57)]
    files = {
        **dict.fromkeys(["mix.flac", "stems/S00.flac", "stems/S01.flac"]),
        "all_src.mid": midi(note(0, 100)),
        "metadata.yaml": "audio_dir: stems\n",
        "MIDI/S00.mid": midi(note(500, 600, 69) + pedal(0, 1250) + pedal(1400, 1900)),
        "MIDI/S01.mid": midi(bass),
        "MIDI/S02.mid": midi(note(0, 100, 80)),
    }
    for folder in "train/Track00001", "test/Track01876", "omitted/Track00002":
        write(tmp_path / folder, files)
    assert pieces(tmp_path, split="train") == {
        "train/Track00001/mix.flac": [HIGH, LOW],
        "train/Track00001/stems/S00.flac": [HIGH],
        "train/Track00001/stems/S01.flac": [LOW],
    }
    assert pieces(tmp_path, "test/*/mix.flac") == {"test/Track01876/mix.flac": [HIGH, LOW]}


def test_maps_is_split_by_piano_and_the_tests_works_are_not_trained_on(tmp_path):
    learnt, chord, repeated, tested, tested_chord = stems = [
        "AkPnBcht/MUS/MAPS_MUS-bach_846_AkPnBcht",
        "AkPnBcht/UCHO/MAPS_UCHO_C0-4-7_I60-68_S0_n13_AkPnBcht",
        "SptkBGAm/MUS/MAPS_MUS-alb_se2_SptkBGAm",
        "ENSTDkCl/MUS/MAPS_MUS-alb_se2_ENSTDkCl",
        "ENSTDkCl/UCHO/MAPS_UCHO_C0-4-7_I60-68_S0_n13_ENSTDkCl",
    ]
    for stem in stems:
        write(tmp_path, {f"{stem}.wav": None, f"{stem}.mid": midi(note(0, 100))})
    for pattern, split, expected in [
        ("", "train", [learnt, chord]),
        ("*/MUS", "train", [learnt]),
        ("", "test", [tested]),
        ("ENSTDkCl", "validation", [tested, tested_chord]),
        ("*/MUS/*.wav", "train", [learnt, tested, repeated]),
    ]:
        assert list(pieces(tmp_path, pattern, split)) == [f"{stem}.wav" for stem in expected]


@pytest.mark.parametrize("folder", ["", "maestro", "maestro/2004", "maestro/20*"])
def test_a_folder_of_maestro_keeps_the_splits_of_its_table(tmp_path, folder):
    splits = "train", "validation", "test"
    rows = [f"{split},2004/{split}.midi,2004/{split}.wav" for split in splits]
    files = {"maestro-v3.0.0.csv": "\n".join(["split,midi_filename,audio_filename", *rows])}
    for split in splits:
        files |= {f"2004/{split}.flac": None, f"2004/{split}.midi": midi(note(0, 100))}
    write(tmp_path / "maestro", files)
    for split in splits:
        assert list(pieces(tmp_path, folder, split)) == [f"maestro/2004/{split}.flac"]
