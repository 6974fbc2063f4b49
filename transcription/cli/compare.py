"""`onsets_frames_transcription_compare`: two or more runs or results side by side."""

from __future__ import annotations

import logging
import sys
from collections.abc import Sequence

from estimator_trainer.cli.command import run_command
from estimator_trainer.cli.flags import Args, Flags
from estimator_trainer.errors import UserError, did_you_mean
from estimator_trainer.logs import show
from estimator_trainer.writing import check_output_folder

_log = logging.getLogger(__name__)
_PAGE = "comparison.html"


def main(argv: Sequence[str] | None = None) -> int:
    flags = Flags(
        "onsets_frames_transcription_compare",
        "Prints the hparams that differ, the scores, and each piece's difference from the first\n"
        "argument's, with a paired confidence interval. An argument is a run, or a folder that\n"
        "the test, the evaluator or the score command wrote.",
        "BASELINE OTHER...",
    )
    flags.string("score", "note_f1", "The one to list for each piece.")
    flags.path("output_dir", None, f"Also write {_PAGE} here, with every score for each piece.")
    return run_command(flags, _work, argv)


def _work(args: Args) -> None:
    from transcription.metrics import SCORE_NAMES
    from transcription.scoring.comparison import comparison_text, side_by_side, write_comparison
    from transcription.scoring.scorecard import read_scorecard

    score = "scores/" + args.score.removeprefix("scores/")
    if score not in SCORE_NAMES:
        names = [name.removeprefix("scores/") for name in SCORE_NAMES]
        cure = did_you_mean(args.score, names) or f" There are {', '.join(names)}."
        raise UserError(f"--score={args.score} is unknown.{cure}")
    page = None
    if args.output_dir is not None:
        page = check_output_folder(args.output_dir, "--output_dir") / _PAGE
    sides = side_by_side([read_scorecard(path) for path in args.positional])
    show(comparison_text(sides, score), sys.stdout)
    if page:
        write_comparison(page, sides, score)
        _log.info("The page is %s.", page)


if __name__ == "__main__":
    sys.exit(main())
