import subprocess
import sys

# In a new process, where nothing has used NumPy yet.
IMPORTS_IN_WORKERS = """
import sys, threading
import numpy as np
from estimator_trainer.data.workers import map_items

def spy(event, arguments):
    if event == "import" and threading.current_thread() is not threading.main_thread():
        print(arguments[0])

def work(seed):
    samples = np.random.default_rng(seed).normal(size=64)
    return np.unique(np.fft.rfft(samples).real), np.median(samples), np.linalg.norm(samples)

sys.addaudithook(spy)
assert len(list(map_items(work, range(4), ""))) == 4
"""


def test_workers_find_numpys_lazy_modules_loaded_and_so_cannot_race_to_import_them():
    command = [sys.executable, "-c", IMPORTS_IN_WORKERS]
    assert subprocess.run(command, capture_output=True, text=True, check=True).stdout == ""
