"""Notes from live audio, such as a microphone's.

The network takes each frame as soon as its samples are there, and keeps its layers' state for the
next. The featurizer and the decoder are those of files. An onset or an end is reported as soon as
no later audio can change it.
"""

from __future__ import annotations

import dataclasses
import os
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import numpy.ma  # Or the first `np.median` would import it, and hold up the sound.
from numpy.typing import ArrayLike, NDArray

from estimator_trainer.audio.decode import Downmixer, LiveResampler
from estimator_trainer.errors import UserError
from transcription.inference.backend import Stream, open_backend
from transcription.inference.options import Options
from transcription.inference.result import Note
from transcription.midi.messages import messages_in_order
from transcription.models.family import Outputs
from transcription.models.runs import Model, load_model
from transcription.notes import Notes
from transcription.sources.recordings import channel_axis, check_sample_rate, float_samples

if TYPE_CHECKING:
    import mido

#: The bundled model with the shortest delay.
LIVE_MODEL = "live"

# By so long after the option `end`, every note that ended before it is known to have.
_ENDS_SETTLE_SECS = 0.5
# A block with no longer axis than this could be either way round.
_AMBIGUOUS_LENGTH = 8
_NUM_PITCHES = 128


class Onset(NamedTuple):
    """The start of a `Note`, whose end isn't known yet."""

    onset_secs: float
    pitch: int
    velocity: int


class PedalChange(NamedTuple):
    """The sustain pedal goes down, or comes up."""

    secs: float
    is_down: bool


