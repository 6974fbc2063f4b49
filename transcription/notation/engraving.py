"""MusicXML as printed pages, by the Verovio engraving library."""

from __future__ import annotations

import json
import os
import re
import subprocess
import sys
from importlib import resources

from estimator_trainer.errors import UserError

# Lengths are in tenths of a millimetre. The page fits on both A4 and US Letter paper.
_OPTIONS = {
    "pageWidth": 2100,
    "pageHeight": 2790,
    **{f"pageMargin{side}": 130 for side in ("Top", "Bottom", "Left", "Right")},
    "unit": 8.5,  # Half the space between two staff lines.
    "spacingSystem": 8,
    "spacingBraceGroup": 14,
    "spacingLinear": 0.3,
    "spacingNonLinear": 0.55,
    "footer": "none",
    "inputFrom": "musicxml",
    "svgViewBox": True,
    "svgFormatRaw": True,
    "svgRemoveXlink": True,
    "xmlIdChecksum": True,  # The same score gives the same pages.
}
_MAX_SECS = 300
# How many letters of the usual size fit across a page.
_TITLE_LETTERS, _TITLE_PIXELS = 52, 570


def _with_fitted_title(page: str, musicxml: str) -> str:
    """Verovio sets a title on one line, so a long one needs smaller letters."""
    title = re.search(r"<work-title>([^<]*)", musicxml)
    if not title or len(title[1]) <= _TITLE_LETTERS:
        return page
    size = _TITLE_PIXELS * _TITLE_LETTERS // len(title[1])
    return re.sub(r'(?s)(>title</title>.*?font-size=")\d+', rf"\g<1>{size}", page, count=1)


def engrave(musicxml: str, **options: object) -> list[str]:
    """An SVG picture of each page. A note's `<g class="note">` keeps the id that it has there.

    Args:
        musicxml: The text of a MusicXML file.
        options: Verovio's, such as `pageWidth=1200` for a narrow screen.
    """
    import verovio

    verovio.enableLog(verovio.LOG_OFF)
    # Verovio's default path to its fonts is known only on the thread that imported it.
    toolkit = verovio.toolkit(False)
    toolkit.setResourcePath(str(resources.files("verovio") / "data"))
    toolkit.setOptions(_OPTIONS | options)
    if not toolkit.loadData(musicxml):
        raise UserError("The score can't be engraved: it is not valid MusicXML.")
    pages = [toolkit.renderToSVG(page + 1) for page in range(toolkit.getPageCount())]
    return [_with_fitted_title(page, musicxml) for page in pages[:1]] + pages[1:]


def engrave_apart(document: str, form: str, **options: object) -> list[str]:
    """`engrave`, in a process of its own, since a score that we didn't write can crash Verovio.

    `form` is `musicxml` or `mei`. The `UserError` ends a sentence that starts with the score.
    """
    settings = json.dumps({"inputFrom": form, "expandNever": True, **options})
    try:
        done = subprocess.run(
            [sys.executable, "-P", __file__, settings],
            input=document.encode(),
            capture_output=True,
            timeout=_MAX_SECS,
            check=True,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
        )
    except subprocess.SubprocessError:
        raise UserError("can't be engraved by Verovio: export it again, as MusicXML.") from None
    return list(json.loads(done.stdout.splitlines()[-1]))


if __name__ == "__main__":
    print(json.dumps(engrave(sys.stdin.buffer.read().decode(), **json.loads(sys.argv[1]))))
