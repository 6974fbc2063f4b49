"""Time and peak memory of transcribing 18 minutes, and ten times that, with the bundled weights.

    scripts/run.sh python scripts/benchmarks/long_recording.py RECORDING

Both files repeat the first minute of RECORDING, so the last minute should give the notes of the
third. The last line is a JSON object.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import soundfile

from estimator_trainer.audio.decode import read_audio
from transcription.data.midi_reader import read_midi

TRANSCRIBE = Path(__file__).resolve().parents[1] / "transcribe.sh"
RATE = 16000


def measure(minute: np.ndarray, minutes: int, folder: Path) -> dict[str, float]:
    path = folder / f"{minutes}.wav"
    with soundfile.SoundFile(path, "w", RATE, 1) as file:
        for _ in range(minutes):
            file.write(minute)
    started = time.monotonic()
    _, status, usage = os.wait4(subprocess.Popen([TRANSCRIBE, path]).pid, 0)
    if status:
        sys.exit("Transcription failed.")
    wall_secs = time.monotonic() - started
    onsets = read_midi(f"{path}.midi").keys.onset_secs
    early, late = (
        np.sort(onsets[abs(onsets - 60 * index - 30) < 25]) - 60 * index
        for index in (2, minutes - 1)
    )
    return {
        "wall_secs": round(wall_secs, 1),
        "cpu_secs": round(usage.ru_utime + usage.ru_stime, 1),
        "peak_mb": usage.ru_maxrss // 1024,
        "drift_ms": round(1000 * float(abs(late - early).max()), 1),
    }


def main() -> None:
    minute = np.resize(read_audio(sys.argv[1], RATE), 60 * RATE)
    with tempfile.TemporaryDirectory() as folder:
        print(
            json.dumps({minutes: measure(minute, minutes, Path(folder)) for minutes in (18, 180)})
        )


if __name__ == "__main__":
    main()
