import re
from concurrent.futures import ThreadPoolExecutor
from xml.etree import ElementTree

import pytest

from tests.transcription.notation.scores import written
from transcription.notation.sheet import SheetMusic

TITLE = "Études <script>alert(1)</script> & ]]> \x00\udcff"


def test_every_note_on_the_pages_has_its_played_time_on_any_thread():
    sheet = SheetMusic(written([(0, 3, "C5"), (3, 2, "D5"), (5, 0, "F5"), (5, 3, "E5")]))
    sheet.to_svg_pages()
    with ThreadPoolExecutor() as pool:
        (page,) = pool.submit(sheet.to_svg_pages).result()
    drawn = ElementTree.fromstring(page).findall(".//{*}g[@class='note']")
    times = sheet.played_secs()
    assert [note.get("id") for note in drawn] == ["n0", "n1", "n1-2", "n2", "n3"] == [*times]
    assert all(note.find(".//{*}use") is not None for note in drawn)
    assert [start for start, _ in times.values()] == pytest.approx([0, 1.5, 2, 2.46, 2.5])
    assert times["n1-2"] == (2, 2.5)


def test_a_title_stays_text(tmp_path):
    sheet = SheetMusic(written([(0, 1, "C5")]), TITLE)
    assert ElementTree.fromstring(sheet.to_musicxml()).findtext("work/work-title") == TITLE[:-3]
    sheet.write_html(tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text("utf-8")
    assert "<script>alert" not in page and len(re.findall("Études &lt;script", page)) >= 2
