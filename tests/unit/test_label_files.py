"""A user's own label tables, as people save them."""

import datetime

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from surglake.readers import read_labels
from surglake.readers.sheets.times import decimal_mark, parse_times
from surglake.storage import Location
from surglake_schemas.errors import SurglakeError
from surglake_schemas.settings.ingest import IngestSettings

EXPECTED = [(0, 12.5, "Incisión"), (12.5, 1300, "Lens / I&A")]
CLEAN = "video,start,end,phase\na,0,12.5,Incisión\na,12.5,1300,Lens / I&A\n"


@pytest.fixture
def read(tmp_path):
    def read(content, name="labels.csv", **settings):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_labels(Location.of(tmp_path), IngestSettings(**settings))

    return read


def phases(found, video="a"):
    return [
        (round(start, 6), round(end, 6), name) for start, end, name, _ in found.videos[video].labels.phases
    ]


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.encode("cp1252"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , ").replace("ó", "o\u0301"),
        "sep=;\nVideo;Start;End;Phase\na.mp4;0;12,5;Incisión\n;;;\na.MP4;12,5;1.300;Lens / I&A\n",
        "Study 7, exported today\n\nPhase,Stop,Begin,File name,Notes\n"
        'Lens / I&A,"1,300.0",12.5,a,\nIncisión,12.5,0,a,"x,y"\n',
        "video,start,end,phase\na,0:00,0:12.5,Incisión\na,00:00:12.500,21:40,Lens / I&A\n",
        "video,start,end,phase\na,12:00:00 AM,12.5 s,Incisión\na,0m12.5s,12:21:40 AM,Lens / I&A\n",
        "video,Start (ms),End (ms),phase\na,0,12500,Incisión\na,12500,1300000,Lens / I&A\n",
        "video,start,duration,phase\na,0,12.5,Incisión\na,12.5,1287.5,Lens / I&A\n",
        "video,start,phase\na,0,Incisión\na,12.5,Lens / I&A\na,1300,\n",
        "video,time,phase\na,0,Incisión\na,12.5,Lens / I&A\na,1300,n/a\n",
        "video,start_frame,end_frame,phase\na,0,124,Incisión\na,125,12999,Lens / I&A\n",
        "video,start_frame,end_frame,phase\na,0,125,Incisión\na,125,13000,Lens / I&A\n",
        "video,First frame,Last frame,phase\na,1,125,Incisión\na,126,13000,Lens / I&A\n",
        "video;start_frame;end_frame;phase\na;0;124;Incisión\na;125;12.999;Lens / I&A\n",
        CLEAN + CLEAN,
        CLEAN + "Total,,1312.5,\n",
    ],
)
def test_every_spelling_gives_the_same_labels(read, content):
    assert phases(read(content, source_fps=10)) == EXPECTED


def test_a_workbook_with_a_title_merged_cells_and_time_cells(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes, with no table"])
    sheet = book.create_sheet("Labels")
    for row in (
        ["Phases"],
        [],
        ["Video", "Start", "End", "Phase"],
        [7, 0, datetime.time(0, 0, 12, 500_000), "Incisión"],
    ):
        sheet.append(row)
    sheet.append([None, 12.5, datetime.timedelta(seconds=1300), "Lens / I&A"])
    sheet.merge_cells("A4:A5")
    book.save(tmp_path / "labels.xlsx")
    assert phases(read_labels(Location.of(tmp_path)), "7") == EXPECTED


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("a,0,10,X\na,8,20,Y", r"labels.csv line 3: 'Y' overlaps 'X' of labels.csv line 2"),
        ("a,0,10,X\n\na,20,15,Y", "line 4: it ends before it starts"),
        ("a,0,soon,X", "line 2: 'soon' is not a time"),
        ("a,,10,X", "line 2: '' is not a time"),
        ("a,-1,10,X", "line 2: '-1' is not a time"),
        ("a,0,inf,X", "line 2: 'inf' is not a time"),
        ("a,0,1:75,X", "line 2: '1:75' is not a time"),
        ('a,0,"1,234",X', "line 2: the comma in '1,234' may mark decimals or thousands"),
        ("a,0,12,5,X", "line 2 has more cells than the header"),
        ('a,0,10,"X\na,10,20,Y', "after line 1; check its quotation marks"),
        ("a,0,5,X\na,5,10,Z\n,10,20,Y", "line 4 names no video"),
        (",0,10,X\na,10,20,Y", "line 2 names no video"),
        ("a,0,9e9,X", "48 hours"),
        ("", "has a header but no labels"),
        ("a,0,10,", "has a header but no labels"),
        ("a,0,10,X\na,10,20,#REF!", "line 3: #REF! is a spreadsheet's error"),
    ],
)
def test_a_wrong_row_is_named_by_file_and_line(read, rows, message):
    with pytest.raises(SurglakeError, match=message):
        read(f"video,start,end,phase\n{rows}\n")


