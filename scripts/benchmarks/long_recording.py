"""Time and peak memory of transcribing 18 minutes, and ten times that, with the bundled weights.

    scripts/run.sh python scripts/benchmarks/long_recording.py RECORDING [--format=m4a] [FLAG...]

Both files repeat the first minute of RECORDING, so the last minute should give the notes of the
second. Other flags go to the command, such as `--pitch_bends --save_csv --save_pianoroll`.
The last line is a JSON object.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import av
import numpy as np
from measuring import cost_of

from estimator_trainer.audio.decode import read_audio
from transcription.data.midi_reader import read_midi

TRANSCRIBE = sys.executable, "-m", "transcription.cli.transcribe"
# Each format's codec and rate. The second is a phone's voice memo.
FORMATS = {"wav": ("pcm_s16le", 16000), "m4a": ("aac", 48000)}


def write_repeated(path: Path, recording: str, minutes: int) -> None:
    codec, rate = FORMATS[path.suffix[1:]]
    minute = np.resize(read_audio(recording, rate), (1, 60 * rate))
    with av.open(path, "w") as file:
        stream = file.add_stream(codec, rate=rate, layout="mono", options={"aac_coder": "fast"})
        for index in range(minutes):
            frame = av.AudioFrame.from_ndarray(minute, "flt", "mono")
            frame.sample_rate, frame.pts = rate, index * 60 * rate
            file.mux(stream.encode(frame))
        file.mux(stream.encode())


def measure(path: Path, minutes: int, flags: list[str]) -> dict[str, float]:
    cost = cost_of([*TRANSCRIBE, *flags, path], stdout=subprocess.DEVNULL)
    onsets = read_midi(f"{path}.midi").keys.onset_secs
    early, late = (
        onsets[abs(onsets - 60 * index - 30) < 25] - 60 * index for index in (1, minutes - 1)
    )
    # A lossy codec may add or lose a faint note, so each is held against its nearest.
    drifts = abs(late[:, None] - early).min(axis=1)
    return {
        "wall_secs": round(cost.wall_secs, 1),
        "cpu_secs": round(cost.cpu_secs, 1),
        "peak_mb": cost.peak_mb,
        "drift_ms": round(1000 * float(np.median(drifts)), 1),
        "share_within_5_ms": round(float(np.mean(drifts < 0.005)), 3),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recording")
    parser.add_argument("--format", choices=FORMATS, default="wav")
    parser.add_argument("--minutes", type=int, nargs="+", default=[18, 180])
    args, flags = parser.parse_known_args()
    figures = {}
    with tempfile.TemporaryDirectory() as folder:
        for minutes in args.minutes:
            path = Path(folder, f"{minutes}.{args.format}")
            write_repeated(path, args.recording, minutes)
            figures[minutes] = measure(path, minutes, flags)
    print(json.dumps(figures))


if __name__ == "__main__":
    main()
