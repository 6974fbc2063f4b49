"""The input of Onsets and Frames: audio, through 16 bits, to each `spec_type`.

The original wrote and re-read WAV data between its steps, each time truncating toward zero. That
shows in quiet bins, so old checkpoints need it repeated. Whole recordings pass through temporary
files, which keeps memory flat.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from estimator_trainer.audio.constant_q import constant_q_blocks
from estimator_trainer.audio.decode import AudioSource, is_16_bit, stream_audio
from estimator_trainer.audio.spectrogram import (
    Samples,
    apply_filters,
    hz_to_mel,
    mel_filters,
    power_to_db,
    stft_power_blocks,
)
from estimator_trainer.errors import UserError
from transcription.data.rows import Rows, spool

Floats = NDArray[np.float32]

FULL_SCALE = np.float32(32767)
FFT_SAMPLES = 2048
RANGE_DB = 80
_SPEC_TYPES = ("mel", "cqt", "raw", "tflite_compat_mel")


def wav_samples(source: AudioSource, sample_rate: int) -> Iterator[Floats]:
    """Audio as the original read WAV data: a 16-bit sample is divided by 32767."""
    rescales = is_16_bit(source)
    for block in stream_audio(source, sample_rate):
        yield block * np.float32(32768) / FULL_SCALE if rescales else block


def to_int16(samples: NDArray[np.floating[Any]]) -> NDArray[np.int16]:
    return np.clip(samples * FULL_SCALE, -32768, 32767).astype(np.int16)


def requantized(blocks: Iterable[NDArray[np.floating[Any]]]) -> Iterator[Floats]:
    """Samples after being written with 16 bits and read again."""
    return (np.divide(to_int16(block), FULL_SCALE) for block in blocks)


def normalized(blocks: Iterable[Floats]) -> Iterator[Floats]:
    """Samples scaled so that their peak is 1."""
    samples = spool(blocks)
    peak = max(np.abs(block).max(initial=0) for block in samples.blocks())
    return (block / (peak or np.float32(1)) for block in samples.blocks())


@dataclasses.dataclass(frozen=True)
class SpecSettings:
    """The fields are hparams."""

    sample_rate: int
    spec_type: str
    spec_hop_length: int
    spec_n_bins: int
    spec_fmin: float
    spec_mel_htk: bool
    spec_log_amplitude: bool
    cqt_bins_per_octave: int

    @classmethod
    def from_hparams(cls, hparams: Mapping[str, Any]) -> SpecSettings:
        return cls(**{field.name: hparams[field.name] for field in dataclasses.fields(cls)})

    def __post_init__(self) -> None:
        if self.spec_type not in _SPEC_TYPES:
            raise UserError(
                f"spec_type={self.spec_type} is unknown: use one of {', '.join(_SPEC_TYPES)}."
            )
        for name, lowest, highest in [
            ("sample_rate", 1000, 192_000),
            ("spec_hop_length", 1, 65_536),
            ("spec_n_bins", 1, 4096),
            ("spec_fmin", 1 if self.spec_type == "cqt" else 0, self.sample_rate // 2 - 1),
            ("cqt_bins_per_octave", 1, 1200),
        ]:
            if not lowest <= getattr(self, name) <= highest:
                raise UserError(f"{name}={getattr(self, name)} must be {lowest} to {highest}.")
        if self.spec_type == "tflite_compat_mel" and not self.spec_log_amplitude:
            raise UserError("spec_type=tflite_compat_mel needs spec_log_amplitude=true.")
        octaves = np.log2(self.sample_rate / 2 / max(self.spec_fmin, 1))
        if self.spec_type == "cqt" and self.spec_n_bins > octaves * self.cqt_bins_per_octave - 1:
            raise UserError(
                "spec_type=cqt reaches past half the sample rate: "
                "lower spec_n_bins or raise cqt_bins_per_octave."
            )

    @property
    def frames_per_second(self) -> float:
        return self.sample_rate / self.spec_hop_length

    @property
    def frame_size(self) -> int:
        return self.spec_hop_length if self.spec_type == "raw" else self.spec_n_bins

    def num_frames(self, num_samples: int) -> int:
        """An example's length, which leaves out the spectrogram's last frame."""
        return int(num_samples / self.sample_rate * self.frames_per_second)

    def of_excerpt(self, samples: Floats) -> Floats:
        """Every frame of a short stretch of audio, computed quickly in float32."""
        spec = np.concatenate([*self._blocks(samples, np.float32)])
        return np.maximum(spec, self._floor([spec]))

    def of_recording(self, blocks: Iterable[Floats], *, last_frame: bool = False) -> Rows:
        """The `num_frames` frames of audio of any length, or with `last_frame` all there are."""
        samples = spool(blocks)
        spec = spool(self._blocks(samples, np.float64))
        floor = self._floor(spec.blocks())
        count = len(spec) if last_frame else self.num_frames(len(samples))
        # Frames that aren't centred end early.
        padding = np.zeros((max(0, count - len(spec)), self.frame_size), np.float32)
        rows = spool(np.maximum(b, floor) for part in (spec.blocks(), [padding]) for b in part)
        return rows.head(count)

    def _floor(self, blocks: Iterable[Floats]) -> np.float32:
        if self.spec_log_amplitude and self.spec_type in ("mel", "cqt"):
            return max(block.max(initial=-np.inf) for block in blocks) - RANGE_DB
        return np.float32(-np.inf)

    def _blocks(self, samples: Samples, dtype: type[np.floating[Any]]) -> Iterator[Floats]:
        if not len(samples):
            return iter([np.zeros((0, self.frame_size), np.float32)])
        if self.spec_type == "raw":
            return self._raw(samples)
        if self.spec_type == "tflite_compat_mel":
            return self._tflite_mel(samples)
        blocks = self._cqt(samples) if self.spec_type == "cqt" else self._mel(samples, dtype)
        if self.spec_log_amplitude:
            blocks = map(power_to_db, blocks)
        return (block.astype(np.float32, copy=False) for block in blocks)

    def _mel(self, samples: Samples, dtype: type[np.floating[Any]]) -> Iterator[NDArray[Any]]:
        filters = mel_filters(
            self.sample_rate, FFT_SAMPLES, self.spec_n_bins, self.spec_fmin, self.spec_mel_htk
        )
        power = stft_power_blocks(samples, FFT_SAMPLES, self.spec_hop_length, dtype=dtype)
        return apply_filters(power, filters)

    def _raw(self, samples: Samples) -> Iterator[Floats]:
        hop = self.spec_hop_length
        for start in range(0, len(samples), 256 * hop):
            block = samples[start : start + 256 * hop]
            yield np.pad(block, (0, -len(block) % hop)).reshape(-1, hop)

    def _tflite_mel(self, samples: Samples) -> Iterator[Floats]:
        """As with `tf.signal`: magnitudes, and triangles of height 1 on the HTK mel scale."""
        mels = hz_to_mel(np.fft.rfftfreq(FFT_SAMPLES, 1 / self.sample_rate), htk=True)
        edges = np.linspace(hz_to_mel(self.spec_fmin, htk=True), mels[-1], self.spec_n_bins + 2)
        filters = np.maximum(1 - np.abs(mels[:, None] - edges[1:-1]) / (edges[1] - edges[0]), 0)
        filters *= FULL_SCALE / 32768  # TensorFlow's scale for 16-bit samples.
        power = stft_power_blocks(samples, FFT_SAMPLES, self.spec_hop_length, centred=False)
        for block in apply_filters((np.sqrt(block) for block in power), filters):
            yield np.log(block + 0.001)

    def _cqt(self, samples: Samples) -> Iterator[NDArray[Any]]:
        return constant_q_blocks(
            samples,
            self.sample_rate,
            hop_samples=self.spec_hop_length,
            min_hz=self.spec_fmin,
            num_bins=self.spec_n_bins,
            bins_per_octave=self.cqt_bins_per_octave,
        )
