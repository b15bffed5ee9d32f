"""Ingest in pieces, interrupted, several at once, and as a command."""

import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from surglake.ingestion import ingest, pipeline
from surglake.lake import Lake
from surglake.scheduling import map_in_batches
from surglake.status import lake_status
from surglake.storage import Location
from surglake_cli.advice import next_command, next_for_dataset
from surglake_schemas.settings.ingest import IngestSettings
from tests import case_folder
from tests.case_folder import HEADER, shown, splits
from tests.numbered_videos import write_video

source, run = case_folder.source, case_folder.run


def test_a_long_video_is_shared_between_tasks(lake, run, tmp_path, monkeypatch):
    write_video(tmp_path / "d/a.mp4", 300)
    monkeypatch.setattr(pipeline, "_PIECE_LIMITS_S", (0.004, 0.004))
    run(mapper=lambda function, items: map(function, reversed(items)))
    assert len(lake.frames("d")["a"].files) > 3
    assert shown(lake, "a") == list(range(0, 300, 5))


def test_an_interrupted_run_keeps_finished_videos_and_ends_as_a_clean_one(lake, source, run, tmp_path):
    calls = []

    def interrupted(function, items):
        calls.append(items)
        for position, item in enumerate(reversed(items)):
            if len(calls) == 2 and position == 1:
                raise KeyboardInterrupt
            yield function(item)

    with pytest.raises(KeyboardInterrupt):
        run(mapper=interrupted)
    assert run().added == ["a", "b"]
    clean = Lake(tmp_path / "clean")
    ingest(clean, Location.of(source), "d", IngestSettings())
    assert splits(lake) == splits(clean)


def test_simultaneous_ingests_leave_each_video_once(lake, tmp_path):
    for seed in range(6):
        write_video(tmp_path / f"all/v{seed}.mp4", 15, seed=seed)
    for first in range(4):
        (folder := tmp_path / f"part{first}").mkdir()
        for seed in range(first, first + 3):
            shutil.copy(tmp_path / f"all/v{seed}.mp4", folder)
        (folder / "labels.csv").write_text(
            HEADER + "".join(f"v{n},0,3,P{n}\n" for n in range(first, first + 3))
        )

    def load(first):
        return ingest(Lake(lake.root), Location.of(tmp_path / f"part{first}"), "d", IngestSettings())

    with ThreadPoolExecutor(4) as pool:
        assert all(report.ok for report in pool.map(load, range(4)))
    counts = lake.sql(
        "SELECT (FROM videos SELECT count(*)), (FROM frames SELECT count(*)), count(*) FROM phase_labels"
    )
    assert [column[0].as_py() for column in counts.columns] == [6, 18, 6]
    assert sorted(lake.dataset("d").phases) == [f"P{n}" for n in range(6)]
    before = splits(lake)
    assert [load(first).frames_written for first in range(4)] == [0] * 4
    assert splits(lake) == before and None not in before.values()


def test_the_command_needs_no_torch_ray_or_pandas_for_a_small_job(source, lake):
    (source / "broken.mp4").touch()
    write_video(source / "é.mp4", 5, seed=9)
    ascii_locale = {**os.environ, "LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    program = (
        "import atexit, sys; atexit.register(lambda: print({'torch', 'ray', 'pandas'} & set(sys.modules)));"
        "from surglake_cli.app import main; main()"
    )
    command = [sys.executable, "-c", program, "ingest", source, "--json", "--lake", lake.root.uri]
    done = subprocess.run(command, capture_output=True, text=True, env=ascii_locale)
    assert done.returncode == 1 and "Failed: broken: broken.mp4 cannot be read" in done.stderr
    *report, imported = done.stdout.splitlines()
    assert (json.loads("".join(report))["added"], imported) == (["a", "b", "c", "é"], "set()")


def test_small_items_travel_together_and_large_ones_alone():
    items = [SimpleNamespace(cost_s=cost_s) for cost_s in [0.99] * 10 + [0.25] * 8]
    sizes = []

    def counting(function, bundles):
        sizes.extend(len(bundle.items) for bundle in bundles)
        return map(function, bundles)

    assert list(map_in_batches(counting, lambda item: item, items)) == items
    assert sizes == [1] * 10 + [4, 4]


def test_the_next_command_is_one_that_can_run(lake, source):
    ingest(lake, Location.of(source / "a.mp4"), "A", IngestSettings())
    assert next_command(lake, lake_status(lake)) == ["sql", "FROM videos"]
    ingest(lake, Location.of(source), "OR 3 (2026)", IngestSettings())
    expected = ["train", "backbone", "--dataset", "OR 3 (2026)", "--name", "OR-3-2026-backbone"]
    assert next_command(lake, lake_status(lake)) == next_for_dataset(lake, "OR 3 (2026)") == expected
