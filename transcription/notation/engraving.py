"""MusicXML as printed pages, by the Verovio engraving library."""

from __future__ import annotations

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
    return [toolkit.renderToSVG(page + 1) for page in range(toolkit.getPageCount())]
