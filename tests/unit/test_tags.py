"""Tool tags: from sheets and from people, and what becomes of them."""

import numpy as np
import pytest

from surglake.lake.freshness import training_fingerprints
from surglake.timeline import tool_presence
from surglake.upkeep.datasets import remove_dataset
from surglake_schemas.errors import SurglakeError, UsageError
from surglake_schemas.records import Tag
from tests import case_folder
from tests.numbered_videos import write_video

source, run = case_folder.source, case_folder.run
SHEET = "video,time,Hook,Bag\na,1,1,0\na,4,0,1\nb,2,0,0\n"
TAGS = {
    "a": (Tag(1, "Bag", False), Tag(1, "Hook", True), Tag(4, "Bag", True), Tag(4, "Hook", False)),
    "b": (Tag(2, "Bag", False), Tag(2, "Hook", False)),
}


def presence(lake, video_id, tool):
    return tool_presence(lake.labels.read("d")[video_id], np.arange(6.0), [tool])[:, 0].tolist()


def test_a_tag_says_nothing_of_its_neighbours(lake, source, run):
    (source / "tags.csv").write_text(SHEET)
    assert run(dry_run=True).tags_changed == 3 and not lake.datasets()
    report = run()
    assert (report.ok, report.tags_changed, report.warnings) == (True, 3, [])
    assert lake.tags.read("d") == TAGS and lake.dataset().tools == ["Hook", "Bag"]
    assert presence(lake, "a", "Hook") == [-1, 1, -1, -1, 0, -1]
    again = run()
    assert (again.updated, again.tags_changed) == ([], 0)


@pytest.mark.parametrize(
    "text",
    [
        "Round 1\n\nVideo;Time (s);Hook;Bag;Notes\nA.mp4;1,0;x;0;dim\n;;;;\nA.mp4;4,0;no;YES;\nb;2;0;0;\n",
        "video_id\ttime_s\treason\tHook\tBag\nb\t2\tnew\t0\t0\na\t4\tnew\t0\t1\na\t1\tnew\t1\t0\na\t5\t\t\t\n",
        "case,time,Hook,Bag\na,0:01,1,0\na,0:04,0,1\nb,0:02,0,0\n",
        "video,time,Hook,Bag\na,1.2,TRUE,FALSE\na,3.9,FALSE,TRUE\nb,2,FALSE,FALSE\n",
        "video_id,time_s,tool,present\n"
        + "".join(f"{v},{t.time_s},{t.tool},{t.present}\n" for v, tags in TAGS.items() for t in tags),
    ],
)
def test_a_sheet_as_people_save_it_gives_the_same_tags(lake, source, run, text):
    (source / "round1.csv").write_text(text, "utf-16" if "\t" in text else "utf-8-sig")
    assert run().ok and lake.tags.read("d") == TAGS


def test_wrong_rows_are_named_and_stop_only_their_video(lake, source, run, tmp_path):
    run()
    wrong = {
        "a,3,2,0": "line 5: '2' under Hook is neither 0 nor 1",
        "a,99,1,0": "line 5: 99 s is after the end of a",
        "a,1,0,0": "disagree on Hook",
        "a,soon,1,0": "line 5",
    }
    for row, message in wrong.items():
        (sheet := tmp_path / "tags.csv").write_text(f"{SHEET}{row}\n")
        [problem] = run(sheet).problems
        assert message in problem and lake.tags.read("d") == {"b": TAGS["b"]}
    sheet.write_text(f"{SHEET}z,1,1,0\n")
    assert "'z' is not among the videos" in run(sheet).problems[0] and lake.tags.read("d") == TAGS


def test_doubtful_sheets_are_refused(lake, source, run, tmp_path):
    (sheet := tmp_path / "tags.csv").write_text(SHEET)
    with pytest.raises(UsageError, match="ingest them first"):
        run(sheet)
    (source / "cases.csv").write_text("case,time,smoker\na,3,1\nb,5,0\n")
    run()
    assert not lake.tags.read("d") and not lake.dataset().tools
    sheet.write_text("video,time,Hook,Bag\na,1,x,\na,4,,x\n")
    with pytest.raises(SurglakeError, match="absent or that nobody looked"):
        run(sheet)
    sheet.write_text(SHEET.replace("Hook,Bag", ",".join(lake.dataset().phases[:2])))
    with pytest.raises(SurglakeError, match="its columns name phases"):
        run(sheet)
    sheet.write_text(SHEET.replace("time", "frame"))
    assert "may count samples or its own frames" in run(sheet).problems[0]
    assert run(sheet, source_fps=1).ok and lake.tags.read("d") == TAGS


