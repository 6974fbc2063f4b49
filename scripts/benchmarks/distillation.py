"""Distils YAMNet's embedding on spoken digits, and compares student and teacher.

    scripts/benchmarks/distillation.sh DATA [--minutes=M] [--work_dir=FOLDER]

DATA holds `fsdd` and `teachers`. The last line is a JSON object, and the exit status is 1 if the
target is missed.
"""

import json
import sys
import time
from pathlib import Path

import numpy as np
from recipe_runs import flags_of, fsdd_manifests, parser, ridge, run, work_folder

from estimator_trainer.recipes.distillation.cli import main as distill

TARGET = 0.00127
MODE = "precomputed_frontend_and_targets"
STUDENT = """mobilenet_size=tiny average_pool=true bottleneck_dimension=128
    train_batch_size=16 lr=0.003 lr_schedule=budget"""


def latency_ms(model: Path) -> float:
    """The median of 200 calls on one thread."""
    from ai_edge_litert.interpreter import Interpreter

    interpreter = Interpreter(str(model), num_threads=1)
    interpreter.allocate_tensors()
    (given,) = interpreter.get_input_details()
    values = np.random.default_rng(0).uniform(-1, 1, given["shape"]).astype(np.float32)
    times = []
    for _ in range(200):
        started = time.perf_counter()
        interpreter.set_tensor(given["index"], values)
        interpreter.invoke()
        times.append(time.perf_counter() - started)
    return round(1000 * float(np.median(times)), 3)


def tflite_mse(logdir: Path, manifest: Path, records: Path) -> float:
    """The 8-bit export's error from the audio, through the checkpoint's last layer."""
    import tensorflow as tf
    from ai_edge_litert.interpreter import Interpreter

    from estimator_trainer.audio.decode import read_audio
    from estimator_trainer.data.examples import ExampleFiles
    from estimator_trainer.recipes.distillation.input_fn import crop
    from estimator_trainer.recipes.manifests import read_manifest

    student = Interpreter(str(logdir / "export" / "student.tflite")).get_signature_runner()
    weights = tf.train.load_checkpoint(str(logdir / "train"))
    kernel, bias = (weights.get_tensor(f"student/target/{name}") for name in ("kernel", "bias"))
    targets, errors = ExampleFiles([records]), []
    for index, recording in enumerate(read_manifest(manifest)):
        embedding = student(samples=crop(read_audio(recording.path, 16000), 16000)[None])
        errors.append(embedding["embedding"] @ kernel + bias - targets[index].floats("target"))
    return float(np.mean(np.square(errors)))


def ridge_mse(train: Path, test: Path) -> float:
    """A linear map from the patch, averaged over 8 frames, on these very records."""
    from estimator_trainer.data.examples import ExampleFiles

    def arrays(path: Path) -> tuple[np.ndarray, np.ndarray]:
        records = ExampleFiles([path])
        examples = [records[index] for index in range(len(records))]
        pooled = [x.floats("frontend").reshape(12, 8, 64).mean(1).ravel() for x in examples]
        return np.stack(pooled), np.stack([x.floats("target") for x in examples])

    inputs, targets = arrays(test)
    return float(np.mean(np.square(ridge(*arrays(train), inputs) - targets)))


def main() -> int:
    arguments = parser(__doc__)
    arguments.add_argument("--minutes", type=float, default=10)
    arguments.add_argument("--varied_copies", type=int, default=5)
    arguments.add_argument("--flags", default=STUDENT, help="of train, as name=value words")
    args = arguments.parse_args()
    teacher = args.data / "teachers" / "yamnet_spectra_in.tflite"
    with work_folder(args) as work:
        train, test = (work / MODE / f"{name}.tfrecord" for name in ("train", "test"))
        manifests = fsdd_manifests(args, work)
        source = {"teacher_model_hub": teacher, "modes": MODE}
        run(distill, "prepare", manifest=",".join(map(str, manifests)), output_dir=work, **source)
        more = {"output_dir": work / "varied", "varied_copies": args.varied_copies}
        run(distill, "prepare", manifest=manifests[0], **more, **source)
        logdir = work / "student"
        run(
            distill,
            "train",
            logdir=logdir,
            file_pattern=work / "varied" / MODE,
            precomputed_frontend_and_targets=True,
            frontend_key="frontend",
            target_key="target",
            output_dimension=1024,
            max_minutes=args.minutes,
            measurement_store_interval=1000,
            checkpoint_max_to_keep=2,
            **flags_of(args.flags),
        )
        figures = run(distill, "eval", logdir=logdir, file_pattern=test, timeout=0)
        run(distill, "export", logdir=logdir, quantize=True)
        student = logdir / "export" / "student.tflite"
        results = {
            "test_mse": json.loads((logdir / "eval" / "metrics.json").read_text())["mse"],
            "test_mae": figures["mae"],
            "tflite_mse": tflite_mse(logdir, manifests[1], test),
            "ridge_mse": ridge_mse(train, test),
            "train_minutes": args.minutes,
            "steps": int(figures["global_step"]),
            "student_bytes": student.stat().st_size,
            "teacher_bytes": teacher.stat().st_size,
            "student_latency_ms": latency_ms(student),
            "teacher_latency_ms": latency_ms(teacher),
        }
    print(json.dumps(results))
    return int(results["test_mse"] >= TARGET)


if __name__ == "__main__":
    sys.exit(main())
