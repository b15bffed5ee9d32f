"""The stages of extraction on Ray Data, with a logical GPU. Run as a module, this file is the driver."""

import json
import os
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest

from surglake.lake import Lake
from surglake_schemas.tables import FEATURES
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


@pytest.mark.acceptance
def test_a_failed_card_and_a_dead_worker_change_nothing_that_is_stored(phantom_lake, tmp_path):
    lake, notes = copy_of(phantom_lake, tmp_path), tmp_path / "notes"
    notes.mkdir()
    lake.samples.remove(FEATURES, "phantom", lake.frames("phantom"))
    environment = os.environ | environment_with("ok", tmp_path / "cards")
    command = [sys.executable, "-m", "tests.integration.test_extraction_on_ray", lake.root.uri, notes]
    done = subprocess.run(command, capture_output=True, text=True, cwd=ROOT, env=environment)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout) == ["eye01", "eye02"]
    assert done.stderr.count("Trying again") == 1 and "illegal memory access" in done.stderr
    assert (notes / "died").exists() and [note.name for note in notes.glob("gpus-*")] == ["gpus-1"]
    assert_stored_as_one_pass_gives(Lake(lake.root.uri))


if __name__ == "__main__":
    from surglake.extraction import frames
    from surglake_jobs.frame_pipeline import on_ray

    frames.FRAMES_PER_PIECE = 13
    report = extract(Lake(sys.argv[1]), partial(flaky_network, sys.argv[2]), partial(on_ray, use_gpu=True))
    print(json.dumps(sorted(report.computed)))
