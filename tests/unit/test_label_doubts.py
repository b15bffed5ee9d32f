"""Tables that could be misread: each is read rightly, or refused with a remedy that works."""

import os
import random

import openpyxl
import pytest

from surglake.readers import read_labels
from surglake.storage import Location
from surglake_schemas.errors import SurglakeError
from surglake_schemas.settings.ingest import IngestSettings
from tests.numbered_videos import write_video

LENGTH_S = 900
TRUTH = [(0, 130, "Open"), (130, 645, "Work"), (645, 900, "Close")]
BY_MINUTE = [(0, 120, "Open"), (120, 660, "Work"), (660, 900, "Close")]
SPACED = [(0, 45, "Open"), (130, 175, "Work"), (645, 690, "Close")]


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    path = tmp_path_factory.mktemp("video") / "v.mp4"
    return write_video(path, LENGTH_S // 5, 0.2, options={"preset": "ultrafast"})


@pytest.fixture
def read(tmp_path, video):
    def read(text, name="labels.csv", videos=("op7",), **settings):
        for video_id in videos:
            if not (tmp_path / f"{video_id}.mp4").exists():
                os.link(video, tmp_path / f"{video_id}.mp4")
        if text:
            (tmp_path / name).write_text(text.replace(" / ", "\n"))
        return read_labels(Location.of(tmp_path), IngestSettings(**settings), predictions=False)

    return read


def phases(found, video_id="op7"):
    return [(round(a, 6), round(b, 6), name) for a, b, name, _ in found.videos[video_id].labels.phases]


def starts(header, *cells):
    return f"video;{header};phase / " + " / ".join(
        f"op7;{cell};{name}" for cell, (_, _, name) in zip(cells, TRUTH, strict=True)
    )


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (starts("Begin [mm.ss]", "0", "2.1", "10.45"), TRUTH),
        (starts("start_mm_ss", "0.00", "2.10", "10.45"), TRUTH),
        (starts("Start (min.s)", "0.00", "2.10", "10.45"), TRUTH),
        (" / ".join([starts("start", 0, 130, 645)] * 2), TRUTH),
        ('video;start;phase / op7;0:00;Open / """";2:10;Work / dito;10:45;Close', TRUTH),
        ("Fall;Open;Work;Close / op7;0:00;2:10;10:45", TRUTH),
        (starts("Start (min,sec)", "0,00", "2,10", "10,45"), TRUTH),
        (starts("start (hh.mm.ss)", "0.00.00", "0.02.10", "0.10.45"), TRUTH),
        (starts("start", "0", "0.00150463", "0.007465278"), TRUTH),
        (starts("start", "0", "0,001505", "0,007465"), TRUTH),
        (starts("start", "0", "1.50463E-03", "7.465278E-03"), TRUTH),
        (starts("start;end", "0;0.00150463", "0.00150463;0.007465278", "0.007465278;end"), TRUTH),
        (starts("from;to", "0:00;2:09", "2:10;10:44", "10:45;14:59"), TRUTH),
        (starts("start_s;end_s", "0;129", "130;644", "645;900"), TRUTH),
        (starts("start_min;end_min", "0;1", "2;10", "11;14"), BY_MINUTE),
        (starts("Timecode In", "00:00:00:00", "00:02:10:00", "00:10:45:00"), TRUTH),
        (starts("start;Durée (s)", "0;45", "130;45", "645;45"), SPACED),
        (starts("start;Laufzeit", "0;130", "130;515", "645;255"), TRUTH),
        (starts("start;Schluss", "0:00;2:10", "2:10;10:45", "10:45;15:00"), TRUTH),
        ("file,start,phase / op7.mp4,0,Open / ,130,Work / ,645,Close", TRUTH),
        ("Eingriff,start,phase / OP-07,0,Open / ,130,Work / ,645,Close", TRUTH),
        ("Case;Surgeon;Age;Open;Work;Skipped;Close / op7;Dr A;64;0:00;2:10;-;10:45", TRUTH),
        ("video,Open (s),Work (s),Close (s),End (s) / op7,0,130,645,900", TRUTH),
        ("video,Close start,Open start,Work start / op7,645,0,130", TRUTH),
        ("video,Open_start,Open_end,Work_start,Work_end / op7,0,45,130,175", SPACED[:2]),
    ],
)
def test_a_table_with_one_reading_is_read(read, text, expected):
    found = read(text)
    assert phases(found) == expected
    assert not [warning for warning in found.warnings if warning.startswith("op7")]


