"""What only a process of its own can show: signals, dead pipes and permissions."""

import os
import signal

import pytest

import estimator_trainer as et
from tests.tasks.commands import TASKS, joined

_, SPEECH, DISTILLATION, INVERSION = TASKS


def test_a_closed_terminal_ends_training_with_a_checkpoint(task, followed, process):
    words = task.words("train", followed, "--save_checkpoint_steps=1000", step=500)
    hang_up = "loss = ", signal.SIGHUP
    status, _ = process(task.module, words, is_read=False, signal_at=hang_up)
    assert status == 128 + signal.SIGHUP
    assert 4 < et.checkpoint_step(et.find_checkpoint(followed / "train")) < 500


def test_a_checkpoint_that_may_not_be_read_is_not_called_corrupt(task, followed, process):
    (data,) = (followed / "train").glob("model.ckpt-4.data-*")
    saved, names = data.read_bytes(), sorted(os.listdir(data.parent))
    data.chmod(0)
    status, log = process(task.module, task.words("train", followed, step=5))
    data.chmod(0o600)
    assert status == 1 and f"{data}: Permission denied" in log.splitlines()[-1]
    assert data.read_bytes() == saved and sorted(os.listdir(data.parent)) == names


@pytest.mark.parametrize(
    ("task", "flag"),
    [(DISTILLATION, "--modes=live"), (INVERSION, "--layer_name=features")],
    ids=["distillation", "inversion"],
)
def test_a_terminated_prepare_leaves_nothing_behind(task, flag, process, released, tmp_path):
    (tmp_path / "list.txt").write_text(
        f"{released}/clips/a.wav\ngone.wav\n{released}/clips/b.wav\n"
    )
    words = ["prepare", flag, f"--manifest={tmp_path}/list.txt", f"--output_dir={tmp_path}/out"]
    status, log = process(task.module, words, signal_at=("gone.wav", signal.SIGTERM))
    assert status == 128 + signal.SIGTERM, log
    assert not [path for path in (tmp_path / "out").rglob("*") if path.name != "live"]


@pytest.mark.parametrize(
    ("module", "words", "obstacle"),
    [
        ("transcription.cli.export", "--run_dir=runs/harmonic --output_dir={out}", "read-only"),
        (DISTILLATION.module, "export --logdir=runs/distillation --output_dir={out}", "is a file"),
        (
            SPEECH.module,
            "infer --run_dir=runs/speech --manifest=clips/a.csv --output={out}/a.csv",
            "is a file",
        ),
        (
            INVERSION.module,
            " ".join(INVERSION.words("train", "{run}", step=1))
            + " --saved_model_path={out} "
            + INVERSION.new_model,
            "read-only",
        ),
    ],
    ids=["transcription", "distillation", "speech", "inversion"],
)
def test_an_output_that_cannot_be_written_is_one_line_before_the_work(
    module, words, obstacle, process, tmp_path
):
    out = tmp_path / "out"
    if obstacle == "read-only":
        out.mkdir(0o555)
    else:
        out.touch()
    status, log = process(module, joined(*words.format(out=out, run=tmp_path / "run").split()))
    (line,) = log.splitlines()
    assert status == 1 and obstacle in line and not (tmp_path / "run").exists()
