"""MusicXML as printed pages, by the Verovio engraving library."""

from __future__ import annotations

import re
import subprocess
from importlib import resources

from estimator_trainer.errors import UserError
from transcription.sources.verovio_process import call_apart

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
    options = {"inputFrom": form, "expandNever": True, **options}
    try:
        return list(call_apart(_engrave_bytes, document.encode(), _MAX_SECS, **options))
    except subprocess.SubprocessError:
        raise UserError("can't be engraved by Verovio: export it again, as MusicXML.") from None


def _engrave_bytes(document: bytes, **options: object) -> list[str]:
    return engrave(document.decode(), **options)
