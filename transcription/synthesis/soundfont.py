"""A SoundFont 2 file from a folder of recorded notes, so that FluidSynth can play them."""

from __future__ import annotations

import itertools
import math
import re
import struct
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np
import soundfile
from numpy.typing import NDArray

from estimator_trainer.audio.decode import AUDIO_SUFFIXES
from estimator_trainer.data.files import find_files
from estimator_trainer.errors import UserError
from estimator_trainer.writing import atomic_write
from transcription.notes import hertz, named_pitch

_NAME = re.compile(r"([a-g])([#sb]?)([0-8])(?:v(\d{1,3}))?", re.IGNORECASE)
_MAX_SAMPLE_SECS = 15
_MAX_BYTES = 2_000_000_000
_MAX_LAYERS = 32  # With all keys in stereo, more would overflow the format's 16-bit indices.
_FIRST_UNDAMPED_PITCH = 90
_MAX_CENTS_OFF = 35

# Numbers from the SoundFont 2.01 specification.
_CUTOFF, _PAN, _RELEASE, _INSTRUMENT, _KEYS, _VELOCITIES, _SAMPLE = 8, 17, 38, 41, 43, 44, 53
_SOFTNESS = 0x0102  # A modulator source: 0 at velocity 127, 1 at velocity 0.
_GUARD = bytes(2 * 46)  # The zeros that must follow each sample.


class _Zone(NamedTuple):
    generators: dict[int, int]
    modulators: list[bytes]
    sample_header: bytes