@pytest.mark.parametrize(
    ("text", "message", "old", "new", "expected"),
    [
        (starts("start", 0, 2, 11), "start_min", "start", "start_min", BY_MINUTE),
        (starts("time", 0, 2, 11), "start_min", "time", "start_min", BY_MINUTE),
        (starts("start;end", "0;2", "2;11", "11;15"), "start_min", "start", "start_min", BY_MINUTE),
        (starts("start", 0, 2, 11), "start_s", "start", "start_s", [(0, 2, "Open"), (2, 11, "Work")]),
        (starts("start", "0.00", "2.10", "10.45"), r"'start \(mm.ss\)'", "start", "start (mm.ss)", TRUTH),
        (starts("start", 0, 0.00125, 0.0075), "start_days", "start", "start_days", [(0, 108, "Open")]),
        (starts("start", "0:00", "0:02", "0:11"), r"'start \(hh:mm\)'", "start", "start (hh:mm)", BY_MINUTE),
        (starts("start", "0:00", "2.10", "10:45"), "line 3: '2.10' stands among", "2.10", "2:10", TRUTH),
        (starts("start", "0:00", "2:10", "11"), "line 4: '11' stands among", ";11", ";10:45", TRUTH),
        (starts("start", 0, 130, 64), "line 4: 'Close' starts at 64, before 'Work'", "64", "645", TRUTH),
        (starts("start", 0, 730, 645), "line 4: 'Close' starts at 645", "730", "130", TRUTH),
        (
            starts("start;Zeit", "0;0:45", "130;0:45", "645;0:45"),
            "'Zeit' may hold",
            "Zeit",
            "duration",
            SPACED,
        ),
        (starts("start;x", "0;45", "130;45", "645;45"), "name it note", ";x", ";note", TRUTH),
        (starts("start;slut", "0;45", "130;175", "645;690"), "duration or end", "slut", "end", SPACED),
        (
            starts("start;duration", "0:00;2", "2:00;9", "11:00;4"),
            "duration_s or duration_min",
            "duration",
            "duration_min",
            BY_MINUTE,
        ),
        (
            "video,Open,Work,Close / op7,2:10,10:45,15:00",
            "may be its start, its end or its duration.*'Open start'",
            "Open,Work,Close",
            "Open start,Work start,Close start",
            [(130, 645, "Open"), (645, 900, "Work")],
        ),
        ("video,start,end,phase / op7,0,15,All", "start_min", "start", "start_min", [(0, 900, "All")]),
        ("video,Open,Work,Close / op7,0:00,2:10,1:45", "do not rise", "1:45", "10:45", TRUTH),
        (
            "Nr,start,phase / 7,0,Open / 7,130,Work / 7,645,Close / 8,200,Open / 8,700,Work / 8,800,Close",
            "each value of the column 'Nr'.*name the column video",
            " / 8,200,Open / 8,700,Work / 8,800,Close",
            "",
            TRUTH,
        ),
    ],
)
def test_a_table_with_two_readings_is_refused_and_its_remedy_works(read, text, message, old, new, expected):
    with pytest.raises(SurglakeError, match=message):
        read(text)
    assert phases(read(text.replace(old, new)))[: len(expected)] == expected


@pytest.mark.parametrize(
    ("header", "cells", "zero"),
    [
        ("start", ["08:15", "08:17", "08:26"], "8:15"),
        ("start;end", ["13:58;14:00", "14:00;14:09", "14:09;14:13"], "1:58 PM"),
        ("start", ["23:38:30", "23:40:30", "23:49:30"], "2027-01-02 23:38:30"),
        ("start", ["09:15:10", "09:17:10", "09:26:10"], "09:15:10"),
        ("start", ["2:15 PM", "2:17 PM", "2:26 PM"], "14h15"),
        ("start", ["8.15", "8.17", "8.26"], "8.15"),
        ("start", ["01:00:00:00", "01:02:00:00", "01:11:00:00"], "01:00:00:00"),
    ],
)
def test_times_of_day_need_the_time_at_which_the_video_starts(read, header, cells, zero):
    with pytest.raises(SurglakeError, match="clock_at_start"):
        read(starts(header, *cells))
    cells = [f"{zero};{cells[0]}", *(f";{cell}" for cell in cells[1:])]
    assert phases(read(starts(f"clock_at_start;{header}", *cells))) == BY_MINUTE


@pytest.mark.parametrize("columns", ["start", "time", "start,end"])
@pytest.mark.parametrize("by_time", [False, True])
@pytest.mark.parametrize("theirs", [(9, 139, 654, 900), (0, 130, 600, 900)])
def test_two_annotators_are_not_merged(read, columns, by_time, theirs):
    rows = [(*interval, "Dr A") for interval in TRUTH]
    rows += [(theirs[n], theirs[n + 1], name, "B") for n, (_, _, name) in enumerate(TRUTH)]
    text = f"video,{columns},phase,Rated by / " + " / ".join(
        f"op7,{start}{f',{end}' if 'end' in columns else ''},{name},{who}"
        for start, end, name, who in (sorted(rows) if by_time else rows)
    )
    with pytest.raises(SurglakeError, match=r"column 'Rated by'.*only_rows\.ratedby="):
        read(text)
    assert phases(read(text, only_rows={"ratedby": "dr a"})) == TRUTH
    with pytest.raises(SurglakeError, match="no row with 'C'"):
        read(text, only_rows={"ratedby": "C"})


