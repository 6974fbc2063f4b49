"""Scores are read at their sounding pitch, and a bad file gives a message."""

import zipfile

import mido
import numpy as np
import pytest
import verovio

from estimator_trainer.errors import UserError
from transcription.sources.scores import read_score


def note(name, quarters, before="", after=""):
    alter = {"#": 1, "b": -1}.get(name[1], 0)
    pitch = f"<step>{name[0]}</step><alter>{alter}</alter><octave>{name[-1]}</octave>"
    length = f"<duration>{quarters}</duration>" if quarters else ""
    kind = {0: "eighth", 1: "quarter", 2: "half"}[quarters]
    return f"<note>{before}<pitch>{pitch}</pitch>{length}<type>{kind}</type>{after}</note>"


def document(*parts, head='<?xml version="1.0" encoding="UTF-8"?>', title="Étude"):
    names = "".join(f'<score-part id="P{i}"/>' for i in range(len(parts)))
    bars = ("".join(f'<measure number="{n}">{x}</measure>' for n, x in enumerate(p)) for p in parts)
    body = "".join(f'<part id="P{i}">{x}</part>' for i, x in enumerate(bars))
    work = f"<work><work-title>{title}</work-title></work>"
    return f"{head}<score-partwise>{work}<part-list>{names}</part-list>{body}</score-partwise>"


def start(more=""):
    time = "<time><beats>2</beats><beat-type>4</beat-type></time>"
    return f"<attributes><divisions>1</divisions>{time}{more}</attributes>"


def line(side, ending="", repeat=""):
    kind = "start" if side == "left" else "stop"
    ending = ending and f'<ending number="{ending}" type="{kind}"/>'
    repeat = repeat and f'<repeat direction="{repeat}"/>'
    return f'<barline location="{side}">{ending}{repeat}</barline>'


def words(sound):
    return (
        f"<direction><direction-type><words>.</words></direction-type><sound {sound}/></direction>"
    )


IN_B_FLAT = "<transpose><diatonic>-1</diatonic><chromatic>-2</chromatic></transpose>"
TRILL = "<notations><ornaments><trill-mark/></ornaments></notations>"
ROLLED = "<notations><arpeggiate/></notations>"
CLARINET = [
    start(IN_B_FLAT) + words('tempo="60"') + note("F#4", 1),
    line("left", repeat="forward") + note("A4", 0, "<grace/>") + note("G4", 2, after=TRILL),
    line("left", "1") + note("E4", 2) + line("right", "1", "backward"),
    line("left", "2") + note("D4", 2) + line("right", "2"),
    note("C5", 2) + words('dacapo="yes"'),
]
PIANO = [
    start() + "<note><rest/><duration>1</duration><type>quarter</type></note>",
    note("Bb2", 2, after=ROLLED) + note("F3", 2, "<chord/>", ROLLED),
    note("C3", 1, "<cue/>") + note("D3", 1),
    note("C3", 2, after='<tie type="start"/>'),
    note("C3", 2, after='<tie type="stop"/>'),
]
SHORT = [start() + note("C4", 2)]


def test_musicxml_gives_sounding_notes_with_ties_joined_and_its_repeats(tmp_path):
    (tmp_path / "a.musicxml").write_text(document(CLARINET, PIANO), "utf-8")
    score = read_score(tmp_path / "a.musicxml")
    notes = score.notes
    columns = notes.positions, notes.end_positions, notes.pitches, notes.staves, notes.bars
    assert np.transpose(columns).tolist() == [
        [0, 1, 64, 1, 0],
        [1, 3, 46, 2, 1],
        [1, 3, 53, 2, 1],
        [1, 3, 65, 1, 1],
        [1, 1, 67, 1, 1],
        [3, 5, 62, 1, 2],
        [4, 5, 50, 2, 2],
        [5, 9, 48, 2, 3],
        [5, 7, 60, 1, 3],
        [7, 9, 70, 1, 4],
    ]
    assert notes.secs == pytest.approx(notes.positions)
    assert notes.pitches[notes.is_ornamented].tolist() == [65]
    assert notes.names[1] == "Bb2"
    assert score.jumps == ((1, 3), (2, 1), (4, 0))
    assert score.bars.numbers.tolist() == list("01234")
    assert score.bars.downbeats.tolist() == [-1, 1, 3, 5, 7]

    toolkit = verovio.toolkit()
    toolkit.loadData(score.mei)
    picture, ids = toolkit.renderToSVG(1), [*" ".join(notes.ids).split(), *score.bars.ids]
    assert len(ids) == 11 + 5 and all(f'id="{x}"' in picture for x in ids)


