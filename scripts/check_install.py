"""Installs both distributions as users do, with the oldest and newest libraries, and runs them.

    scripts/run.sh python scripts/check_install.py [--oldest=PYTHON] [--newest=PYTHON]

Run scripts/check.sh first, which installs `build`. Each distribution is installed with pip, in a
new environment outside the checkout: from a wheel that was built from its sdist, and then from the
checkout's git URL, which gives the last commit. It needs the network and 4 GB of disk.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
import tomllib
from pathlib import Path

import av
import mido
import numpy as np
import soundfile
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

ROOT = Path(__file__).resolve().parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
PYTHONS = list(SpecifierSet(PROJECT["requires-python"]).filter(f"3.{n}" for n in range(100)))
ENDS = {"oldest": PYTHONS[0], "newest": PYTHONS[-1]}
FOLDERS = {"estimator_trainer_skinny": "skinny", "estimator_trainer": ""}
EXTRAS = "[beam,litert,pinyin,redis]"  # Not gpu, which is TensorFlow's own.

COMMAND = "onsets_frames_transcription_"
RATE, PITCHES = 16000, [60, 64, 67, 72]
HPARAMS = {
    "harmonic": "batch_size=2,dilations=[1,2]",
    "onsets_frames_2018": "batch_size=2,spec_n_bins=48,num_filters=[4],dropout_keep_amts=[1],"
    "fc_size=16,onset_lstm_units=8,combined_lstm_units=8",
}
# It learns that the slope is 3.
OLD_PROGRAM = """
import sys
import tensorflow as tf

def model_fn(features, labels, mode):
    slope = tf.contrib.layers.fully_connected(features, 1, None, biases_initializer=None)
    loss = tf.losses.mean_squared_error(labels, slope)
    step = tf.train.GradientDescentOptimizer(0.4).minimize(loss, tf.train.get_global_step())
    return tf.estimator.EstimatorSpec(mode, loss=loss, train_op=step)

estimator = tf.estimator.Estimator(model_fn, sys.argv[1])
estimator.train(lambda: (tf.ones([4, 1]), 3 * tf.ones([4, 1])), steps=20)
print(round(estimator.get_variable_value("fully_connected/weights").item(), 3))
"""
IMPORT_EVERYTHING = """
import ai_edge_litert.interpreter, apache_beam, pypinyin, redis
import estimator_trainer, importlib, pkgutil, transcription
for package in estimator_trainer, transcription:
    for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
        if not module.name.endswith("__main__"):
            importlib.import_module(module.name)
