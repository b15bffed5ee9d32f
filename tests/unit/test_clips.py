"""`surglake clips`, and `predict` on several videos."""

import csv
import json
import shutil
from pathlib import Path

import pytest
from typer.testing import CliRunner

from surglake import load_model
from surglake.inference.parts import predict_parts
from surglake.ingestion import ingest
from surglake.storage import Location
from surglake.video.cutting import cut_clip
from surglake_cli.app import app
from surglake_schemas.errors import UsageError
from surglake_schemas.records import Interval, Labels
from surglake_schemas.settings.ingest import IngestSettings
from tests.numbered_videos import decode_all, number_in, write_video

LABELS = """video,start_frame,end_frame,phase
a,0,36,Open
a,37,61,Clip and cut
a,62,80,Open
a,81,99,Clip and cut
b,0,99,Open
"""


def run(lake, *words, code=0):
    arguments = [*map(str, words), "--lake", lake.root.uri, "--json"]
    result = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert result.exit_code == code, result.output
    return json.loads(result.stdout)


@pytest.fixture
def cases(lake, tmp_path):
    for first, name in ((1, "a"), (1001, "b")):
        write_video(tmp_path / f"videos/{name}.mp4", 100, 25, first=first)
    (tmp_path / "videos/labels.csv").write_text(LABELS)
    assert not ingest(lake, Location.of(tmp_path / "videos"), "d", IngestSettings()).failed

    def clips(*words, code=0):
        """By file name: the numbers that its frames show."""
        written = run(lake, "clips", *words, "--out", tmp_path / "out", code=code)["written"]
        return {
            Path(clip["file"]).name: [
                number_in(f.to_ndarray(format="rgb24")) for f in decode_all(clip["file"])
            ]
            for clip in written
        }

    return clips


def test_a_phase_is_cut_from_its_first_labelled_frame_to_its_last(cases):
    assert cases("--phase", "clip and CUT", "--reveal") == {
        "a_Clip-and-cut_1.48s-2.48s_revealed.mp4": list(range(38, 63)),
        "a_Clip-and-cut_3.24s-4s_revealed.mp4": list(range(82, 101)),
    }
    assert list(cases("b", "--phase", "Open", "--margin-s", 9, "--reveal").values()) == [
        list(range(1001, 1101))
    ]
    with pytest.raises(UsageError, match="phases: Open, Clip and cut"):
        cases("--phase", "Suture")


def test_a_query_gives_stretches_or_chooses_cases(cases):
    found = cases(
        "--query", "SELECT video_id, 1 AS start_s, 1.2 AS end_s, 'm@1' AS source FROM videos", "--reveal"
    )
    assert found == {
        "a_1s-1.2s_unconfirmed_revealed.mp4": list(range(26, 31)),
        "b_1s-1.2s_unconfirmed_revealed.mp4": list(range(1026, 1031)),
    }
    assert list(cases("--query", "SELECT 'b' AS video_id", "--phase", "Open")) == ["b_Open_0s-4s.mp4"]
    for query, problem in (
        ("FROM videos", "no column start_s or end_s"),
        ("SELECT 'a' AS video_id, 2 AS start_s, 1 AS end_s", "from 2 to 1 s"),
        ("SELECT 'a' AS video_id, '0:01' AS start_s, 2 AS end_s", "numbers of seconds"),
        ("SELECT 'z' AS video_id, 1 AS start_s, 2 AS end_s", "'z', which is not"),
    ):
        with pytest.raises(UsageError, match=problem):
            cases("--query", query)


def test_what_is_out_of_body_is_black_unless_revealed(cases, lake):
    lake.labels.ingest("d", {"b": Labels((Interval(0, 4, "Open"),), out_of_body=(Interval(0, 4),))})
    assert cases("b", "--phase", "Open") == {"b_Open_0s-4s.mp4": [0] * 100}


def test_a_missing_source_fails_alone_and_is_found_in_its_new_folder(cases, tmp_path):
    (tmp_path / "archive").mkdir()
    (tmp_path / "videos/a.mp4").rename(tmp_path / "archive/renamed.mp4")
    assert list(cases("--phase", "Open", code=1)) == ["b_Open_0s-4s.mp4"]
    assert len(cases("--phase", "Open", "--source", tmp_path / "archive")) == 3


def test_predict_takes_a_folder_and_one_bad_file_stops_nothing(phantom_lake, phantom_folder, tmp_path):
    for name in ("eye01", "eye02"):
        (tmp_path / "in" / name).mkdir(parents=True)
        shutil.copy(phantom_folder / f"videos/{name}.mp4", tmp_path / "in" / name / "a.mp4")
    (tmp_path / "in/broken.mp4").write_bytes(b"no video")
    predict = ["predict", "--model", "phases"]
    found = run(phantom_lake, *predict, tmp_path / "in", "--out", tmp_path / "each", code=1)
    assert [entry["video"] for entry in found] == ["eye01_a", "eye02_a"]
    run(phantom_lake, *predict, tmp_path / "in/eye02/a.mp4", "--out", tmp_path / "alone.csv")
    assert (tmp_path / "each/eye02_a.csv").read_text() == (tmp_path / "alone.csv").read_text()

    run(phantom_lake, *predict, *tmp_path.glob("in/*/a.mp4"), "--out", tmp_path / "all.csv")
    rows, alone = (list(csv.DictReader((tmp_path / name).open())) for name in ("all.csv", "alone.csv"))
    assert [row for row in rows if row.pop("video") == "eye02_a"] == alone
    with pytest.raises(UsageError, match="--out FOLDER --format vtt"):
        run(phantom_lake, *predict, tmp_path / "in", "--out", "all.vtt")


def test_parts_are_predicted_as_one_surgery(phantom_lake, phantom_folder, tmp_path):
    video, model = Location.of(phantom_folder / "videos/eye01.mp4"), load_model("phases", phantom_lake)
    parts = [Location.of(tmp_path / f"case_part{n}.mp4") for n in (1, 2)]
    cut_clip([video], 0, 20.4, parts[0])
    cut_clip([video], 20.4, 999, parts[1])
    whole, joined = model.predict(video), predict_parts(model, parts)
    assert joined.times_s.tolist() == whole.times_s.tolist()
    assert (joined.phase_ids == whole.phase_ids).mean() > 0.9
    assert [entry["video"] for entry in run(phantom_lake, "predict", tmp_path, "--model", "phases")] == [
        "case"
    ]
