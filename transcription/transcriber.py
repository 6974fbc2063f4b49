"""A loaded model that turns recordings into notes."""

from __future__ import annotations

import logging
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Self

import numpy as np
from numpy.typing import NDArray

from estimator_trainer.audio.sources import AudioSource, source_name
from estimator_trainer.cpu import usable_cores
from estimator_trainer.errors import UserError
from transcription.data.rows import Rows
from transcription.inference.backend import Stream, open_backend
from transcription.inference.choice import CHOICES, candidates, choose
from transcription.inference.options import Options
from transcription.inference.pitch_curves import measure_curves
from transcription.inference.result import Transcription
from transcription.midi.writer import DEFAULT_TEMPO, as_written, write_midi
from transcription.models.bundled import CHOOSER_FOLDER, bundled_folder
from transcription.models.chunks import windows
from transcription.models.configs import Config
from transcription.models.family import Outputs
from transcription.models.runs import Model, Overrides, load_model
from transcription.notes import Notes
from transcription.sources.recordings import Audio, has_sound, open_recording, part_of

_log = logging.getLogger(__name__)

_MODELS_KEPT = 4
# The most recently used is last.
_loaded: dict[object, Transcriber] = {}
_loading = threading.Lock()
# A child that was forked while another thread loaded a model would wait for it for ever.
if hasattr(os, "register_at_fork"):  # Windows has no fork.
    os.register_at_fork(
        before=_loading.acquire, after_in_parent=_loading.release, after_in_child=_loading.release
    )


def transcribe(
    audio: Audio,
    sample_rate: float | None = None,
    *,
    model: str | None = None,
    run_dir: str | os.PathLike[str] | None = None,
    checkpoint_path: str | os.PathLike[str] | None = None,
    config: str | Config | None = None,
    hparams: Overrides = "",
    onset_threshold: float | None = None,
    frame_threshold: float | None = None,
    min_note_duration_ms: float | None = None,
    min_pitch: int | str | None = None,
    max_pitch: int | str | None = None,
    start: float | str | None = None,
    end: float | str | None = None,
    tempo: float | None = None,
    note_ends: str = "sound",
    tuning: float | None = None,
    pitch_bends: bool = False,
    monophonic: bool = False,
    instrument: str | None = None,
    parts: bool = False,
) -> Transcription:
    """The notes of a recording. The first call loads the model, and later ones use it again.

    Args:
        audio: The path of an audio or video file, such a file's bytes, an open binary file, or
            an array of samples. An array holds floats from -1 to 1, or integers of up to 32 bits.
            If it has two axes, the shorter one is the channels.
        sample_rate: An array's sample rate, in hertz. A file states its own.
        model: A bundled model: `"piano"`, the smaller `"fast"`, the causal `"live"`, or `"any"`
            for other instruments. The default, `"auto"`, picks `"piano"` or `"any"` by the sound.
        run_dir: A run whose newest checkpoint to use instead.
        checkpoint_path: A checkpoint to use instead.
        config: Needed only for a model of your own: its `Config`, or `"module:VARIABLE"`.
        hparams: Overrides of the model's hparams, as `"name=value,..."` or a dict.
        onset_threshold: The probability, from 0 to 1, above which a note starts. Lower finds more
            notes. By default it is the model's own.
        frame_threshold: The probability above which a note goes on sounding.
        min_note_duration_ms: Shorter notes are left out.
        min_pitch: Lower notes are left out. A MIDI number, or a name such as `"C4"` for 60.
        max_pitch: Higher notes are left out.
        start: Notes that begin earlier are left out. Seconds, or a time such as `"1:30"`. The
            others keep their times in the recording.
        end: Notes that begin later are left out, and those still sounding are cut off.
        tempo: The MIDI file's tempo in BPM, 120 by default. Times in seconds stay the same.
        note_ends: `"sound"` ends a note when it stops sounding, pedal included. `"keys"` ends it
            at its key release, which suits notation. The pedal is written either way.
        tuning: The pitch of A4 in hertz. By default it is estimated, within a quarter-tone of 440.
        pitch_bends: Whether to measure each note's pitch curve, for the result's `bend_cents`
            and its files.
        monophonic: Whether to keep one note at a time, as for a voice or a wind instrument.
        instrument: The MIDI file's instrument, by its General MIDI name, such as `"violin"`.
        parts: Whether to tell the parts apart, for the result's `parts` and a MIDI track each.
            Those of `"any"`, which `"auto"` then means, are voice, bass and other.

    Raises:
        UserError: The audio can't be read, the model isn't found, or an option is out of range.
    """
    options = Options.parse(
        onset_threshold=onset_threshold,
        frame_threshold=frame_threshold,
        min_note_duration_ms=min_note_duration_ms,
        min_pitch=min_pitch,
        max_pitch=max_pitch,
        start=start,
        end=end,
        tempo=tempo,
        note_ends=note_ends,
        tuning=tuning,
        pitch_bends=pitch_bends,
        monophonic=monophonic,
        instrument=instrument,
        parts=parts,
    )
    transcriber = load_transcriber(model, run_dir, checkpoint_path, config, hparams, options.parts)
    return transcriber.transcribe(audio, sample_rate, options)