def test_repeat_signs_small_notes_and_a_change_of_instrument_are_read_as_they_sound(tmp_path):
    same_again = '<measure-style><measure-repeat type="start">1</measure-repeat></measure-style>'
    in_c = "<transpose><chromatic>0</chromatic><octave-change>-1</octave-change></transpose>"
    small = note("E4", 1).replace("<type>", '<type size="cue">')
    bars = [
        start(IN_B_FLAT) + note("D4", 2),
        f"<attributes>{same_again}</attributes>" + note("D4", 2),
        f"<attributes>{in_c}</attributes>" + note("D4", 1) + small,
    ]
    # As Windows programs save it.
    (tmp_path / "a.XML").write_text(document(bars).replace("><", ">\r\n<"), "utf-8-sig")
    notes = read_score(tmp_path / "a.XML").notes
    assert np.c_[notes.positions, notes.pitches].tolist() == [[0, 60], [2, 60], [4, 50], [5, 52]]


def test_a_compressed_score_in_utf_16_is_read(tmp_path):
    text = document(SHORT, head='<?xml version="1.0" encoding="UTF-16"?>')
    with zipfile.ZipFile(tmp_path / "a.MXL", "w", zipfile.ZIP_DEFLATED) as archive:
        rootfiles = '<rootfiles><rootfile full-path="x/b.xml"/></rootfiles>'
        archive.writestr("META-INF/container.xml", f"<container>{rootfiles}</container>")
        archive.writestr("x/b.xml", text.encode("utf-16"))
    assert read_score(tmp_path / "a.MXL").notes.pitches.tolist() == [60]


def test_a_midi_score_has_bars_by_its_time_signatures_and_no_drums(tmp_path):
    midi = mido.MidiFile(ticks_per_beat=2)
    track = midi.add_track()
    for count, unit, pitch in (3, 4, 60), (6, 8, 62), (6, 8, 64):
        track.append(mido.MetaMessage("time_signature", numerator=count, denominator=unit))
        track.append(mido.MetaMessage("set_tempo", tempo=250_000 * unit // 2))
        track += [mido.Message("note_on", note=pitch, channel=channel) for channel in (0, 9)]
        track.append(mido.Message("note_off", note=pitch, time=6))
    midi.save(tmp_path / "a.mid")
    score = read_score(tmp_path / "a.mid")
    assert score.notes.positions.tolist() == score.bars.positions.tolist() == [0, 3, 6]
    assert score.notes.secs.tolist() == [0, 1.5, 4.5]
    assert score.bars.beat_quarters.tolist() == [1, 1.5, 1.5]


LAUGHS = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(10))


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        (document(SHORT)[:-30], "not valid XML"),
        ("<html/>", "not a MusicXML score"),
        (document([start()]), "no notes"),
        (
            document(SHORT, head='<!DOCTYPE a [<!ENTITY x SYSTEM "other.txt">]>', title="&x;"),
            "undefined entity",
        ),
        (
            document(SHORT, head=f'<!DOCTYPE a [<!ENTITY e0 "ha">{LAUGHS}]>', title="&e10;"),
            "not valid XML",
        ),
        (document([start("<staves>-1</staves>") + note("C4", 2, "<chord/>")]), "Verovio can't"),
    ],
    ids=["cut off", "other XML", "empty", "names a file", "expands", "crashes Verovio"],
)
def test_a_broken_score_is_named_with_the_cause(tmp_path, monkeypatch, contents, cause):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "other.txt").write_text("private")
    (tmp_path / "a.xml").write_text(contents, "utf-8")
    with pytest.raises(UserError, match=f"a.xml .*{cause}"):
        read_score("a.xml")


def test_an_archive_without_a_score_or_with_a_huge_one_is_refused(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.mxl", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("b.xml", bytes(65 << 20))
    with pytest.raises(UserError, match="damaged archive"):
        read_score(tmp_path / "a.mxl")
    with zipfile.ZipFile(tmp_path / "a.mxl", "a") as archive:
        archive.writestr("META-INF/container.xml", '<a><rootfile full-path="b.xml"/></a>')
    with pytest.raises(UserError, match="over the limit of 64 MB"):
        read_score(tmp_path / "a.mxl")