def test_minutes_that_all_end_below_60_may_be_minutes_and_seconds(read):
    text = "video,Start (min),phase / " + " / ".join(f"op7,{n}.{5 * n + 10},P{n}" for n in range(9))
    with pytest.raises(SurglakeError, match=r"'start \(mm.ss\)' or 'start \(decimal min\)'"):
        read(text)
    assert phases(read(text.replace("(min)", "(mm.ss)")))[1][0] == 75
    assert phases(read(text.replace("(min)", "(decimal min)")))[1][0] == 69


def test_a_column_of_other_cases_does_not_label_the_only_video(read):
    with pytest.raises(SurglakeError, match="'op8' is not among the videos"):
        read("Fall,start,phase / op8,0,Open / op8,130,Work")


@pytest.mark.parametrize(
    ("fps", "cell", "seconds"),
    [
        (25, "00:00:02:10", 2.4),
        (29.97, "00:10:00:15", (18_000 + 15) * 1.001 / 30),
        (29.97, "00:10:00;15", (17_982 + 15) * 1.001 / 30),
        (59.94, "00:01:00;04", 3600 * 1.001 / 60),
    ],
)
def test_a_timecodes_frames_count_at_the_videos_rate(read, fps, cell, seconds):
    text = f"video,start,end,phase / a,00:00:00:00,{cell},Open"
    with pytest.raises(SurglakeError, match="option `source_fps"):
        read(text, videos=[])
    assert phases(read(text, videos=[], source_fps=fps), "a")[0][1] == pytest.approx(seconds)


def test_timecodes_beside_their_video_with_included_ends(read, tmp_path):
    write_video(tmp_path / "a.mp4", 50, 10)
    found = read("start,end,phase / 00:00:00:00,00:00:01:09,X / 00:00:02:00,00:00:04:05,Y", "a.csv", [])
    assert phases(found, "a") == [(0, 2, "X"), (2, 4.5, "Y")]


def test_gaps_of_a_second_stay_where_rows_say_so(read):
    text = "video,start,end,phase / op7,0,99,X / op7,99,100, / op7,100,199,Y / op7,199,200, / op7,200,300,Z"
    assert phases(read(text)) == [(0, 99, "X"), (100, 199, "Y"), (200, 300, "Z")]


def clock(seconds):
    return f"{seconds // 60}:{seconds % 60:02d}"


@pytest.mark.parametrize("seed", range(30))
def test_sound_tables_raise_no_alarm(read, seed):
    """Partly labelled, in any order, and with columns that mean something else."""
    rng = random.Random(seed)
    videos, has_ends = ["op7", "op8", "op9"][: rng.randint(1, 3)], rng.random() < 0.5
    write = rng.choice([str, clock, lambda seconds: f"{seconds:.2f}"])
    extras = {
        "comment": lambda video_id, name: rng.choice(["", "bleeding", "see 4:12"]),
        "surgeon": lambda video_id, name: rng.choice("AB"),
        "annotator": lambda video_id, name: "A" if video_id == "op7" else "B",
        "difficulty": lambda video_id, name: rng.randint(1, 5),
        "confidence": lambda video_id, name: round(rng.random(), 2),
        "Age": lambda video_id, name: 64,
        "bloodLoss_ml": lambda video_id, name: rng.randint(0, 90),
        "labelled": lambda video_id, name: "2027-01-02 10:15",
        "source": lambda video_id, name: "Bern",
    }
    chosen, rows, expected = rng.sample(sorted(extras), 3), [], {}
    for video_id in videos:
        count, last_s = rng.randint(3, 7), rng.choice([200, LENGTH_S])
        edges = [0, *sorted(rng.sample(range(20, last_s, 5), count))]
        expected[video_id] = [(edges[n], edges[n + 1], f"P{n}") for n in range(count)]
        for start, end, name in expected[video_id]:
            times = [write(start), write(end)] if has_ends else [write(start)]
            rows.append([video_id, *times, name, *(extras[title](video_id, name) for title in chosen)])
        if not has_ends:
            expected[video_id][-1] = (edges[-2], LENGTH_S, name)
    if has_ends:
        rng.shuffle(rows)
    elif seed % 3:
        rows = rows[::-1] if seed % 3 == 1 else sorted(rows, key=lambda row: row[2])
    header = ["video", "start", *(["end"] if has_ends else []), "phase", *chosen]
    found = read("\n".join(",".join(map(str, row)) for row in [header, *rows]), videos=videos)
    assert ({video_id: phases(found, video_id) for video_id in videos}, found.warnings) == (expected, [])