class Heard(NamedTuple):
    """What has become certain. Each note is in `started` once, and then or later in `finished`.

    Attributes:
        pedal: The sustain pedal's changes. They go down and up in turn.
        dropped: The notes that ended too soon for `min_note_duration_ms`, and so for `finished`.
    """

    started: list[Onset]
    finished: list[Note]
    pedal: list[PedalChange]
    dropped: list[Note]

    def midi_messages(self) -> list[mido.Message]:
        """All of it as messages for a MIDI port, in the order in which to send them."""
        ends = [(x.offset_secs, x.pitch) for x in (*self.finished, *self.dropped)]
        return messages_in_order(self.started, ends, self.pedal)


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
        model: str | os.PathLike[str] | Model = LIVE_MODEL,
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
        family = model.family()
        self._input = family.live_input(self._options.tuning)
        self._family = family = family.with_hparams(self._options.hparams())
        self._decoder = family.live_decoder()
        self._stream = Stream(open_backend(model), family)
        self._resampler = LiveResampler(int(sample_rate), family.sample_rate)
        self._hop_samples = round(family.sample_rate / family.frames_per_second)
        plan = self._stream.plan
        frames = plan.rows_ahead + plan.lag + plan.fewest_frames - 1 + self._decoder.onset_frames
        self.delay_secs = frames / family.frames_per_second + self._resampler.delay_secs

        # Which notes are long enough is known only at their ends.
        self._choice = dataclasses.replace(self._options, min_note_duration_ms=0)
        if not family.featurizer().sustain:
            self._choice = dataclasses.replace(self._choice, note_ends="keys")
        self._downmixer = Downmixer("The live audio")
        self._channel_axis, self._num_channels = 1, 0  # Of the last block that was unambiguous.
        self._is_over = False
        self._sample_rate = sample_rate
        self._waiting: list[NDArray[np.float32]] = []  # Not yet resampled.
        self._num_fed = 0
        self._samples = np.zeros(0, np.float32)  # From row `_first_row` on.
        self._first_row = self._heard_rows = self._frames = 0
        self._rows_needed = plan.lag + 1 + plan.rows_ahead  # For the next step.
        # For each pitch, the last onset that has been reported, and the last whose end has.
        self._started_secs, self._finished_secs = np.full((2, _NUM_PITCHES), -1.0)
        self._pedal = PedalChange(-1.0, False)

    @property
    def processed_secs(self) -> float:
        """How much of the audio has gone through the network."""
        return self._heard_rows / self._family.frames_per_second

    @property
    def is_past_end(self) -> bool:
        """Whether all that comes before the option `end` has been reported."""
        return self.processed_secs > self._options.end + self.delay_secs + _ENDS_SETTLE_SECS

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
        self._waiting.append(samples)
        self._num_fed += len(samples)
        heard, plan = Heard([], [], [], []), self._stream.plan
        secs_needed = (
            self._rows_needed / self._family.frames_per_second + self._resampler.delay_secs
        )
        if not is_last and self._num_fed < round(secs_needed * self._sample_rate):
            return heard
        resampled = self._resampler.resample(np.concatenate(self._waiting), is_last)
        self._samples, self._waiting = np.concatenate([self._samples, resampled]), []
        if is_last:  # As in a file, the last row is never full.
            missing = self._hop_samples - len(self._samples) % self._hop_samples
            self._samples = np.pad(self._samples, (0, missing))
        num_rows = self._first_row + len(self._samples) // self._hop_samples
        ready = num_rows if is_last else num_rows - plan.rows_ahead
        while self._frames < ready and (is_last or self._rows_needed <= num_rows):
            stop = min(ready, self._frames + plan.chunking.frames)
            ends_here = is_last and stop == ready
            outputs = self._outputs(stop, min(stop + plan.rows_ahead, num_rows), ends_here)
            if (notes := self._decoder.add(outputs, ends_here)) is not None:
                self._report(self._choice.select(notes), heard, ends_here or self.is_past_end)
            step = max(plan.fewest_frames, self._decoder.frames_wanted())
            self._rows_needed = stop + step + plan.rows_ahead
        return heard

    def _outputs(self, stop: int, num_rows: int, is_last: bool) -> Outputs:
        """Gives the network the frames up to `stop`, and drops the rows that no later one needs."""
        first, hop = self._first_row, self._hop_samples
        rows = self._samples[: (num_rows - first) * hop].reshape(-1, hop)
        self._input.hear(rows[self._heard_rows - first :])
        frames = slice(self._frames - first, stop - first)
        outputs = self._stream.outputs(self._input.spec(rows), frames, is_last)
        self._heard_rows, self._frames = num_rows, stop
        self._first_row = max(stop - self._stream.plan.chunking.context, 0)
        self._samples = self._samples[(self._first_row - first) * hop :]
        return outputs

    def _report(self, notes: Notes, heard: Heard, is_end: bool) -> None:
        """Adds to `heard` what is certain in `notes`, and hasn't been reported."""
        # What is still open was cut off at the option `end`, which by default is infinite.
        open_secs = np.inf if is_end else self._options.end
        onsets, pitches = notes.onset_secs, notes.pitches
        for index in (onsets > self._started_secs[pitches]).nonzero()[0].tolist():
            note = _note(notes, index)
            heard.started.append(Onset(note.onset_secs, note.pitch, note.velocity))
            self._started_secs[note.pitch] = note.onset_secs
        has_ended = (notes.offset_secs < open_secs) & (onsets > self._finished_secs[pitches])
        for index in has_ended.nonzero()[0].tolist():
            note = _note(notes, index)
            is_kept = not self._options.min_note_duration_ms or self._is_kept(notes, index)
            (heard.finished if is_kept else heard.dropped).append(note)
            self._finished_secs[note.pitch] = note.onset_secs
        for down, up in notes.pedal_secs.tolist():
            for change in PedalChange(down, True), PedalChange(up, False):
                is_next = change.is_down != self._pedal.is_down and change.secs > self._pedal.secs
                if is_next and change.secs < open_secs:
                    heard.pedal.append(change)
                    self._pedal = change

    def _is_kept(self, notes: Notes, index: int) -> bool:
        return len(self._options.select(notes.select(np.array([index])))) > 0


def _note(notes: Notes, index: int) -> Note:
    columns = notes.onset_secs, notes.offset_secs, notes.pitches, notes.velocities
    return Note(*(column[index].item() for column in columns))
