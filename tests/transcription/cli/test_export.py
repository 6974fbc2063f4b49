import subprocess
import sys

import numpy as np
import pytest
import soundfile
import tensorflow as tf

from transcription.cli import export
from transcription.models.runs import load_model, resolve_model
from transcription.transcriber import Transcriber

# Knows nothing of this project.
LOADER = """
import sys
import numpy as np, tensorflow as tf
for folder in sys.argv[1:]:
    audio = np.load(f"{folder}/audio.npy")
    saved = tf.saved_model.load(f"{folder}/saved_model")
    np.savez(f"{folder}/saved.npz", **saved.signatures["serving_default"](audio=tf.constant(audio)))
    lite = tf.lite.Interpreter(f"{folder}/model.tflite").get_signature_runner()
    np.savez(f"{folder}/lite.npz", **lite(audio=audio))
"""


def test_both_exports_give_the_checkpoints_notes_in_a_new_process(shared, tmp_path):
    clip = shared / "legacy/clips/MAPS_MUS-scn15_12_ENSTDkCl.wav"
    runs = {tmp_path / "2022": shared / "legacy/2022", tmp_path / "harmonic": None}
    for folder, run in runs.items():
        assert export.main([f"--output_dir={folder}", *([f"--run_dir={run}"] if run else [])]) == 0
        np.save(folder / "audio.npy", soundfile.read(clip, dtype="float32")[0])
    subprocess.run([sys.executable, "-c", LOADER, *runs], check=True)

    for folder, run in runs.items():
        with Transcriber(load_model(run)) as transcriber:
            expected = transcriber.transcribe(clip)
        assert len(expected) > 10
        for kind in "saved", "lite":
            notes = transcriber.family.notes([dict(np.load(folder / f"{kind}.npz"))])
            np.testing.assert_array_equal(notes.pitches, expected.pitches)
            np.testing.assert_allclose(notes.onset_secs, expected.onset_secs, atol=1e-3)
            np.testing.assert_allclose(notes.offset_secs, expected.offset_secs, atol=1e-3)
            np.testing.assert_allclose(notes.velocities, expected.velocities, atol=1)


@pytest.mark.parametrize("spec_type", ["mel", "raw", "tflite_compat_mel"])
def test_the_exported_spectrogram_is_the_featurizers(tone_pairs, spec_type):
    graph = resolve_model(None, "onsets_frames_2018", f"spec_type={spec_type}").graph()
    samples = soundfile.read(tone_pairs / "a.wav", dtype="float32")[0]
    expected = graph.family.featurizer().spectrogram(tone_pairs / "a.wav")[:]
    np.testing.assert_allclose(graph.spectrogram_graph(tf.constant(samples)), expected, atol=0.02)


def test_an_earlier_export_is_not_overwritten(tiny_run, tmp_path, capsys):
    (tmp_path / "saved_model").mkdir()
    assert export.main([f"--run_dir={tiny_run}", f"--output_dir={tmp_path}"]) == 1
    assert "already holds a model" in capsys.readouterr().err