def write_soundfont(folder: Path, path: Path) -> None:
    """Builds a piano, program 0, from files named like `C4.wav`, `F#2v7.ogg` or `As1.flac`.

    The number after `v` orders a key's layers from soft to loud. C4 is middle C. Keys without a
    recording borrow the nearest one.
    """
    layers = _find_layers(folder)
    pitches = sorted(layers)
    bounds = [0, *((low + high + 1) // 2 for low, high in itertools.pairwise(pitches)), 128]
    with atomic_write(path, announce=False) as file:
        info = _chunk(b"ifil", struct.pack("<HH", 2, 1)) + _chunk(b"isng", b"EMU8000\0")
        head = b"sfbk" + _chunk(b"LIST", b"INFO" + info + _chunk(b"INAM", b"Piano\0"))
        # The samples go straight to disk; the sizes before them are filled in afterwards.
        origin = file.seek(len(head) + 28)
        zones: list[_Zone] = []
        for pitch, (low, high) in zip(pitches, itertools.pairwise(bounds), strict=True):
            zones += _write_key(file, origin, layers[pitch], pitch, low | (high - 1) << 8)
            if file.tell() > _MAX_BYTES:
                raise UserError(f"{folder} makes a sound font of over 2 GB: remove some layers.")
        size = file.tell() - origin
        file.write(_chunk(b"LIST", b"pdta" + _tables(zones)))
        total = file.tell()
        file.seek(0)
        file.write(struct.pack("<4sI", b"RIFF", total - 8) + head)
        file.write(struct.pack("<4sI8sI", b"LIST", size + 12, b"sdtasmpl", size))


def _find_layers(folder: Path) -> dict[int, list[Path]]:
    found: dict[int, dict[int, Path]] = defaultdict(dict)
    for path in find_files(folder, AUDIO_SUFFIXES):
        if match := _NAME.fullmatch(path.stem):
            *name, layer = match.groups("0")
            found[named_pitch(*name)][int(layer)] = path
    if not found:
        raise UserError(f"{folder} has no samples: name each after its note, as in F#2v7.wav.")
    if max(map(len, found.values())) > _MAX_LAYERS:
        raise UserError(f"{folder} has more layers than the limit of {_MAX_LAYERS}: remove some.")
    return {pitch: [paths[layer] for layer in sorted(paths)] for pitch, paths in found.items()}


def _write_key(
    file: BinaryIO, origin: int, paths: Sequence[Path], pitch: int, key_range: int
) -> list[_Zone]:
    """Writes one key's layers, all as loud as the loudest: FluidSynth scales them by velocity."""
    recordings = [_read(path) for path in paths]
    peaks = [max(float(np.abs(audio).max()), 1e-9) for audio, _ in recordings]
    bounds = np.linspace(0, 128, len(paths) + 1).astype(int).tolist()
    # Dampers take longer to stop the heavy strings, and the top of a piano has none.
    release_secs = 3 if pitch >= _FIRST_UNDAMPED_PITCH else 0.55 * 2 ** (max(60 - pitch, 0) / 36)
    shaping, modulators = {_RELEASE: round(1200 * math.log2(release_secs))}, []
    if len(paths) == 1:  # A filter stands in for the duller sound of softer layers.
        shaping[_CUTOFF] = min(9450 + 50 * pitch, 13500)
        modulators.append(struct.pack("<HHhHH", _SOFTNESS, _CUTOFF, -4200, 0, 0))
    cents = _retuning_cents(*recordings[-1], pitch)
    zones = []
    for layer, (audio, rate) in enumerate(recordings):
        samples = np.rint(audio * (32767 * min(max(peaks), 1) / peaks[layer])).astype("<i2")
        ranges = {_KEYS: key_range, _VELOCITIES: bounds[layer] | (bounds[layer + 1] - 1) << 8}
        pans = (0,) if samples.shape[1] == 1 else (-500, 500)
        for pan, channel in zip(pans, samples.T, strict=False):
            start = (file.tell() - origin) // 2
            file.write(channel.tobytes() + _GUARD)
            end = start + len(channel)
            header = struct.pack(
                "<20s5IBbHH", b"", start, end, start, end, rate, pitch, cents, 0, 1
            )
            zones.append(_Zone(ranges | shaping | {_PAN: pan}, modulators, header))
    return zones


def _retuning_cents(audio: NDArray[np.float32], rate: int, pitch: int) -> int:
    """Keeps a treble note nearer to its own pitch than to the next: some are tuned that sharp."""
    bins = hertz(pitch + np.linspace(-1.2, 1.2, 241))
    if pitch < _FIRST_UNDAMPED_PITCH or bins[-1] > rate / 2:
        return 0
    spectrum = np.abs(np.fft.rfft(audio[:, 0], rate))  # One bin per hertz.
    cents = int(spectrum[np.rint(bins).astype(int)].argmax()) - 120
    return max(-_MAX_CENTS_OFF, min(cents, _MAX_CENTS_OFF)) - cents


def _read(path: Path) -> tuple[NDArray[np.float32], int]:
    """[samples, channels] with the end faded out, and the rate."""
    try:
        with soundfile.SoundFile(path) as sound:
            rate = sound.samplerate
            audio = sound.read(_MAX_SAMPLE_SECS * rate, "float32", always_2d=True)
    except soundfile.LibsndfileError as error:
        raise UserError(f"{path} cannot be read ({error.error_string}): replace it.") from None
    if not len(audio):
        raise UserError(f"{path} holds no sound: replace it.")
    fade = len(audio) // 10
    audio[len(audio) - fade :] *= np.linspace(1, 0, fade, dtype=np.float32)[:, None]
    return audio, rate


def _tables(zones: Sequence[_Zone]) -> bytes:
    """One preset of one instrument. Every table ends with a record that only marks its end."""
    generators = [zone.generators | {_SAMPLE: index} for index, zone in enumerate(zones)]
    bags = zip(
        itertools.accumulate(map(len, generators), initial=0),
        itertools.accumulate((len(zone.modulators) for zone in zones), initial=0),
        strict=True,
    )
    tables = {
        b"phdr": struct.pack("<20s3H12x20s3H12x", b"Piano", 0, 0, 0, b"EOP", 0, 0, 1),
        b"pbag": _pairs([(0, 0), (1, 0)]),
        b"pmod": bytes(10),
        b"pgen": _pairs([(_INSTRUMENT, 0), (0, 0)]),
        b"inst": struct.pack("<20sH20sH", b"Piano", 0, b"EOI", len(zones)),
        b"ibag": _pairs(bags),
        b"imod": b"".join(modulator for zone in zones for modulator in zone.modulators) + bytes(10),
        b"igen": b"".join(_pairs(zone.items()) for zone in generators) + bytes(4),
        b"shdr": b"".join(zone.sample_header for zone in zones) + bytes(46),
    }
    return b"".join(_chunk(name, table) for name, table in tables.items())


def _pairs(pairs: Iterable[tuple[int, int]]) -> bytes:
    return b"".join(struct.pack("<HH", first, second & 0xFFFF) for first, second in pairs)


def _chunk(name: bytes, body: bytes) -> bytes:
    return struct.pack("<4sI", name, len(body)) + body
