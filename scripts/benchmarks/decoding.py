"""CPU time of decoding WAV, FLAC and MP3 to 16 kHz mono.

    scripts/run.sh python scripts/benchmarks/decoding.py RECORDING

RECORDING is repeated to make five minutes of stereo at 44.1 kHz, and cut to make a mono clip of
three seconds at 16 kHz. Each figure is the least of its tries. The last line is a JSON object.
"""

import json
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import soundfile

from estimator_trainer.audio.decode import read_audio, stream_audio

RATE, STEREO_RATE = 16000, 44100
LONG_SECS, CLIP_SECS = 300, 3
TRIES = 7


def cpu_ms(path: Path) -> float:
    started = time.process_time()
    for _ in stream_audio(path, RATE):
        pass
    return 1000 * (time.process_time() - started)


def main() -> None:
    recording = sys.argv[1]
    left = np.resize(read_audio(recording, STEREO_RATE), LONG_SECS * STEREO_RATE)
    sounds = {
        "long": (np.c_[left, np.roll(left, 40)], STEREO_RATE),
        "clip": (np.resize(read_audio(recording, RATE), CLIP_SECS * RATE), RATE),
    }
    figures = {}
    with tempfile.TemporaryDirectory() as folder:
        for name, (samples, rate) in sounds.items():
            for suffix in "wav", "flac", "mp3":
                path = Path(folder, f"{name}.{suffix}")
                soundfile.write(path, samples, rate)
                figures[path.name] = {"cpu_ms": round(min(cpu_ms(path) for _ in range(TRIES)), 2)}
    print(json.dumps(figures))


if __name__ == "__main__":
    main()
