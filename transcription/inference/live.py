"""Notes from live audio, such as a microphone's.

The network gets each frame with the context that it would have in a file, and the family's own
decoder reads the recent outputs again at each step. A note is reported once no later audio can
change it.
"""

from __future__ import annotations

import dataclasses
import os
from typing import NamedTuple

import numpy as np
import soxr
from numpy.typing import ArrayLike, NDArray

from estimator_trainer.audio.decode import Downmixer
from estimator_trainer.errors import UserError
from transcription.inference.backend import open_backend
from transcription.inference.options import Options
from transcription.inference.result import Note, Transcription
from transcription.models.family import Outputs
from transcription.models.runs import Model, load_model
from transcription.notes import Notes
from transcription.sources.recordings import channel_axis, check_sample_rate, float_samples

_STEP_FRAMES = 6  # The network runs once this many are new, or more.
# So many frames must follow an onset, and a note's end, before the decoder is sure of it.
_ONSET_SETTLES_FRAMES, _END_SETTLES_FRAMES = 3.25, 20.25
_RESAMPLER_DELAY_SECS = 0.05
_LEAD_FRAMES = 32  # Outputs are kept from this long before the first note that still sounds.
_LONGEST_NOTE_SECS = 60
_ROUNDING_SECS = 1e-6
# A block with no longer axis than this could be either way round.
_AMBIGUOUS_LENGTH = 8


class Onset(NamedTuple):
    """The start of a `Note`, whose end isn't known yet."""

    onset_secs: float
    pitch: int
    velocity: int


class Heard(NamedTuple):
    """What has become certain. Each note is in `started` once, and then or later in `finished`."""

    started: list[Onset]
    finished: list[Note]


