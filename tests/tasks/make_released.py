"""Has a release write its folder of `released.tar.xz`. For the commit 5ae4005:

    mkdir /tmp/release && git archive 5ae4005 estimator_trainer transcription | tar -xC /tmp/release
    PYTHONPATH=/tmp/release:. python tests/tasks/make_released.py 5ae4005

The folder has two small data sets for each task, records, a run of each task with its figures and
its evaluator's folders, exports with their outputs, and the results of transcribing and testing.
"""

import os
import shutil
import sys
import tarfile
import tempfile
from pathlib import Path

import numpy as np
import soundfile
import tensorflow as tf

import estimator_trainer as et
from estimator_trainer.recipes.distillation.cli import main as distill
from estimator_trainer.recipes.inversion.cli import main as invert
from tests.tasks.commands import HARMONIC, TASKS, joined
from transcription.cli import create_tfrecords, export, transcribe
from transcription.midi.writer import write_midi
from transcription.notes import Notes

ARCHIVE = Path(__file__).resolve().with_name("released.tar.xz")
STEPS = {"onsets_frames": 60, "harmonic": 300, "speech": 40, "distillation": 20}
LETTERS = {"a": 400, "b": 1200}


def write_pieces():
    time = np.arange(4800) / 16000
    for name, keys in ("a/1", [60, 67, 76]), ("a/2", [76, 60, 67, 60]), ("b/1", [67, 67, 76]):
        pitches = np.array(keys)
        onsets, samples = 0.2 + 0.4 * np.arange(len(pitches)), np.zeros(6400 * (len(pitches) + 1))
        for onset, pitch in zip(onsets, pitches, strict=True):
            tone = np.sin(2 * np.pi * 440 * 2 ** ((pitch - 69) / 12) * time) * np.exp(-12 * time)
            samples[round(onset * 16000) :][: len(time)] += 0.5 * tone
        path = Path("pieces", f"{name}.wav")
        path.parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(path, samples, 16000)
        write_midi(path.with_suffix(".mid"), Notes(onsets, onsets + 0.3, pitches, pitches))
    rows = [f"train,a/{n}.mid,a/{n}.wav" for n in (1, 2)]
    Path("pieces/a.csv").write_text("\n".join(["split,midi_filename,audio_filename", *rows]))
    flags = ["--csv=pieces/a.csv", "--midi_dir=pieces", "--wav_dir=pieces", "--num_shards=1"]
    assert (
        create_tfrecords.main([*flags, "--output_directory=shards", "--expected_splits=train"]) == 0
    )
    (shard,) = Path("shards").iterdir()
    shard.rename("pieces/a.tfrecord")


def write_clips():
    Path("clips").mkdir()
    time = np.arange(960) / 8000
    for name, texts in ("a", ["a", "b", "ab", "ba"]), ("b", ["aba", "bab"]):
        for text in texts:
            tones = [0.5 * np.sin(2 * np.pi * LETTERS[letter] * time) for letter in text]
            soundfile.write(f"clips/{text}.wav", np.pad(np.concatenate(tones), 200), 8000)
        rows = [f"{text}.wav,{text}" for text in texts]
        Path(f"clips/{name}.csv").write_text("\n".join(["wav_filename,transcript", *rows]))


def write_records(scratch):
    class Teacher(tf.Module):
        @tf.function(input_signature=[tf.TensorSpec([None, None])], autograph=False)
        def __call__(self, samples):
            return {"embedding": tf.abs(tf.signal.rfft(samples[:, 1024:1040]))[:, :8]}

    teacher = Teacher()
    tf.saved_model.save(teacher, scratch, signatures=teacher.__call__)
    flags = ["--modes=precomputed_frontend_and_targets", f"--teacher_model_hub={scratch}"]
    manifests = "--manifest=clips/a.csv,clips/b.csv"
    assert distill(["prepare", manifests, "--output_dir=targets", *flags]) == 0
    for name in "ab":
        flags = [f"--manifest=clips/{name}.csv", f"--output_dir=tracks/{name}", "--n_songs=2"]
        assert invert(["prepare", "--layer_name=features", *flags]) == 0


def write_run(task):
    run = f"runs/{task.name}"
    flags = [*task.new_model.split(), task.seed_flag.format(3), task.save_flag.format(1000)]
    if task.name == "inversion":
        # It ends at step 0: with Adam's moments filled in, its smallest checkpoint has 2 MB.
        flags.append("--max_minutes=1e-12")
    step = STEPS.get(task.name, 1)
    assert task.main(task.words("train", run, *joined(*flags), step=step)) == 0
    assert task.main(task.words("follow", run)) == 0
    assert task.main(task.words("score", run)) == 0
    shutil.copy(Path(run, task.score_dir, "metrics.json"), f"{run}.json")


def write_exports():
    assert distill(["export", "--logdir=runs/distillation", "--output_dir=exports/student"]) == 0
    assert export.main(["--run_dir=runs/harmonic", "--output_dir=exports/harmonic"]) == 0
    audio = soundfile.read("pieces/a/1.wav", dtype="float32")[0]
    student = tf.saved_model.load("exports/student/saved_model").signatures["serving_default"]
    np.save("exports/embedding.npy", student(samples=audio[None, :16000])["embedding"])
    shutil.rmtree("exports/harmonic/saved_model")  # The TFLite model is the same, and smaller.
    for earlier in set(os.listdir("..")) - {Path.cwd().name}:
        folder = Path("exports", earlier)
        assert export.main([f"--run_dir=../{earlier}/runs/harmonic", f"--output_dir={folder}"]) == 0
        shutil.rmtree(folder / "saved_model")
        (folder / "model.tflite").unlink()


def write_results():
    assert transcribe.main(["--run_dir=runs/harmonic", "--output_dir=results", "pieces/a"]) == 0


def without_owner(member):
    return member.replace(uid=0, gid=0, uname="", gname="", deep=False)


def main(release):
    assert not Path(et.__file__).is_relative_to(ARCHIVE.parents[2]), "Put a release on PYTHONPATH."
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as scratch:
        with tarfile.open(ARCHIVE) as archive:
            archive.extractall(folder, filter="data")
        Path(folder, release).mkdir()
        os.chdir(Path(folder, release))
        os.environ["ESTIMATOR_TRAINER_CACHE"] = os.path.join(scratch, "cache")
        write_pieces()
        write_clips()
        write_records(os.path.join(scratch, "teacher"))
        for task in [*TASKS, HARMONIC]:
            write_run(task)
        write_exports()
        write_results()
        shutil.rmtree("generators")
        # Summaries and reports hold the names of this machine and its folders.
        for unwanted in [*Path().rglob("events.*"), *Path().rglob("report.html")]:
            unwanted.unlink()
        with tarfile.open(ARCHIVE, "w:xz", preset=9) as archive:
            for each in sorted(Path(folder).iterdir()):
                archive.add(each, each.name, filter=without_owner)


if __name__ == "__main__":
    main(sys.argv[1])