def test_a_file_with_no_header_is_refused(read):
    with pytest.raises(SurglakeError, match=r"labels\.csv has no header"):
        read("a,0,10,X\n")


def test_an_end_column_that_is_not_understood_is_not_ignored(read):
    with pytest.raises(SurglakeError, match="'Ende' holds end times"):
        read("video,start,Ende,phase\na,0,10,X\n")


def test_ids_that_a_spreadsheet_made_decimal(read):
    assert phases(read("video,start,end,phase\n7.0,0,1,2.0\n7,1,2,3\n"), "7") == [(0, 1, "2"), (1, 2, "3")]


def test_rows_may_name_images(read):
    found = read("filename,label\na/f_0.jpg,X\na/f_25.jpg,Y\nb/f_0.jpg,Y\nb/f_25.jpg,Y\n", source_fps=25)
    assert (phases(found), phases(found, "b")) == ([(0, 1, "X"), (1, 2, "Y")], [(0, 2, "Y")])


def test_near_duplicate_names_are_reported_with_their_line(read):
    names = ["Lens removal", "Lens removal", "lens_removal", "Lens remval", "Suture 1", "Suture 2"]
    found = read(
        "video,start,end,phase\n" + "".join(f"a,{n},{n + 1},{name}\n" for n, name in enumerate(names))
    )
    assert found.phases == ["Lens removal", "Lens remval", "Suture 1", "Suture 2"]
    merged, suspected = found.warnings
    assert merged == "labels.csv line 4: 'lens_removal' was read as 'Lens removal'"
    assert suspected.startswith("labels.csv line 5: 'Lens remval' is very like 'Lens removal'")


def test_phase_ids_can_be_named(read):
    found = read(
        "frame,phase\n0,1\n1,1\n2,0\n", "a.csv", source_fps=1, phase_names={"0": "Close", "1": "Open"}
    )
    assert phases(found) == [(0, 2, "Open"), (2, 3, "Close")]


def test_frame_numbers_need_a_rate(read):
    with pytest.raises(SurglakeError, match="option `source_fps"):
        read("frame,phase\n0,X\n1,X\n2,Y\n", "a.csv")


@given(
    names=st.lists(st.sampled_from(["X", "Y", "Z"]), min_size=3, max_size=40),
    stride=st.sampled_from([1, 5, 25]),
    first=st.sampled_from([0, 1]),
)
def test_per_frame_labels_each_last_one_step(tmp_path_factory, names, stride, first):
    path = tmp_path_factory.mktemp("labels") / "a_labels.tsv"
    path.write_text(
        "Frame\tPhase\n" + "".join(f"{first + n * stride}\t{name}\n" for n, name in enumerate(names))
    )
    found = read_labels(Location.of(path), IngestSettings(source_fps=25))
    assert found.videos["a"].duration_s == pytest.approx(len(names) * stride / 25)
    middles_s = [(n + 0.5) * stride / 25 for n in range(len(names))]
    assert [name for t in middles_s for start, end, name in phases(found) if start <= t < end] == names


def test_missing_samples_stay_unlabelled(read):
    found = read("time_s,phase,confidence\n0,X,1\n1,X,1\n2,X,1\n6,X,1\n7,Y,1\n", "a.csv")
    assert phases(found) == [(0, 3, "X"), (6, 7, "X"), (7, 8, "Y")]


@pytest.mark.parametrize(
    ("cells", "seconds"),
    [
        (["1,234", "2,5"], [1.234, 2.5]),
        (["1,234", "2.5"], [1234, 2.5]),
        (["1.234", "2,5"], [1234, 2.5]),
        (["1.234", "2"], [1.234, 2]),
        (["1\u00a0234,5", "0,125"], [1234.5, 0.125]),
        (["1,234,567", "1e2"], [1234567, 100]),
        (["90:00", "1:02:03,5"], [5400, 3723.5]),
    ],
)
def test_a_files_other_numbers_settle_what_a_mark_means(cells, seconds):
    assert parse_times(cells, 1.0, decimal_mark(cells))[0].tolist() == seconds
