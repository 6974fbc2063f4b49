"""Live notes as MIDI messages, and the ports and pipes that those go to."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any

from estimator_trainer.audio.devices import device_library, named_device
from estimator_trainer.errors import UserError
from transcription.midi.performance import SUSTAIN_CONTROL

if TYPE_CHECKING:
    import mido

#: In place of a port's name, this asks for a new port that other programs can connect to.
NEW_PORT = "new"
_OWN_NAME = "estimator-trainer"


def messages_in_order(
    onsets: Iterable[tuple[float, int, int]],
    ends: Iterable[tuple[float, int]],
    pedal: Iterable[tuple[float, bool]],
) -> list[mido.Message]:
    """By their times. At equal times notes end first, and start last.

    Args:
        onsets: The seconds, pitch and velocity of each note that starts.
        ends: The seconds and pitch of each that ends.
        pedal: The seconds of each change of the pedal, and whether it goes down.
    """
    timed = [
        *((secs, _note_off(pitch)) for secs, pitch in ends),
        *((secs, _pedal(is_down)) for secs, is_down in pedal),
        *((secs, _message("note_on", note=x, velocity=y)) for secs, x, y in onsets),
    ]
    return [message for _, message in sorted(timed, key=lambda pair: pair[0])]


class MidiOutput:
    """Sends messages at once, and remembers what they leave on."""

    def __init__(self, send: Callable[[mido.Message], object]) -> None:
        self._send = send
        self._pitches: set[int] = set()
        self._is_pedal_down = False

    def send(self, messages: Iterable[mido.Message]) -> None:
        for message in messages:
            if message.type == "note_on":
                self._pitches.add(message.note)
            elif message.type == "note_off":
                self._pitches.discard(message.note)
            elif message.is_cc(SUSTAIN_CONTROL):
                self._is_pedal_down = message.value > 0
            self._send(message)

    def set_program(self, program: int) -> None:
        self.send([_message("program_change", program=program)])

    def release(self) -> None:
        """Ends every note that is on, and lifts the pedal."""
        self.send([*map(_note_off, sorted(self._pitches)), *[_pedal(False)] * self._is_pedal_down])


@contextlib.contextmanager
def open_midi_port(name: str) -> Iterator[MidiOutput]:
    """The system's port with this `name` or part of a name, or a `NEW_PORT`."""
    import mido

    rtmidi = device_library("rtmidi", "A MIDI port")
    try:
        if name != NEW_PORT:
            names = mido.get_output_names()
            port = mido.open_output(names[named_device(name, names, "MIDI port")])
        elif sys.platform == "win32":
            raise UserError("Windows can't make MIDI ports. Make one with loopMIDI, and name that.")
        else:
            port = mido.open_output(_OWN_NAME, virtual=True, client_name=_OWN_NAME)
    except (OSError, rtmidi.RtMidiError) as error:
        raise UserError(
            f"No MIDI port can be opened ({error}). Check that the system's MIDI service runs."
        ) from None
    with port, _releasing(port.send) as output:
        yield output


@contextlib.contextmanager
def open_midi_pipe(path: str) -> Iterator[MidiOutput]:
    """Raw bytes to a named pipe, a device, or `-` for standard output. It waits for a reader."""
    if path == "-" and (sys.stdout is None or sys.stdout.isatty()):
        raise UserError("MIDI messages are no text. Pipe them into a program that takes them.")
    if path != "-" and (os.path.isfile(path) or os.path.isdir(path) or not os.path.exists(path)):
        raise UserError(
            f"{path} is no pipe or device. Make a pipe with mkfifo. For a file, give --output_dir."
        )
    place: Any = os.dup(sys.stdout.fileno()) if path == "-" else path
    with (
        open(place, "wb", buffering=0) as pipe,
        _releasing(lambda x: pipe.write(x.bin())) as output,
    ):
        yield output


@contextlib.contextmanager
def _releasing(send: Callable[[mido.Message], object]) -> Iterator[MidiOutput]:
    output = MidiOutput(send)
    try:
        yield output
    finally:
        with contextlib.suppress(BrokenPipeError):
            output.release()


def _note_off(pitch: int) -> mido.Message:
    return _message("note_off", note=pitch, velocity=0)


def _pedal(is_down: bool) -> mido.Message:
    return _message("control_change", control=SUSTAIN_CONTROL, value=127 * is_down)


def _message(kind: str, **values: int) -> mido.Message:
    import mido

    return mido.Message(kind, **values)