def test_a_video_that_is_only_begun_is_sound_among_others(read):
    rows = [f"op{n},{start},{end},{name}" for n in (8, 9) for start, end, name in TRUTH]
    begun = ["op7,0,4,Open", "op7,4,9,Work", "op7,9,12,Open"]
    found = read(" / ".join(["video,start,end,phase", *rows, *begun]), videos=["op7", "op8", "op9"])
    assert phases(found)[-1] == (9, 12, "Open")


def test_rows_out_of_order_are_sound_where_other_videos_agree(read):
    text = "video,start,phase / op7,0,Open / op7,645,Close / op7,130,Work"
    with pytest.raises(SurglakeError, match="sort the rows by time"):
        read(text)
    assert phases(read(f"{text} / op8,0,Open / op8,99,Work / op8,500,Close", videos=["op8"])) == TRUTH


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("export.json", '[{"annotations": [{"result": []}]}]'),
        ("160.xml", "<annotations><tag/></annotations>"),
        ("op7.anvil", "<annotation/>"),
        ("op7.txt", "0:00 Open / 2:10 Work"),
        ("phases.parquet", "PAR1"),
        ("op7_Annotation_Instrument.csv", "0,1,0 / 1,1,0"),
        ("durations.csv", "video,Open,Work / op7,2:10,8:35"),
    ],
)
def test_a_file_that_looks_like_labels_and_is_not_read_is_named(read, tmp_path, name, text):
    (tmp_path / "README.txt").write_text("Recorded in 2026.\nAsk us about the phases.\n")
    (tmp_path / "op7.json").write_text('{"camera": "A", "fps": 25}')
    (tmp_path / "labels.csv").write_text(starts("start", 0, 130, 645).replace(" / ", "\n"))
    (warning,) = read(text, name).warnings
    assert name in warning and "README" not in warning and "op7.json" not in warning


def test_a_worksheet_that_is_not_read_is_named(read, tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes"])
    for title, header in (("op7", ["start", "phase"]), ("op8", ["Beginn", "Schritt"])):
        sheet = book.create_sheet(title)
        for row in (header, [0, "Open"], [130, "Work"]):
            sheet.append(row)
    book.save(tmp_path / "labels.xlsx")
    (warning,) = read("").warnings
    assert warning.startswith("labels.xlsx [op8] was left out")


@pytest.mark.parametrize(
    ("column", "ours", "theirs"),
    [("origin", "person", "model"), ("source", "labels", "model_labels"), ("source", "labels", "chole@12")],
)
@pytest.mark.parametrize("has_ends", [False, True])
def test_a_models_rows_stay_unlabelled(read, column, ours, theirs, has_ends):
    rows = [("op7", *TRUTH[n], who) for n, who in enumerate((ours, theirs, ours))] + [
        ("op8", *TRUTH[0], theirs)
    ]
    lines = [("video_id", "start_s", "end_s", "phase", column), *rows]
    text = "\n".join(",".join(map(str, line if has_ends else line[:2] + line[3:])) for line in lines)
    found = read(text)
    assert (list(found.videos), phases(found)) == (["op7"], [TRUTH[0], TRUTH[2]])
    assert "2 of its rows were left out" in found.warnings[0]


@pytest.mark.parametrize("mark", ["END", "End of surgery", "stop"])
def test_a_last_row_that_marks_the_end_is_no_phase(read, mark):
    found = read(starts("start", "0:00", "2:10", "10:45") + f" / op7;14:00;{mark}")
    assert phases(found) == [*TRUTH[:2], (645, 840, "Close")]


def test_times_of_day_without_a_colon_are_not_taken_for_seconds(read):
    with pytest.raises(SurglakeError, match="0755 may be seconds or times of day"):
        read(starts("start", "0755", "0757", "0806"))
    assert phases(read(starts("clock_at_start;start", "0755;0755", ";757", ";0806"))) == BY_MINUTE
    assert phases(read(starts("start", "0000", "0130", "0645"))) == TRUTH


def test_a_few_times_that_may_be_minutes_dot_seconds_are_refused(read):
    with pytest.raises(SurglakeError, match=r"mm\.ss"):
        read(starts("start (min)", 0, "2.10", "10.45"))
    assert phases(read(starts("start (min)", 0, 2.5, 10.75)))[1] == (150, 645, "Work")


def test_a_second_column_of_phases_is_not_passed_over(read):
    rows = "video;start;phase;phase2 / op7;0;Open;{} / op7;130;Work;{} / op7;645;Close;{}"
    with pytest.raises(SurglakeError, match="'phase' and 'phase2' label it differently"):
        read(rows.format("Open", "Open", "Close"))
    assert "and not 'phase2'" in read(rows.format("A", "A", "B")).warnings[0]
    assert not read(rows.format("open", "Work", "")).warnings