"""


class Environment:
    """A virtual environment. Its commands run in `folder`, and see nothing of the checkout."""

    def __init__(self, python: str, folder: Path) -> None:
        self.folder = folder
        folder.mkdir(exist_ok=True)
        subprocess.run([python, "-m", "venv", folder / "venv"], check=True)

    def run(self, command: str, *arguments: object) -> str:
        """What it printed. A failure ends the check, as does a Python warning in our commands."""
        line = [str(self.folder / "venv/bin" / command), *map(str, arguments)]
        variables = {name: x for name, x in os.environ.items() if not name.startswith("PYTHON")}
        variables["ESTIMATOR_TRAINER_CACHE"] = str(self.folder / "results/cache")
        result = subprocess.run(
            line, cwd=self.folder, env=variables, capture_output=True, text=True
        )
        is_clean = command in ("pip", "python") or "Warning: " not in result.stderr
        expect(result.returncode == 0 and is_clean, f"{line}\n{result.stdout}{result.stderr}")
        return result.stdout


def expect(condition: bool, problem: str) -> None:
    if not condition:
        sys.exit(f"FAILED: {problem}")


def write_piece(folder: Path) -> None:
    """Four decaying tones, as piece.wav with the labels piece.mid, and beside it as memo.m4a."""
    (folder / "pairs").mkdir(exist_ok=True)
    secs, track, tones = np.arange(RATE) / RATE, mido.MidiTrack(), [np.zeros(RATE // 2)]
    for pitch in PITCHES:
        phase = 2 * np.pi * 440 * 2 ** ((pitch - 69) / 12) * secs
        tones.append(sum(np.sin(n * phase) / n**2 for n in (1, 2, 3)) * np.exp(-5 * secs) / 3)
        track += [mido.Message(kind, note=pitch, time=480) for kind in ("note_on", "note_off")]
    samples = np.concatenate(tones).astype(np.float32)
    soundfile.write(folder / "pairs/piece.wav", samples, RATE)
    mido.MidiFile(tracks=[track]).save(folder / "pairs/piece.mid")
    with av.open(folder / "memo.m4a", "w") as memo:
        stream = memo.add_stream("aac", RATE, layout="mono")
        frame = av.AudioFrame.from_ndarray(samples[None], "fltp", "mono")
        frame.sample_rate, frame.pts = RATE, 0
        memo.mux([*stream.encode(frame), *stream.encode(None)])


def check_transcribing(environment: Environment, inputs: Path) -> None:
    extras = ["--save_report", "--save_csv", "--save_pianoroll", "--output_dir=results/midi"]
    environment.run(
        COMMAND + "transcribe", inputs / "memo.m4a", inputs / "pairs/piece.wav", *extras
    )
    for stem in "memo", "piece":
        messages = mido.MidiFile(environment.folder / f"results/midi/{stem}.mid")
        heard = [x.note for x in messages if x.type == "note_on" and x.velocity]
        expect(heard == PITCHES, f"{stem} gave the pitches {heard}, not {PITCHES}")
    program = "import sys, transcription as t; print(*t.transcribe(sys.argv[1]).to_pretty_midi()"
    program += ".get_onsets().round(1))"
    onsets = environment.run("python", "-c", program, inputs / "memo.m4a").split()
    expect(onsets == ["0.5", "1.5", "2.5", "3.5"], f"the onsets are {onsets}")


def check_training(environment: Environment, inputs: Path) -> None:
    data = f"--examples_path={inputs / 'pairs'}"
    for config, hparams in HPARAMS.items():
        run = environment.folder / "results" / config
        train = [COMMAND + "train", data, f"--run_dir={run}"]
        environment.run(*train, f"--config={config}", f"--hparams={hparams}", "--max_steps=3")
        environment.run(*train, "--mode=eval", "--stop_when_trained")
        step = json.loads((run / "eval/metrics.jsonl").read_text().splitlines()[-1])["global_step"]
        expect(step == 3, f"the evaluator's last step is {step}")
        expect("scores/note_f1: " in environment.run(*train, "--mode=test"), "the test has no F1")
        output = f"--output_dir={run / 'midi'}"
        environment.run(COMMAND + "transcribe", f"--run_dir={run}", output, inputs / "memo.m4a")
    scoring = [data, "--midi_dir=results/midi", "--output_dir=results/scores"]
    environment.run(COMMAND + "score", *scoring)
    scores = json.loads((environment.folder / "results/scores/metrics.json").read_text())
    expect(scores["scores/note_f1"] == 1, f"the bundled model scores {scores['scores/note_f1']}")
    program = "import sys, transcription as t; print(len(t.transcribe(sys.argv[1])"
    program += ".to_note_sequence().notes))"
    count = environment.run("python", "-c", program, inputs / "memo.m4a")
    expect(int(count) == len(PITCHES), f"the NoteSequence has {count} notes")
    slope = environment.run("estimator_trainer_legacy", inputs / "old.py", "results/old")
    expect(slope.split()[-1:] == ["3.0"], f"the old program printed {slope}")


def lower_bounds() -> str:
    """Constraints that hold each library at the oldest release that we allow."""
    groups = [PROJECT["dependencies"], *PROJECT["optional-dependencies"].values()]
    return "".join(
        f"{requirement.name}=={bound.version}\n"
        for group in groups
        for requirement in map(Requirement, group)
        for bound in requirement.specifier
        if bound.operator == ">="
    )


def check(name: str, end: str, python: str, work: Path) -> None:
    environment = Environment(python, work / f"{end}-{name}")
    is_full = not FOLDERS[name]
    (wheel,) = work.glob(f"dist/{name}-*.whl")
    limits = [f"--constraint={work / 'lower_bounds.txt'}"] if end == "oldest" else []
    sources = {
        "its wheel": wheel,
        "git": f"git+{ROOT.as_uri()}" + ("" if is_full else f"#subdirectory={FOLDERS[name]}"),
    }
    for label, source in sources.items():
        environment.run("pip", "uninstall", "--yes", name)
        environment.run("pip", "install", "--no-compile", *limits, source)
        environment.run("pip", "check")
        shutil.rmtree(environment.folder / "results", ignore_errors=True)
        check_transcribing(environment, work)
        if is_full:
            check_training(environment, work)
        print(f"ok: {name} from {label}, with the {end} libraries", flush=True)
    if is_full:
        environment.run("pip", "install", "--no-compile", *limits, f"{wheel}{EXTRAS}")
        # tf.contrib needs the launcher, and distillation Keras 3.
        environment.run("estimator_trainer_legacy", "--with=keras>=3", "-c", IMPORT_EVERYTHING)
    installed = environment.run("pip", "freeze").split("\n")
    shown = {line.partition("==")[0] for line in lower_bounds().split()}
    print(*(x for x in installed if x.partition("==")[0].lower().replace("_", "-") in shown))


def find_python(given: str | None, end: str) -> str:
    python = shutil.which(given or f"python{ENDS[end]}")
    program = "import sys; print(*sys.version_info[:2], sep='.')"
    found = (
        python and subprocess.run([python, "-c", program], capture_output=True, text=True).stdout
    )
    if not python or not found or found.strip() != ENDS[end]:
        sys.exit(f"error: Name a Python {ENDS[end]} with --{end}.")
    return os.path.abspath(python)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    for end, version in ENDS.items():
        parser.add_argument(f"--{end}", metavar="PYTHON", help=f"By default python{version}.")
    parser.add_argument("--only", choices=ENDS, help="Check one end.")
    parser.add_argument("--keep", type=Path, help="Keep the environments here, and reuse them.")
    args = parser.parse_args()
    ends = [args.only] if args.only else ENDS
    pythons = {end: find_python(getattr(args, end), end) for end in ends}
    start = time.monotonic()
    with tempfile.TemporaryDirectory() as scratch:
        work = Path(args.keep or scratch).resolve()
        work.mkdir(parents=True, exist_ok=True)
        for stale in work.glob("dist/estimator_trainer*"):
            stale.unlink()
        for folder in FOLDERS.values():
            build = [sys.executable, "-m", "build", "--outdir", work / "dist", ROOT / folder]
            result = subprocess.run(build, capture_output=True, text=True)
            expect(result.returncode == 0, result.stdout + result.stderr)
        write_piece(work)
        (work / "old.py").write_text(OLD_PROGRAM)
        (work / "lower_bounds.txt").write_text(lower_bounds())
        for end, python in pythons.items():
            for name in FOLDERS:
                check(name, end, python, work)
                if not args.keep:
                    shutil.rmtree(work / f"{end}-{name}")
    print(f"Passed in {(time.monotonic() - start) / 60:.0f} minutes.")


if __name__ == "__main__":
    main()