def load_transcriber(
    model: str | None,
    run_dir: str | os.PathLike[str] | None,
    checkpoint_path: str | os.PathLike[str] | None,
    config: str | Config | None,
    hparams: Overrides,
    parts: bool = False,
) -> Transcriber:
    """For these arguments of `transcribe`. It is shared with later calls, so don't close it."""
    has_own_weights = run_dir is not None or checkpoint_path is not None
    if model is not None and has_own_weights:
        raise UserError("model names bundled weights: give it or your own run, not both.")
    names = candidates(model, has_own_weights, parts)
    paths = [checkpoint_path if name is None else bundled_folder(name) for name in names]
    models = [load_model(_text(run_dir), _text(path), config, hparams) for path in paths]
    return _transcriber_of(models)


def open_transcriber(models: Sequence[Model]) -> Transcriber:
    """A transcriber of the `models` that `candidates` named, in their order."""
    return Transcriber(*models) if len(models) == 1 else _AutoTranscriber(models)


def _text(path: str | os.PathLike[str] | None) -> str | None:
    return None if path is None else os.path.expanduser(path)


def _transcriber_of(models: Sequence[Model]) -> Transcriber:
    # A notebook may define a config's classes again, under the same name.
    key = tuple((x.fingerprint(), x.config.family, x.config.graph) for x in models)
    with _loading:
        _loaded[key] = _loaded.pop(key) if key in _loaded else open_transcriber(models)
        if len(_loaded) > _MODELS_KEPT:
            del _loaded[next(iter(_loaded))]  # Not closed: another thread may still be using it.
        return _loaded[key]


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
        stream = Stream(self._backend, self.family)
        for read, keep in windows(len(spec), stream.plan.chunking):
            yield stream.outputs(spec[read], keep, is_last=read.start + keep.stop >= len(spec))

    def all_outputs(self, spec: Rows | NDArray[np.float32]) -> Outputs:
        """The `outputs` for `spec`, as one block."""
        blocks = list(self.outputs(spec))
        return {name: np.concatenate([block[name] for block in blocks]) for name in blocks[0]}

    def transcribe(
        self,
        audio_path: Audio,
        sample_rate: float | None = None,
        options: Options | None = None,
        *,
        observe: Callable[[Outputs], Outputs] = dict,
    ) -> Transcription:
        """The notes of a recording, as its MIDI file holds them.

        Args:
            audio_path: A file's path, or any other form that `transcription.transcribe` takes.
            sample_rate: The rate of an array of samples.
            options: Thresholds, which notes to keep, and the tempo.
            observe: Is given each block of the network's outputs, and returns it for the decoder.
        """
        options = options or Options()
        self.check(options)
        # A family's own ticks could be too coarse at a slower tempo.
        ticks_per_beat = self.family.ticks_per_beat if options.tempo == DEFAULT_TEMPO else None
        with open_recording(audio_path, sample_rate) as source:
            notes = options.select(self._notes(source, options, observe))
            notes = as_written(notes, ticks_per_beat, options.tempo)
            curves = None
            if options.pitch_bends:
                curves = measure_curves(source, notes, options.tuning or _CONCERT_PITCH_HZ)
        return Transcription(
            **vars(notes),
            bend_cents=curves,
            program=options.program(),
            is_drum=self.family.is_drum,
            tempo=options.tempo,
            ticks_per_beat=ticks_per_beat,
            span_secs=(options.start, options.end),
        )

    def check(self, options: Options) -> None:
        """Raises `UserError` if `options` ask for what this model can't do."""
        if options.tuning and "tuning_hz" not in self.family.hparams:
            raise UserError("This model assumes A4 = 440 Hz. For a tuning, use a bundled one.")
        if self.family.is_drum and (options.pitch_bends or options.instrument):
            raise UserError("This model finds drums, which take no pitch_bends and no instrument.")
        if options.parts and not self.family.hparams.get("parts"):
            raise UserError("This model has no parts. Use --model=any, or train one with parts.")
        ends_at_keys = not self.featurizer.sustain
        if options.note_ends == "keys" and not (self.family.finds_key_releases or ends_at_keys):
            raise UserError("This model doesn't find key releases. Use a bundled piano model.")

    def _notes(
        self, source: AudioSource, options: Options, observe: Callable[[Outputs], Outputs]
    ) -> Notes:
        """At least those between the `options`' start and end."""
        family, start, end = self.family.with_hparams(options.hparams()), options.start, options.end
        # On a frame of the whole recording, so that the notes' times don't depend on the start.
        rate = family.frames_per_second
        first_secs = float(np.floor(max(start - _MARGIN_SECS, 0) * rate) / rate)
        with part_of(source, first_secs, end + _MARGIN_SECS) as (part, last_secs):
            if start and start >= last_secs:
                raise UserError(f"{source_name(source)} ends before start={start:g}.")
            if not has_sound(part):  # A network that wasn't trained on silence may output anything.
                return family.notes([])
            spec = family.featurizer().spectrogram(part)
            first, stop = ((np.array([start, end]) - first_secs) * rate).clip(0, len(spec))
            chosen = self._choose(spec, range(int(first), int(stop)), source_name(source))
            family = chosen.family.with_hparams(options.hparams())
            return family.notes(map(observe, chosen.outputs(spec))).shifted(first_secs)

    def _choose(self, spec: Rows | NDArray[np.float32], frames: range, name: str) -> Transcriber:
        """The transcriber for these `frames` of the recording of this `name`."""
        return self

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


class _AutoTranscriber(Transcriber):
    """Its own network is the chooser. Each of the `models` is opened when it is first chosen.

    All are `harmonic`, so a recording is decoded once, and one `spec` serves them all.
    """

    def __init__(self, models: Sequence[Model]) -> None:
        tuning = {"tuning_hz": models[0].hparams.get("tuning_hz", 0)}
        super().__init__(load_model(checkpoint_path=CHOOSER_FOLDER, hparams=tuning))
        self._models = dict(zip(CHOICES, models, strict=True))
        self._opened: dict[str, Transcriber] = {}
        self._is_closed = False

    def _choose(self, spec: Rows | NDArray[np.float32], frames: range, name: str) -> Transcriber:
        choice, share = choose(spec, frames, self._backend.outputs)
        message = "Using --model=%s for %s: other instruments or singing fill %.0f%% of it."
        _log.info(message, choice, name, 100 * share)
        with _loading:
            if self._is_closed:
                raise ValueError("The model has been closed.")
            if choice not in self._opened:
                self._opened[choice] = Transcriber(self._models[choice])
            return self._opened[choice]

    def close(self) -> None:
        super().close()
        with _loading:
            self._is_closed = True
        for transcriber in self._opened.values():
            transcriber.close()
