"""What `evaluate` must say beside its scores, and where; and a lake that it cannot write to."""

import csv
import json
import os
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from typer.testing import CliRunner

from surglake.ingestion import ingest
from surglake.lake import Lake
from surglake.reporting.field_files import write_field_files
from surglake.reporting.report import FORMATS, write_result
from surglake.scoring import score_model
from surglake.storage import Location
from surglake.upkeep.datasets import remove_dataset
from surglake.upkeep.phase_names import rename_phase
from surglake_cli.app import app
from surglake_schemas.procedures import CHOLEC80_PHASES
from surglake_schemas.records import Interval, video_key
from surglake_schemas.settings.ingest import IngestSettings
from surglake_schemas.tables import FEATURES, PREDICTIONS, SIGNATURES, VIDEOS
from tests.scored_lake import TRUTH, add_model, add_videos, switching_at

ANSWERS = dict.fromkeys("ab", switching_at(20, 40))


@pytest.fixture
def lake(lake):
    add_videos(lake, {"a": "test", "b": "test"})
    add_videos(lake, {"x": "train", "y": "test"}, "home")
    return lake


@pytest.fixture
def copied(phantom_lake, tmp_path):
    return Lake(shutil.copytree(phantom_lake.root.path, tmp_path / "copy"))


def trained_on_x(lake):
    seen = {"trained_on": {video_key("home", "x"): ""}, "content_hashes": ["x"]}
    return add_model(lake, "m", ANSWERS, home="home", table_versions=lake.table_versions(VIDEOS), **seen)


def give_patients(lake, **patients):
    lake.save_videos([replace(video, patient=patients[video.video_id]) for video in lake.videos()])


def test_a_patient_from_another_datasets_training_is_a_leak(lake):
    give_patients(lake, x="P-017", a="p17", y="P18", b="P18")
    model = trained_on_x(lake)
    expected = [
        "m@1 was trained or validated on a video with the patient id of a, so its scores are too high."
    ]
    assert score_model(lake, model, "d").figures["warnings"] == expected
    remove_dataset(lake, "home")
    assert score_model(lake, model, "d").figures["warnings"] == expected


def test_a_copy_that_was_encoded_again_is_a_leak(lake):
    lake.rows.replace(
        SIGNATURES, [{"content_hash": v, "footage": f} for v, f in zip("xab", "xax", strict=True)]
    )
    assert list(score_model(lake, trained_on_x(lake), "d").runs[0].leaks) == ["b"]


def test_a_leak_goes_wherever_the_scores_go(lake, tmp_path):
    result = score_model(lake, add_model(lake, "m", ANSWERS, content_hashes=["b"]))
    write_field_files(result, lake.videos("d"), Location.of(tmp_path))
    for suffix in FORMATS:
        write_result(result, tmp_path / f"scores{suffix}")
    for name in ("warnings.txt", *(f"scores{suffix}" for suffix in FORMATS)):
        assert "m@1 was trained or validated on b, so" in (tmp_path / name).read_text()
    rows = csv.DictReader((tmp_path / "scores.csv").read_text().splitlines())
    assert {row["video"]: bool(row["warning"]) for row in rows} == {"a": False, "b": True, "": True}
    stored = lake.sql("SELECT DISTINCT video_id, warning FROM metrics ORDER BY 1 NULLS LAST")["warning"]
    assert stored.to_pylist() == [
        None,
        "m@1 was trained or validated on this video, so its scores are too high.",
        "m@1 was trained or validated on 1 of the 2 videos, so its scores are too high.",
    ]


def test_a_labelled_phase_that_the_model_lacks_is_said(lake):
    model = add_model(lake, "m", ANSWERS)
    lake.labels.correct("d", "a", [*TRUTH[:2], Interval(40, 60, "Drain")], "Ann", 1)
    result = score_model(lake, model)
    assert result.summary["accuracy"] == pytest.approx(5 / 6)
    assert "m@1 has no phase 'Drain'" in result.figures["warnings"][0]


def test_a_published_protocol_outlasts_a_rename(lake):
    truth = [Interval(0, 30, CHOLEC80_PHASES[0]), Interval(30, 60, CHOLEC80_PHASES[1])]
    add_videos(lake, {"a": "test"}, "c", CHOLEC80_PHASES, truth)
    add_model(lake, "m", {"a": switching_at(35)}, "c", CHOLEC80_PHASES)
    rename_phase(lake, "c", "Preparation", "Access")
    described = score_model(lake, "m", protocol="cholec80-relaxed").figures
    assert described["summary"]["accuracy"] == 1 and "Access" in described["models"][0]["per_phase"]


def test_a_test_video_that_failed_at_ingest_is_unscored(copied, phantom_folder, tmp_path):
    source = shutil.copytree(phantom_folder, tmp_path / "source")
    (source / "videos/eye06.mp4").write_bytes(b"not a video")
    with (source / "splits.csv").open("a") as splits:
        splits.write("eye06,test\n")
    assert list(ingest(copied, Location.of(source), "phantom", IngestSettings()).failed) == ["eye06"]
    for split, unscored in {"test": ["eye06"], "all": ["eye06"], "val": []}.items():
        words = ["evaluate", "phases", "--split", split, "--lake", copied.root.uri, "--json"]
        done = CliRunner().invoke(app, words)
        assert (json.loads(done.stdout)["unscored"], done.exit_code) == (unscored, len(unscored))


def test_a_read_only_lake_is_scored_and_left_alone(copied, tmp_path):
    def listing():
        return {path: path.stat().st_mtime_ns for path in (root, *root.rglob("*"))}

    root, expected = Path(copied.root.path), score_model(copied, "phases").summary
    bundle = copied.models.get("phases")
    retuned = bundle.manifest.model_copy(update={"settings": bundle.manifest.settings | {"seed": 9}})
    replace(bundle, manifest=retuned).export(Location.of(tmp_path / "exported"))
    for table in (FEATURES, PREDICTIONS):
        copied.samples.remove(table, "phantom", ["eye05"])
    before = listing()
    # Root obeys permissions only without this capability.
    unprivileged = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    words = [
        "evaluate",
        "phases",
        tmp_path / "exported",
        "--lake",
        root,
        "--json",
        "--out",
        tmp_path / "s.csv",
    ]
    subprocess.run(["chmod", "-R", "a-w", root], check=True)
    try:
        done = subprocess.run(
            [*unprivileged, sys.executable, "-m", "surglake_cli", *words], capture_output=True, text=True
        )
    finally:
        subprocess.run(["chmod", "-R", "u+w", root], check=True)
    assert done.returncode == 0 and "read-only" in done.stderr, done.stderr
    ours, exported = json.loads(done.stdout)["models"]
    assert ours["summary"] == exported["summary"] == pytest.approx(expected, abs=1e-4)
    assert listing() == before and (tmp_path / "s.csv").exists()