class Listener:
    """Takes blocks of samples of any size. Times count from the first sample.

    Args:
        sample_rate: The rate of the samples, in hertz.
        model: A bundled model's name, a run's folder, an export, or what `load_model` returned.
        options: Thresholds, the tuning, which notes to keep and where they end.

    Attributes:
        delay_secs: The latency: an onset is reported once this much audio after it has been fed.
    """

    def __init__(
        self,
        sample_rate: float,
        model: str | os.PathLike[str] | Model = "bundled",
        options: Options | None = None,
    ) -> None:
        check_sample_rate(sample_rate)
        model = model if isinstance(model, Model) else load_model(os.path.expanduser(model))
        self._options = options or Options()
        if self._options.pitch_bends or self._options.monophonic:
            raise UserError(
                "pitch_bends and monophonic need each whole note, so live sound can't have them. "
                "Record it, and transcribe the file."
            )
        if self._options.parts or model.hparams.get("predict_parts"):
            raise UserError("Live sound can't have parts. Record it, and transcribe the file.")
        self._input = model.family().live_input(self._options.tuning)
        self._family = family = model.family().with_hparams(self._options.hparams())
        self._backend = open_backend(model)
        self._chunking, self._look_ahead = family.chunking(), family.look_ahead_frames()
        self._hop_samples = round(family.sample_rate / family.frames_per_second)
        self._resampler = soxr.ResampleStream(sample_rate, family.sample_rate, 1, "float32", "HQ")
        latency_frames = self._look_ahead + _STEP_FRAMES + _ONSET_SETTLES_FRAMES
        self.delay_secs = latency_frames / family.frames_per_second + _RESAMPLER_DELAY_SECS

        self._downmixer = Downmixer("The live audio")
        self._channel_axis, self._num_channels = 1, 0  # Of the last block that was unambiguous.
        self._is_over = False
        self._samples = np.zeros(0, np.float32)  # From frame `_first_input` on.
        self._outputs: Outputs = {}  # From frame `_first_output` up to `_computed`.
        self._first_input = self._first_output = self._received = self._computed = 0
        # All that started, ended, or both, before these times has been reported.
        self._started_secs = self._ended_secs = self._closed_secs = 0.0

    @property
    def processed_secs(self) -> float:
        """How much of the audio has gone through the network."""
        return self._received / self._family.frames_per_second

    def feed(self, samples: ArrayLike) -> Heard:
        """Takes the next `samples`, floats or integers, with one or two axes.

        As for `transcribe`, the shorter of two axes is the channels. A block of only a few samples
        is taken as those before it were, or at first as [samples, channels].
        """
        return self._process(self._mono(samples), is_last=False)

    def finish(self) -> Heard:
        """Ends the input, and returns the remaining notes."""
        return self._process(np.zeros(0, np.float32), is_last=True)

    def _mono(self, samples: ArrayLike) -> NDArray[np.float32]:
        block = np.asarray(samples)
        if block.dtype.kind not in "fiu" or block.ndim not in (1, 2):
            raise UserError("A block must be an array of samples, with one or two axes.")
        block = float_samples(block)
        if block.ndim == 1 or not block.size:
            return self._downmixer.mono([block.ravel()])
        is_as_before = block.shape[self._channel_axis] == self._num_channels
        if not is_as_before and max(block.shape) > _AMBIGUOUS_LENGTH:
            self._channel_axis = channel_axis(block.shape)
            self._num_channels = block.shape[self._channel_axis]
        return self._downmixer.mono(list(np.moveaxis(block, self._channel_axis, 0)))

    def _process(self, samples: NDArray[np.float32], is_last: bool) -> Heard:
        if self._is_over:
            raise UserError("This Listener has finished. Make a new one for more sound.")
        self._is_over = is_last
        self._samples = np.append(self._samples, self._resampler.resample_chunk(samples, is_last))
        if is_last:
            self._samples = np.pad(self._samples, (0, -len(self._samples) % self._hop_samples))
        available = self._first_input + len(self._samples) // self._hop_samples
        ready = available if is_last else available - self._look_ahead
        events = Heard([], [])
        while ready - self._computed >= (1 if is_last else _STEP_FRAMES):
            self._compute(min(ready, self._computed + self._chunking.frames), available)
            self._emit(events, is_end=is_last and self._computed == ready)
        return events

    def _compute(self, stop: int, available: int) -> None:
        """Adds the outputs up to frame `stop`, and drops the samples that no later frame needs."""
        first, last = self._first_input, min(stop + self._look_ahead, available)
        rows = self._samples[: (last - first) * self._hop_samples].reshape(-1, self._hop_samples)
        self._input.hear(rows[self._received - first :])
        outputs = self._backend.outputs(self._input.spec(rows))
        new = slice(self._computed - first, stop - first)
        self._outputs = {
            name: np.concatenate([self._outputs.get(name, values[:0]), values[new]])
            for name, values in outputs.items()
        }
        self._received, self._computed = last, stop
        self._first_input = max(stop - self._chunking.context, 0)
        self._samples = self._samples[(self._first_input - first) * self._hop_samples :]

    def _emit(self, events: Heard, is_end: bool) -> None:
        """Adds to `events` what has become certain, and drops outputs no longer needed."""
        rate = self._family.frames_per_second
        notes = self._family.decode([self._outputs]).shifted(self._first_output / rate)
        # A note that still sounds may yet get long enough.
        notes = dataclasses.replace(self._options, min_note_duration_ms=0).select(notes)
        notes = notes.select(notes.onset_secs >= self._closed_secs - _ROUNDING_SECS)
        onsets, offsets = notes.onset_secs, notes.offset_secs
        started_secs = np.inf if is_end else (self._computed - _ONSET_SETTLES_FRAMES) / rate
        ended_secs = np.inf if is_end else (self._computed - _END_SETTLES_FRAMES) / rate
        has_ended = (offsets < ended_secs) | (onsets < ended_secs - _LONGEST_NOTE_SECS)

        started = notes.select((onsets >= self._started_secs) & (onsets < started_secs))
        events.started.extend(Onset(x.onset_secs, x.pitch, x.velocity) for x in _listed(started))
        finished = notes.select(has_ended & (offsets >= self._ended_secs))
        events.finished.extend(_listed(self._options.select(finished)))

        self._started_secs, self._ended_secs = started_secs, ended_secs
        if not is_end:
            self._closed_secs = onsets[~has_ended].min(initial=ended_secs)
            done = max(int(self._closed_secs * rate) - _LEAD_FRAMES - self._first_output, 0)
            self._outputs = {name: values[done:] for name, values in self._outputs.items()}
            self._first_output += done


def _listed(notes: Notes) -> list[Note]:
    return list(Transcription(**vars(notes)))
