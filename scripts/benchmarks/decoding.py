"""CPU time of decoding WAV, FLAC and MP3 to 16 kHz mono, against another checkout's decoder.

    git worktree add /tmp/before COMMIT
    scripts/run.sh python scripts/benchmarks/decoding.py RECORDING /tmp/before

RECORDING is repeated to make five minutes of stereo at 44.1 kHz, and cut to make a mono clip of
three seconds at 16 kHz. The two decoders take turns, and each figure is the least of its tries.
The last line is a JSON object.
"""

import importlib.util
import json
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np
import soundfile

from estimator_trainer.audio.decode import read_audio, stream_audio

RATE, STEREO_RATE = 16000, 44100
LONG_SECS, CLIP_SECS = 300, 3
TRIES = 7

Decoder = Callable[[Path, int], Iterable[np.ndarray]]


def decoder_of(checkout: Path) -> Decoder:
    """It must be a single file, as that of release 0.1 is."""
    spec = importlib.util.spec_from_file_location(
        "other_decode", checkout / "estimator_trainer/audio/decode.py"
    )
    assert spec and spec.loader
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module.stream_audio


def cpu_ms(decoder: Decoder, path: Path) -> float:
    started = time.process_time()
    for _ in decoder(path, RATE):
        pass
    return 1000 * (time.process_time() - started)


def main() -> None:
    recording, other = sys.argv[1], decoder_of(Path(sys.argv[2]))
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
                tries = [(cpu_ms(stream_audio, path), cpu_ms(other, path)) for _ in range(TRIES)]
                ours, theirs = np.min(tries, axis=0).round(2).tolist()
                figures[path.name] = {"ours_cpu_ms": ours, "other_cpu_ms": theirs}
    print(json.dumps(figures))


if __name__ == "__main__":
    main()
