"""From activations back to sound: the generator's log-mel patches, then Griffin-Lim."""

import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import tensorflow.compat.v1 as tf
from scipy import signal

from estimator_trainer.audio.decode import wav_bytes
from estimator_trainer.data.files import distinct_names, safe_name
from estimator_trainer.errors import UserError
from estimator_trainer.recipes.embeddings.frontend import (
    BANDS,
    FFT_SAMPLES,
    HOP_SAMPLES,
    SAMPLE_RATE,
    WINDOW_SAMPLES,
    mel_matrix,
)
from estimator_trainer.recipes.embeddings.teachers import Floats, load_saved_model
from estimator_trainer.recipes.inversion.input_fn import SPECTROGRAM_SCALE, Tracks
from estimator_trainer.recipes.inversion.layers import layer_of
from estimator_trainer.writing import atomic_write

_log = logging.getLogger(__name__)

_FRAMES = {"nperseg": WINDOW_SAMPLES, "noverlap": WINDOW_SAMPLES - HOP_SAMPLES, "nfft": FFT_SAMPLES}
_BLOCK_PATCHES = 64  # A minute at a time keeps memory flat.
_FILTER_ROUNDS = 30
_MOMENTUM = 0.99  # Perraudin, Balazs and Søndergaard's fast Griffin-Lim (2013).


def write_rebuilt(
    exported: Path, paths: Sequence[Path], folder: Path, count: int, rounds: int
) -> None:
    """Writes `<track_id>.npy` and `.wav` for the first `count` tracks, or all if it is negative."""
    model = load_saved_model(exported)
    generator = model.signatures.get(tf.saved_model.DEFAULT_SERVING_SIGNATURE_DEF_KEY)
    if generator is None or set(generator.structured_outputs) != {"spectrogram", "log_offset"}:
        raise UserError(f"{exported} is not a generator that `train` has exported.")
    shape = generator.inputs[0].shape[1:].as_list()
    tracks = Tracks(paths, layer_of(shape))
    if tracks.shape != shape:
        raise UserError(
            f"The records' activations are {tracks.shape}, and the generator takes {shape}."
        )
    indices = range(len(tracks) if count < 0 else min(count, len(tracks)))
    names = distinct_names(
        [safe_name(tracks[index].id).lstrip(".") or "track" for index in indices]
    )
    for name in names:
        # A wav file with no patches beside it is not ours, and may be the recording itself.
        if (folder / f"{name}.wav").exists() and not (folder / f"{name}.npy").exists():
            raise UserError(f"{folder / name}.wav would be overwritten. Name another --output_dir.")
    for index, name in zip(indices, names, strict=True):
        activations = tracks[index].activations
        parts = np.split(activations, range(_BLOCK_PATCHES, len(activations), _BLOCK_PATCHES))
        outputs = [generator(tf.constant(part)) for part in parts]
        patches = np.concatenate([output["spectrogram"] for output in outputs])
        with atomic_write(folder / f"{name}.npy") as file:
            np.save(file, patches)
        samples = samples_of(
            patches * SPECTROGRAM_SCALE, float(outputs[0]["log_offset"][0]), rounds
        )
        levels = np.round(samples * (32767 / np.abs(samples).max(initial=1))).astype(np.int16)
        with atomic_write(folder / f"{name}.wav") as file:
            file.write(wav_bytes(levels, SAMPLE_RATE))
    _log.info("Wrote %d of %d tracks to %s.", len(indices), len(tracks), folder)


def samples_of(patches: Floats, log_offset: float, rounds: int = 60) -> Floats:
    """[n, 96, 64] of ln(mel + `log_offset`) to 0.96 s for each patch, at 16 kHz."""
    blocks = np.split(patches, range(_BLOCK_PATCHES, len(patches), _BLOCK_PATCHES))
    mels = (np.maximum(np.exp(block.reshape(-1, BANDS)) - log_offset, 0) for block in blocks)
    return np.concatenate([_griffin_lim(_magnitudes(mel), rounds) for mel in mels])


def _magnitudes(mel: Floats) -> Floats:
    """Multiplicative updates, which keep them from going negative as a pseudo-inverse would."""
    filters = mel_matrix()
    wanted = mel @ filters.T
    linear = wanted.copy()
    for _ in range(_FILTER_ROUNDS):
        linear *= wanted / (linear @ filters @ filters.T + 1e-12)
    return linear


def _griffin_lim(magnitudes: Floats, rounds: int) -> Floats:
    # SciPy divides by the window's sum, and centres its frames: these lie a hop later than ours.
    target = np.pad(magnitudes.T, ((0, 0), (1, 0)), "edge") / (WINDOW_SAMPLES / 2)
    phases = np.exp(2j * np.pi * np.random.default_rng(0).random(target.shape)).astype(np.complex64)
    earlier = np.zeros_like(phases)
    for _ in range(rounds):
        consistent = signal.stft(signal.istft(target * phases, **_FRAMES)[1], **_FRAMES)[2]
        phases = consistent + _MOMENTUM * (consistent - earlier)
        phases /= np.abs(phases) + 1e-20
        earlier = consistent
    return signal.istft(target * phases, **_FRAMES)[1].astype(np.float32)