def test_a_folder_takes_back_only_its_own_tags_and_gives_way_to_a_person(lake, source, run, tmp_path):
    (source / "tags.csv").write_text(SHEET)
    run()
    lake.tags.save("d", "a", 1, {"hook": False}, "someone")
    lake.tags.save("d", "b", 5, {"Bag": True}, "someone")
    (source / "tags.csv").write_text("video,time,Hook,Bag\na,1,1,?\n")
    report = run()
    assert lake.tags.read("d") == {"a": (Tag(1, "Hook", False),), "b": (Tag(5, "Bag", True),)}
    assert [warning[:13] for warning in report.warnings] == ["2 frames lost", "1 frames keep"]
    for time_s in (2, 3):  # Each round is saved over the one before.
        (sheet := tmp_path / "round.csv").write_text(f"video,time,Hook\nc,{time_s},1\n")
        run(sheet)
    assert lake.tags.count("d") == {"a": 1, "b": 1, "c": 2}


def test_saving_replaces_one_frame(lake, source, run):
    run()
    assert lake.tags.name_tools("d", ["Hok", " bag", "Bag"]) == ["Hok", "bag"]
    lake.tags.save("d", "a", 2.0004, {"Hok": True, "bag": False}, "someone")
    versions = lake.sql("SELECT labelled_at FROM tool_tags")
    lake.tags.save("d", "a", 2, {"Hok": True, "bag": False}, "someone")
    assert lake.sql("SELECT labelled_at FROM tool_tags") == versions
    lake.tags.save("d", "a", 2, {"Hok": True}, "someone")
    assert lake.tags.name_tools("d", ["Clip"]) == ["Hok", "Clip"]
    assert lake.tags.rename_tool("d", "Hok", "Hook") == ["Hook", "Clip"]
    assert lake.tags.read("d") == {"a": (Tag(2, "Hook", True),)}
    for video_id, time_s, tool in [
        ("z", 1, "Hook"),
        ("a", 99, "Hook"),
        ("a", np.nan, "Hook"),
        ("a", 1, "Saw"),
    ]:
        with pytest.raises(UsageError):
            lake.tags.save("d", video_id, time_s, {tool: True}, "someone")
    lake.tags.save("d", "a", 2, {}, "someone")
    assert not lake.tags.read("d")


def test_a_new_rate_says_which_tags_it_strands(source, run):
    (source / "tags.csv").write_text(SHEET)
    run()
    (source / "tags.csv").unlink()
    assert [w for w in run(fps=0.5).warnings if "tagged" in w] == [
        "a: 1 tagged frames are not sampled at this rate. They stay, but teach nothing"
    ]


def test_a_video_with_only_tags_teaches_the_spotter(lake, source, run):
    write_video(source / "plain.mp4", 30, first=700)
    (source / "tags.csv").write_text("video,time,Hook\nplain,1,1\n")
    run()
    assert list(training_fingerprints(lake, "d", "backbone", {}, tools_only=True)) == ["plain"]


def test_tags_go_with_their_footage(lake, source, run):
    (source / "tags.csv").write_text(SHEET)
    run()
    (source / "tags.csv").unlink()
    write_video(source / "a.mp4", 30, first=700)
    assert "another video with this id" in run().failed["a"]
    assert run(replace=["a"]).ok and list(lake.tags.read("d")) == ["b"]
    remove_dataset(lake, "d")
    assert not lake.tags.read("d")


@pytest.mark.parametrize(
    ("rows", "hook"),
    [
        ("a,1,3,Hook", [-1, 1, 1, -1, -1, -1]),
        ("a,1,2,Hook\na,3,5,Bag", [-1, 1, 0, 0, 0, -1]),
        ("a,0,6,\na,1,3,Hook", [0, 1, 1, 0, 0, 0]),
    ],
)
def test_tool_rows_annotate_only_from_the_first_to_the_last(lake, source, run, rows, hook):
    (source / "tools.csv").write_text(f"video,start,end,tool\n{rows}\n")
    assert run().ok and presence(lake, "a", "Hook") == hook


def test_a_tool_with_a_time_and_no_end_is_refused(source, run):
    (source / "tools.csv").write_text("video,time,tool\na,1,Hook\n")
    assert "at that moment, or from then on" in run().failed["a"]
