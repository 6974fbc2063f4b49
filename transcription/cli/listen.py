"""The transcribe command's live form: from a pipe or a microphone to lines, MIDI and a take."""

from __future__ import annotations

import contextlib
import itertools
import logging
import os
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import soundfile

from estimator_trainer.audio.decode import LiveAudio, Samples, open_live_pipe
from estimator_trainer.audio.devices import open_microphone
from estimator_trainer.cli.flags import Args
from estimator_trainer.errors import UserError
from estimator_trainer.interrupts import handling_interrupts
from estimator_trainer.writing import check_output_folder
from transcription.inference.live import Heard, Listener
from transcription.inference.options import Options
from transcription.inference.result import Transcription
from transcription.midi.messages import MidiOutput, open_midi_pipe, open_midi_port
from transcription.midi.writer import as_written
from transcription.models.runs import Model
from transcription.notes import Notes

_log = logging.getLogger("transcription.cli.listen")

_HEADERS = {"onset": "onset_secs,pitch,velocity", "end": "onset_secs,offset_secs,pitch,velocity"}

SaveNotes = Callable[[Path, Transcription], None]
"""Writes the results of the recording at a path."""


def listen(args: Args, model: Model, options: Options, save_notes: SaveNotes) -> None:
    """Until the input ends, the user interrupts, or nobody reads the output any more."""
    if args.microphone is None and (sys.stdin is None or sys.stdin.isatty()):
        raise UserError(
            "- reads sound from a pipe, as in: arecord -f cd | transcribe.sh -. "
            "To record directly, give --microphone=default in its place."
        )
    folder = (
        None if args.output_dir is None else check_output_folder(args.output_dir, "--output_dir")
    )
    print_at = None if args.midi_pipe == "-" else args.print_at
    stops: list[int] = []

    def stop(number: int, frame: object) -> None:
        if args.microphone is not None:
            stops.append(number)
            return
        # What has been read is still transcribed. PyAV would swallow an exception.
        with open(os.devnull, "rb") as nothing:
            os.dup2(nothing.fileno(), sys.stdin.fileno())

    with contextlib.ExitStack() as stack:
        outputs = [stack.enter_context(output) for output in _midi_outputs(args)]
        stack.enter_context(handling_interrupts(stop))
        audio = stack.enter_context(
            open_live_pipe(sys.stdin.buffer)
            if args.microphone is None
            else open_microphone(args.microphone)
        )
        listener = Listener(audio.sample_rate, model, options)
        take = _Take(folder, audio.sample_rate) if folder else None
        if take:
            stack.callback(take.save, options, save_notes)
        for output in outputs:
            stack.callback(output.release)  # Before the take is saved, which may be slow.
            if options.instrument:
                output.set_program(options.program())

        def tell(heard: Heard) -> None:
            if take:
                take.add_notes(heard)
            for output in outputs:
                output.send(heard.midi_messages())
            if print_at:
                _print(heard, print_at)

        _log.info("Listening, with a delay of %.2f s. Ctrl-C ends it.", listener.delay_secs)
        with _ending_with_the_reader():
            if print_at:
                print(_HEADERS[print_at], flush=True)
            try:
                for block in _recorded(audio, take):
                    tell(listener.feed(block))
                    if stops or listener.is_past_end:
                        break
            finally:
                tell(listener.finish())


def _midi_outputs(args: Args) -> Iterator[contextlib.AbstractContextManager[MidiOutput]]:
    if args.midi_port is not None:
        yield open_midi_port(args.midi_port)
    if args.midi_pipe is not None:
        yield open_midi_pipe(args.midi_pipe)


def _recorded(audio: LiveAudio, take: _Take | None) -> Iterator[Samples]:
    for block in audio.blocks:
        if take:
            take.add_sound(block)
        yield block


@contextlib.contextmanager
def _ending_with_the_reader() -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        sys.stdout = None  # Or Python would try to flush it again as it exits.


def _print(heard: Heard, print_at: str) -> None:
    if print_at == "onset":
        lines = [f"{x.onset_secs:.3f},{x.pitch},{x.velocity}\n" for x in heard.started]
    else:
        lines = [
            f"{x.onset_secs:.3f},{x.offset_secs:.3f},{x.pitch},{x.velocity}\n"
            for x in heard.finished
        ]
    if lines:
        print("".join(lines), end="", flush=True)


class _Take:
    """The sound and its notes, under the first of `take1`, `take2`, ... that `folder` lacks.

    The sound goes to its file as it comes, so that even a killed process leaves it.
    """

    def __init__(self, folder: Path, sample_rate: int) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        taken = {name.casefold().partition(".")[0] for name in os.listdir(folder)}
        for stem in (f"take{number}" for number in itertools.count(1)):
            if stem not in taken:
                self._path = folder / f"{stem}.flac"
                with contextlib.suppress(FileExistsError):  # Another command was quicker.
                    self._path.touch(exist_ok=False)
                    break
        with self._explaining_errors():
            self._sound = soundfile.SoundFile(self._path, "w", sample_rate, 1, "PCM_24")
        self._notes: list[tuple[float, float, int, int]] = []
        self._pedal_secs: list[float] = []

    def add_sound(self, samples: Samples) -> None:
        with self._explaining_errors():
            self._sound.write(samples)

    def add_notes(self, heard: Heard) -> None:
        self._notes += heard.finished
        self._pedal_secs += [change.secs for change in heard.pedal]

    def save(self, options: Options, save_notes: SaveNotes) -> None:
        is_empty = not self._sound.frames
        self._sound.close()
        if is_empty:
            self._path.unlink()
            return
        _log.info("Wrote %s.", self._path)
        onsets, offsets, *whole_numbers = np.reshape(self._notes, (-1, 4)).T
        pitches, velocities = (column.astype(np.int64) for column in whole_numbers)
        notes = Notes(onsets, offsets, pitches, velocities, np.reshape(self._pedal_secs, (-1, 2)))
        written = vars(as_written(notes, tempo=options.tempo))
        save_notes(
            self._path, Transcription(**written, tempo=options.tempo, program=options.program())
        )

    @contextlib.contextmanager
    def _explaining_errors(self) -> Iterator[None]:
        try:
            yield
        except soundfile.SoundFileError as error:
            raise UserError(f"{self._path} can't be written ({error}). Is the disk full?") from None
