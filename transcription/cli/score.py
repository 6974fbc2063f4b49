"""`onsets_frames_transcription_score`: any system's transcriptions, scored as the test scores."""

from __future__ import annotations

import dataclasses
import sys
from collections.abc import Sequence

from estimator_trainer.cli.command import run_command
from estimator_trainer.cli.flags import Args, Flags
from estimator_trainer.data.files import check_inputs_kept
from estimator_trainer.errors import UserError
from estimator_trainer.runs.figures import print_figures, write_figures
from estimator_trainer.writing import check_output_folder


def main(argv: Sequence[str] | None = None) -> int:
    flags = Flags(
        "onsets_frames_transcription_score",
        "Scores MIDI files or tables of notes against a data set's labels. A piece that has no\n"
        "estimate scores 0. Two arguments, files or folders, stand for the first two flags.",
        "[TRUTH ESTIMATE]",
    )
    flags.path(
        "examples_path", None, "The pieces, in any form that the test takes, or labels alone."
    )
    flags.path("midi_dir", None, "The estimates: <stem>.mid, <stem>_basic_pitch.mid or tables.")
    flags.path("output_dir", None, "Write metrics.json, pieces.csv and report.html here.")
    flags.boolean("apply_sustain", True, "True notes last while the pedal holds them.")
    flags.boolean("sustain_estimates", False, "An estimate's notes last while its own pedal does.")
    flags.boolean("drums", False, "Count the notes on the drum channel too.")
    return run_command(flags, _work, argv)


def _work(args: Args) -> None:
    examples_path, estimates_path = _both_sides(args)
    output_dir = None
    if args.output_dir is not None:
        output_dir = check_output_folder(args.output_dir, "--output_dir")
    from transcription.scoring.other_systems import Conventions, check_data_kept, score_estimates
    from transcription.scoring.scorecard import PEDAL_CONVENTIONS, SCORECARD_FILES, write_scorecard

    conventions = Conventions(args.apply_sustain, args.sustain_estimates, args.drums)
    scored = score_estimates(examples_path, estimates_path, conventions)
    figures = scored.figures()
    if output_dir:
        outputs = [output_dir / name for name in ("metrics.json", *SCORECARD_FILES)]
        check_data_kept(examples_path, outputs, "--output_dir")
        check_inputs_kept(outputs, scored.files, "--output_dir")
        facts = {
            "Estimates": estimates_path,
            "Data": examples_path,
            "Pedal": PEDAL_CONVENTIONS[conventions.apply_sustain],
        }
        if scored.missing:
            facts["Missing"] = f"{len(scored.missing)} of the pieces have no estimate, and score 0"
        write_figures(output_dir, figures)
        write_scorecard(
            output_dir,
            scored.pieces,
            title=f"Scores of {estimates_path}",
            facts=facts,
            settings=dataclasses.asdict(conventions),
        )
    print_figures(figures)


def _both_sides(args: Args) -> tuple[str, str]:
    given = [args.examples_path, *args.positional, args.midi_dir]
    sides = [side for side in given if side is not None]
    if len(sides) != 2 or not all(sides):
        raise UserError(
            "Name the true notes and the estimates: with --examples_path and --midi_dir, "
            "or as two arguments. See --help."
        )
    return sides[0], sides[1]


if __name__ == "__main__":
    sys.exit(main())
