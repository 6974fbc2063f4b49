"""A loaded model that turns recordings into notes."""

from __future__ import annotations

import os
from collections.abc import Iterator
from typing import Self

import numpy as np
from numpy.typing import NDArray

from estimator_trainer.audio.sources import AudioSource, source_name
from estimator_trainer.cpu import usable_cores
from estimator_trainer.errors import UserError
from transcription.backends.backend import open_backend
from transcription.data.midi_writer import DEFAULT_TEMPO, as_written, write_midi
from transcription.data.rows import Rows
from transcription.models.chunks import windows
from transcription.models.family import Family, Outputs
from transcription.models.runs import Model
from transcription.notes import Notes
from transcription.options import Options
from transcription.pitch_curves import measure_curves
from transcription.recordings import Audio, has_sound, open_recording, part_of
from transcription.transcribed import Transcription

__all__ = ["Transcriber"]

# Context before a start and after an end, so that a cut through a note isn't taken for its onset.
_MARGIN_SECS = 4
_CONCERT_PITCH_HZ = 440


class Transcriber:
    """The weights are loaded once, for any number of recordings of any length, on any threads.

    Args:
        model: What `load_model` returned.
    """

    def __init__(self, model: Model) -> None:
        self.family = model.family()
        self.featurizer = self.family.featurizer()
        self._backend = open_backend(model)
        #: How many recordings to transcribe at once, each on a thread, to keep the cores busy.
        self.best_threads = 1 if self._backend.has_own_threads else usable_cores()

    def outputs(self, spec: Rows | NDArray[np.float32]) -> Iterator[Outputs]:
        """The network's outputs for the featurizer's `spec`, a chunk at a time."""
        for read, keep in windows(len(spec), self.family.chunking()):
            yield {name: values[keep] for name, values in self._backend.outputs(spec[read]).items()}

    def all_outputs(self, spec: Rows | NDArray[np.float32]) -> Outputs:
        """The `outputs` for `spec`, as one block."""
        blocks = list(self.outputs(spec))
        return {name: np.concatenate([block[name] for block in blocks]) for name in blocks[0]}

    def transcribe(
        self, audio_path: Audio, sample_rate: float | None = None, options: Options | None = None
    ) -> Transcription:
        """The notes of a recording, as its MIDI file holds them.

        Args:
            audio_path: A file's path, or any other form that `transcription.transcribe` takes.
            sample_rate: The rate of an array of samples.
            options: Thresholds, which notes to keep, and the tempo.
        """
        options = options or Options()
        self.check(options)
        family = self.family.with_hparams(options.hparams())
        # A family's own ticks could be too coarse at a slower tempo.
        ticks_per_beat = family.ticks_per_beat if options.tempo == DEFAULT_TEMPO else None
        with open_recording(audio_path, sample_rate) as source:
            notes = options.select(self._notes(family, source, options.start, options.end))
            notes = as_written(notes, ticks_per_beat, options.tempo)
            curves = None
            if options.pitch_bends:
                curves = measure_curves(source, notes, options.tuning or _CONCERT_PITCH_HZ)
        return Transcription(
            **vars(notes),
            bend_cents=curves,
            program=options.program(),
            is_drum=family.is_drum,
            tempo=options.tempo,
            ticks_per_beat=ticks_per_beat,
            span_secs=(options.start, options.end),
        )

    def check(self, options: Options) -> None:
        """Raises `UserError` if `options` ask for what this model can't do."""
        if options.tuning and "tuning_hz" not in self.family.hparams:
            raise UserError("This model knows only A4 = 440 Hz. For a tuning, use a bundled one.")
        if self.family.is_drum and (options.pitch_bends or options.instrument):
            raise UserError("This model finds drums, which take no pitch_bends and no instrument.")
        ends_at_keys = not self.featurizer.sustain
        if options.note_ends == "keys" and not (self.family.finds_key_releases or ends_at_keys):
            raise UserError("This model doesn't find key releases. Use a bundled piano model.")

    def _notes(self, family: Family, source: AudioSource, start: float, end: float) -> Notes:
        """At least those between two times."""
        # On a frame of the whole recording, so that the notes' times don't depend on the start.
        rate = family.frames_per_second
        first_secs = float(np.floor(max(start - _MARGIN_SECS, 0) * rate) / rate)
        with part_of(source, first_secs, end + _MARGIN_SECS) as (part, last_secs):
            if start and start >= last_secs:
                raise UserError(f"{source_name(source)} ends before start={start:g}.")
            # A network that wasn't trained on silence may output anything for it.
            blocks = self.outputs(family.featurizer().spectrogram(part)) if has_sound(part) else []
            return family.notes(blocks).shifted(first_secs)

    def write(self, midi_path: str | os.PathLike[str], notes: Notes) -> None:
        """Writes any `notes` to `midi_path`, with this model's channel and resolution."""
        if isinstance(notes, Transcription):
            notes.write_midi(midi_path)
        else:
            family = self.family
            write_midi(midi_path, notes, ticks_per_beat=family.ticks_per_beat, drums=family.is_drum)

    def close(self) -> None:
        """Frees the weights."""
        self._backend.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
