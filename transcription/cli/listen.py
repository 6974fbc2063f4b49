"""The transcribe command's live form, `-`: sound from standard input, and a line a note."""

from __future__ import annotations

import logging
import os
import signal
import sys

from estimator_trainer.audio.decode import stream_audio
from estimator_trainer.errors import UserError
from transcription.inference.live import Heard, Listener
from transcription.inference.options import Options
from transcription.models.runs import Model

_log = logging.getLogger("transcription.cli.listen")

_HEADERS = {"onset": "onset_secs,pitch,velocity", "end": "onset_secs,offset_secs,pitch,velocity"}


def print_live_notes(model: Model, options: Options, print_at: str) -> None:
    """Until the input ends, the user interrupts, or nobody reads the output any more."""
    if sys.stdin is None or sys.stdin.isatty():
        raise UserError("- reads sound from a pipe, as in: arecord -f cd | transcribe.sh -")
    rate = model.family().sample_rate
    listener = Listener(rate, model, options)
    _log.info("Listening. The latency of an onset is %.1f s.", listener.delay_secs)
    earlier_handler = signal.signal(signal.SIGINT, _end_the_input)
    try:
        print(_HEADERS[print_at], flush=True)
        for block in stream_audio(sys.stdin.buffer, rate, live=True):
            _print(listener.feed(block), print_at)
            if listener.processed_secs > options.end + listener.delay_secs:
                break
        _print(listener.finish(), print_at)
    except BrokenPipeError:
        sys.stdout = None  # Or Python would try to flush it again as it exits.
    finally:
        signal.signal(signal.SIGINT, earlier_handler)


def _end_the_input(number: int, frame: object) -> None:
    """Ctrl-C is the usual end of a microphone's sound. PyAV would swallow a KeyboardInterrupt."""
    with open(os.devnull, "rb") as nothing:
        os.dup2(nothing.fileno(), sys.stdin.fileno())


def _print(events: Heard, print_at: str) -> None:
    if print_at == "onset":
        lines = [f"{x.onset_secs:.3f},{x.pitch},{x.velocity}\n" for x in events.started]
    else:
        lines = [
            f"{x.onset_secs:.3f},{x.offset_secs:.3f},{x.pitch},{x.velocity}\n"
            for x in events.finished
        ]
    print("".join(lines), end="", flush=True)
