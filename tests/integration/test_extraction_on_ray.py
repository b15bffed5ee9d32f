"""The stages of extraction on Ray Data, with a logical GPU. Run as a module, this file is the driver."""

import json
import os
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest

from surglake.lake import Lake
from surglake_schemas.tables import FAILURES, FEATURES
from tests.pretend_cards import environment_with
from tests.ray_nodes import ROOT
from tests.served import copy_of
from tests.unit.test_extraction_stages import assert_stored_as_one_pass_gives, extract


def flaky_network(notes, piece):
    """Its card fails at one piece and stays failed, as CUDA does. The next process dies once."""
    import ray

    notes = Path(notes)
    if piece.slot.video_id == "eye01" and piece.rows.start and not list(notes.glob("poisoned-*")):
        (notes / f"poisoned-{os.getpid()}").touch()
    if (notes / f"poisoned-{os.getpid()}").exists():
        raise RuntimeError("CUDA error: an illegal memory access was encountered")
    if list(notes.glob("poisoned-*")) and not (notes / "died").exists():
        (notes / "died").touch()
        os._exit(1)
    (notes / f"gpus-{len(ray.get_gpu_ids())}").touch()
    return {"vector": piece.pixels.reshape(len(piece.rows), -1)}


def crashing_network(notes, piece):
    os._exit(1)


def run_driver(network, phantom_lake, folder):
    lake, notes = copy_of(phantom_lake, folder), folder / "notes"
    notes.mkdir()
    lake.samples.remove(FEATURES, "phantom", lake.frames("phantom"))
    environment = os.environ | environment_with("ok", folder / "cards")
    command = [sys.executable, "-m", __name__, lake.root.uri, network.__name__, notes]
    done = subprocess.run(command, capture_output=True, text=True, cwd=ROOT, env=environment)
    return done, Lake(lake.root.uri), notes


@pytest.mark.acceptance
def test_a_failed_card_and_a_dead_worker_change_nothing_that_is_stored(phantom_lake, tmp_path):
    done, lake, notes = run_driver(flaky_network, phantom_lake, tmp_path)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout) == ["eye01", "eye02"]
    assert done.stderr.count("Trying again") == 1 and "illegal memory access" in done.stderr
    assert "core_worker" not in done.stderr and "deprecated" not in done.stderr
    assert (notes / "died").exists() and [note.name for note in notes.glob("gpus-*")] == ["gpus-1"]
    assert_stored_as_one_pass_gives(lake)


@pytest.mark.acceptance
def test_a_network_that_always_crashes_ends_the_job_and_fails_no_video(phantom_lake, tmp_path):
    done, lake, _ = run_driver(crashing_network, phantom_lake, tmp_path)
    assert done.returncode and "Extraction stopped" in done.stderr and "keeps dying" in done.stderr
    assert not len(lake.rows.read(FAILURES))


if __name__ == "__main__":
    from surglake.extraction import faults, frames
    from surglake_jobs.frame_pipeline import on_ray

    frames.FRAMES_PER_PIECE, faults.WAITS_S = 13, (1,)
    network = partial(globals()[sys.argv[2]], sys.argv[3])
    report = extract(Lake(sys.argv[1]), network, partial(on_ray, use_gpu=True))
    print(json.dumps(sorted(report.computed)))
