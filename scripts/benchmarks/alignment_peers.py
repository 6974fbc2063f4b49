"""Runs parangonar or synctoolbox for alignment.py, in their own environment.

It reads a JSON list of jobs, and prints a list of each one's result and CPU seconds. The first job
is run once more beforehand, so that no time is counted for Numba's compiling.
"""

import json
import sys
import time

import numpy as np

RATE, FEATURE_RATE, LEAD_SECS = 22_050, 50, 0.5


def parangonar(score, performance):
    """Pairs of indices, by its matcher for whole pieces."""
    from parangonar import DualDTWNoteMatcher

    positions, lengths, pitches = np.transpose(score)
    written = np.rec.fromarrays(
        [positions, lengths, pitches, lengths == 0, np.arange(len(score))],
        dtype=[
            *(("onset_beat", "f4"), ("duration_beat", "f4"), ("pitch", "i4")),
            *(("is_grace", "b"), ("id", "U256")),
        ],
    )
    onsets, offsets, pitches, velocities = np.transpose(performance)
    played = np.rec.fromarrays(
        [onsets, offsets - onsets, pitches, velocities, np.arange(len(onsets))],
        dtype=[
            *(("onset_sec", "f4"), ("duration_sec", "f4"), ("pitch", "i4")),
            *(("velocity", "i4"), ("id", "U256")),
        ],
    )
    written, played = np.sort(written, order=["onset_beat", "pitch"]), np.sort(played)
    found = DualDTWNoteMatcher()(np.asarray(written), np.asarray(played))
    return [(int(x["score_id"]), int(x["performance_id"])) for x in found if x["label"] == "match"]


def synctoolbox(path, notes):
    """The notes' onsets, by multiscale DTW on chroma and onset features."""
    import librosa
    import pandas
    from synctoolbox.dtw.mrmsdtw import sync_via_mrmsdtw
    from synctoolbox.dtw.utils import make_path_strictly_monotonic
    from synctoolbox.feature import chroma, csv_tools, dlnco, pitch, pitch_onset, utils

    def features(energies, peaks):
        classes = chroma.quantize_chroma(chroma.pitch_to_chroma(energies))
        return classes, dlnco.pitch_onset_features_to_DLNCO(peaks, classes.shape[1], FEATURE_RATE)

    samples = librosa.load(path, sr=RATE)[0]
    tuning = {"tuning_offset": utils.estimate_tuning(samples, RATE)}
    heard = features(
        pitch.audio_to_pitch_features(samples, RATE, FEATURE_RATE, **tuning),
        pitch_onset.audio_to_pitch_onset_features(samples, RATE, **tuning),
    )
    starts, ends, pitches = np.transpose(notes)
    table = pandas.DataFrame({"start": starts + LEAD_SECS, "duration": ends - starts})
    table = table.assign(pitch=pitches.astype(int), velocity=64, instrument="piano")
    written = features(
        csv_tools.df_to_pitch_features(table, FEATURE_RATE),
        csv_tools.df_to_pitch_onset_features(table),
    )
    warp = sync_via_mrmsdtw(
        *(heard[0], written[0], heard[1], written[1], FEATURE_RATE),
        step_weights=np.array([1.5, 1.5, 2.0]),
        threshold_rec=10**6,
    )
    heard_secs, written_secs = make_path_strictly_monotonic(warp) / FEATURE_RATE
    return np.interp(table["start"], written_secs, heard_secs).tolist()


if __name__ == "__main__":
    run = {"parangonar": parangonar, "synctoolbox": synctoolbox}[sys.argv[1]]
    jobs, results = json.load(sys.stdin), []
    for job in [jobs[0], *jobs]:
        start = time.process_time()
        results.append((run(*job), time.process_time() - start))
    print("\n" + json.dumps(results[1:]))  # synctoolbox leaves a line of dots unfinished.
