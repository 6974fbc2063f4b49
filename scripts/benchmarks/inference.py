"""The bundled models beside basic-pitch, and through ONNX beside TensorFlow.

    scripts/run.sh python scripts/benchmarks/inference.py PAIRS [--basic_pitch=ENV/bin/basic-pitch]
        [--models=fast,piano,any] [--parts=speed,forms]

PAIRS is a folder of recordings with MIDI labels. A model is a bundled one's name, a run's folder or
an export; `auto` is for speed alone. Times are the CPU seconds of whole processes. Each result is a
line of JSON.

ENV has basic-pitch with its ONNX model and no TensorFlow:

    pip install --no-deps basic-pitch
    pip install onnxruntime librosa mir_eval pretty_midi resampy scikit-learn 'setuptools<80'
"""

import argparse
import os
import statistics
import sys
import tempfile
from pathlib import Path

import numpy as np
import soundfile
from measuring import Cost, cost_of, show

import transcription
from estimator_trainer.audio.decode import AUDIO_SUFFIXES, read_audio
from estimator_trainer.data.files import find_files
from transcription.data.midi_reader import read_midi
from transcription.metrics import piece_scores
from transcription.models.chunks import windows
from transcription.models.runs import load_model
from transcription.notes import Notes

CLIP_SECS, CLIP_RATE, CLIP_RUNS = 30, 44_100, 5


def mean_f1(recordings: list[Path], found: list[Notes]) -> float:
    labels = [read_midi(path.with_suffix(".mid")).notes() for path in recordings]
    pairs = zip(labels, found, strict=True)
    return float(np.mean([piece_scores(*pair)["scores/note_f1"] for pair in pairs]))


def cost(name: str, files: list[Path], args: argparse.Namespace) -> Cost:
    with tempfile.TemporaryDirectory() as folder:
        if name == "basic-pitch":
            command = [args.basic_pitch, "--model-serialization=onnx", folder]
        else:
            ours = Path(sys.executable).with_name("onsets_frames_transcription_transcribe")
            command = [
                ours,
                f"--model={name}" if name == "auto" else f"--run_dir={name}",
                f"--output_dir={folder}",
            ]
        spent = cost_of([*command, *files], capture_output=True)
        if len(list(Path(folder).glob("*.mid"))) != len(files):
            sys.exit(f"{name} did not write a MIDI file for each recording.")
    return spent


def speed(recordings: list[Path], args: argparse.Namespace) -> None:
    with tempfile.TemporaryDirectory() as folder:
        clip = Path(folder, "clip.wav")
        samples = read_audio(recordings[0], CLIP_RATE)[: CLIP_SECS * CLIP_RATE]
        soundfile.write(clip, samples, CLIP_RATE)
        for name in [*(["basic-pitch"] if args.basic_pitch else []), *args.models]:
            # The median leaves out a first run that fills caches.
            clip_secs = statistics.median(
                cost(name, [clip], args).cpu_secs for _ in range(CLIP_RUNS)
            )
            whole = cost(name, recordings, args)
            show(
                model=name, cpu_secs=whole.cpu_secs, peak_mb=whole.peak_mb, clip_cpu_secs=clip_secs
            )


def forms(recordings: list[Path], args: argparse.Namespace) -> None:
    from transcription.inference.tensorflow_backend import CheckpointBackend

    for name in args.models:
        model = load_model(name)
        family, backend = model.family(), CheckpointBackend(model)
        by_tensorflow = []
        for path in recordings:
            spec = family.featurizer().spectrogram(path)
            blocks = (
                {output: values[keep] for output, values in backend.outputs(spec[read]).items()}
                for read, keep in windows(len(spec), family.chunking())
            )
            by_tensorflow.append(family.notes(blocks))
        by_onnx = [transcription.transcribe(path, run_dir=name) for path in recordings]
        show(
            model=name,
            onnx_f1=mean_f1(recordings, by_onnx),
            tensorflow_f1=mean_f1(recordings, by_tensorflow),
        )


def main() -> None:
    parts = {"speed": speed, "forms": forms}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pairs", type=Path)
    parser.add_argument("--basic_pitch")
    parser.add_argument("--models", type=lambda text: text.split(","), default="fast,piano,any")
    parser.add_argument("--parts", default=",".join(parts))
    args = parser.parse_args()
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    for part in args.parts.split(","):
        parts[part](find_files(args.pairs, AUDIO_SUFFIXES), args)


if __name__ == "__main__":
    main()
