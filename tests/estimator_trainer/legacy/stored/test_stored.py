"""What release 5ae4005 and TensorFlow 1.15 stored predicts and resumes as it did there."""

import json
import zipfile
from pathlib import Path

import pytest

HERE = Path(__file__).parent
ANSWERS = {
    writer: json.loads(zipfile.Path(HERE / f"{writer}.zip", "answers.json").read_text())
    for writer in ("5ae4005", "1.15")
}


@pytest.fixture(scope="module")
def computed(launch, tmp_path_factory):
    folder = tmp_path_factory.mktemp("stored")
    for writer in ANSWERS:
        with zipfile.ZipFile(HERE / f"{writer}.zip") as archive:
            archive.extractall(folder / writer)
    done = launch(HERE / "program.py", "load", *ANSWERS, cwd=folder)
    assert done.returncode == 0, done.stderr
    lines = done.stdout.splitlines()[-len(ANSWERS) :]
    return dict(zip(ANSWERS, map(json.loads, lines), strict=True))


@pytest.mark.parametrize(
    ("writer", "case"), [(writer, case) for writer, cases in ANSWERS.items() for case in cases]
)
def test_a_stored_model_gives_its_writers_answers(computed, writer, case):
    found = computed[writer][case]
    assert not isinstance(found, str), found
    assert found == pytest.approx(ANSWERS[writer][case], abs=1e-4)
