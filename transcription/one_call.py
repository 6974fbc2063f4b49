"""`transcribe`: from a recording to its notes in one call, with the model kept for the next."""

from __future__ import annotations

import os
import threading

from estimator_trainer.errors import UserError
from transcription.backends.backend import fingerprint
from transcription.models.bundled import bundled_folder
from transcription.models.configs import Config
from transcription.models.runs import Model, Overrides, load_model
from transcription.options import Options
from transcription.recordings import Audio
from transcription.transcribed import Transcription
from transcription.transcriber import Transcriber

__all__ = ["transcribe"]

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
) -> Transcription:
    """The notes of a recording. The first call loads the model, and later ones use it again.

    Args:
        audio: The path of an audio or video file, such a file's bytes, an open binary file, or
            an array of samples. An array holds floats from -1 to 1, or integers of up to 32 bits.
            If it has two axes, the shorter one is the channels.
        sample_rate: An array's sample rate, in hertz. A file states its own.
        model: A bundled model: `"piano"`, the default, `"fast"`, or `"any"` for other instruments.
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
            when its key comes up, which suits notation. The pedal is written either way.
        tuning: The pitch of A4 in hertz. By default it is estimated, within a quarter-tone of 440.
        pitch_bends: Whether to measure each note's pitch curve, for the result's `bend_cents`
            and its files.
        monophonic: Whether to keep one note at a time, as for a voice or a wind instrument.
        instrument: The MIDI file's instrument, by its General MIDI name, such as `"violin"`.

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
    )
    if model is not None:
        if run_dir is not None or checkpoint_path is not None:
            raise UserError("model names bundled weights: give it or your own run, not both.")
        checkpoint_path = bundled_folder(model)
    trained = load_model(_text(run_dir), _text(checkpoint_path), config, hparams)
    return _transcriber_of(trained).transcribe(audio, sample_rate, options)


def _text(path: str | os.PathLike[str] | None) -> str | None:
    return None if path is None else os.path.expanduser(path)


def _transcriber_of(model: Model) -> Transcriber:
    # A notebook may define a config's classes again, under the same name.
    key = fingerprint(model), model.config.family, model.config.graph
    with _loading:
        _loaded[key] = _loaded.pop(key) if key in _loaded else Transcriber(model)
        if len(_loaded) > _MODELS_KEPT:
            del _loaded[next(iter(_loaded))]  # Not closed: another thread may still be using it.
        return _loaded[key]
