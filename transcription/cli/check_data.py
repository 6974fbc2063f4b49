"""`onsets_frames_transcription_check_data`: what a data set holds, and what is wrong with it."""

from __future__ import annotations

import sys
from collections.abc import Sequence

from estimator_trainer.cli.command import run_command
from estimator_trainer.cli.flags import Args, Flags
from estimator_trainer.logs import show


def main(argv: Sequence[str] | None = None) -> int:
    flags = Flags(
        "onsets_frames_transcription_check_data",
        "Reads a data set to its end, and lists unpaired and unreadable files and pairs whose\n"
        "audio and labels are misaligned. Exits with 1 if it finds any.",
    )
    flags.path("examples_path", None, "Records, a folder of pairs, or a CSV file.", required=True)
    flags.number("tolerance_ms", 50, "The largest offset that counts as aligned.", minimum=0)
    flags.boolean("per_piece", False, "Also print a line for each piece.")
    return run_command(flags, _work, argv)


def _work(args: Args) -> int:
    from transcription.data.check import check_data
    from transcription.sources.listing import list_pieces

    listing = list_pieces(args.examples_path)
    check = check_data(listing, tolerance_ms=args.tolerance_ms)
    lines = [f"{name}: {value}" for name, value in check.summary().items()]
    if args.per_piece:
        for piece in check.pieces:
            offset = "?" if piece.offset_secs is None else f"{1000 * piece.offset_secs:+.0f}"
            lines.append(f"{piece.name}: {piece.secs:.1f} s, {piece.num_notes} notes, {offset} ms")
    for line in lines + check.problems:
        # Names need not be Unicode.
        show(line.encode(errors="backslashreplace").decode() + "\n", sys.stdout)
    return int(bool(check.problems))


if __name__ == "__main__":
    sys.exit(main())
