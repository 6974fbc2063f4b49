"""`onsets_frames_transcription_spectrogram_json`: the network's input, for use elsewhere."""

from __future__ import annotations

import json
import logging
import sys
from collections.abc import Sequence

from estimator_trainer.cli.command import run_command
from estimator_trainer.cli.flags import Args, Flags
from estimator_trainer.errors import UserError
from estimator_trainer.writing import atomic_write
from transcription.cli.create_dataset_maps import generation_of
from transcription.models.configs import get_config
from transcription.models.onsets_frames.spectra import SpecSettings, wav_samples

_log = logging.getLogger(__name__)


def main(argv: Sequence[str] | None = None) -> int:
    flags = Flags(
        "onsets_frames_transcription_spectrogram_json",
        "Writes each audio file's spectrogram to <file>.json, as a list of frames.",
        positional="FILE...",
    )
    flags.string("config", "onsets_frames", "The config whose spectrogram to compute.")
    flags.string("hparams", "", "name=value,... over the config's defaults.")
    return run_command(flags, _work, argv)


def _work(args: Args) -> int:
    generation_of(args.config)
    hparams = get_config(args.config).hparams().parse(args.hparams)
    settings = SpecSettings.from_hparams(hparams.values())
    if not args.positional:
        raise UserError("No audio file was given. See --help.")
    skipped = 0
    for name in args.positional:
        try:
            _write(name, settings)
        except UserError as error:
            if len(args.positional) == 1:
                raise
            _log.warning("Skipped: %s", error)
            skipped += 1
    if skipped:
        raise UserError(f"{skipped} of {len(args.positional)} files were skipped.")
    return 0


def _write(name: str, settings: SpecSettings) -> None:
    spec = settings.of_recording(wav_samples(name, settings.sample_rate), last_frame=True)
    frames = (frame for block in spec.blocks() for frame in block.tolist())
    with atomic_write(f"{name}.json") as file:
        file.write(b"[")
        for index, frame in enumerate(frames):
            separator = ", " if index else ""
            file.write(f"{separator}{json.dumps(frame)}".encode())
        file.write(b"]")
    _log.info("Wrote %s.json", name)


if __name__ == "__main__":
    sys.exit(main())
