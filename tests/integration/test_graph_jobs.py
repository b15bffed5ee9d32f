import json
import subprocess
import sys
from collections import defaultdict
from dataclasses import replace

import numpy as np
import pytest

from surglake.graphs.static import graph_from_mask
from surglake.lake.freshness import expected_fingerprints
from surglake.lake.stored_graphs import graph_columns
from surglake.phantom import PHASES, write_phantom
from surglake_schemas.manifest import Manifest
from surglake_schemas.records import Interval, Labels
from surglake_schemas.tables import FRAMES, SCENE_GRAPHS
from tests.graph_chain import load


def test_the_graph_views_of_real_cadis_masks_match_the_expected_file(lake, test_data):
    def surglake(*words):
        command = [sys.executable, "-m", "surglake_cli", *map(str, words), "--json", "--lake", str(lake.root)]
        return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)

    def file_name(row):
        return f"Video{int(row['video_id'].removeprefix('Video'))}_frame{row['frame_index']:06d}.png"

    surglake("ingest", test_data / "cadis-masks")
    surglake("extract", "graphs")
    found = defaultdict(lambda: {"area_px": {}, "edges": []})
    nodes = surglake("sql", "FROM graph_nodes")
    for row in nodes:
        found[file_name(row)]["area_px"][str(row["class_id"])] = row["area_px"]
    for row in surglake("sql", "FROM graph_edges ORDER BY class_a, class_b"):
        found[file_name(row)]["edges"].append([row["class_a"], row["class_b"]])
    assert found == json.loads((test_data / "cadis-masks-expected.json").read_text())
    assert len(nodes) == sum(len(graph["area_px"]) for graph in found.values())
    assert {row["class_name"] for row in nodes if row["class_id"] == 0} == {"Pupil"}


_TRAIN_AND_MEASURE = """
import sys
from surglake import Lake
from tests.graph_chain import train
train(Lake(sys.argv[1]), "gcn", "long", "dsg", epochs=1)
print(next(line.split()[1] for line in open("/proc/self/status") if line.startswith("VmHWM")))
"""


@pytest.mark.acceptance
def test_windows_of_fifty_eleven_minute_videos_train_in_under_2_gb(lake, tmp_path, pytestconfig):
    """The widest case: 17 classes, about 7 a frame, with Mask2Former's embeddings, and no video held out."""
    load(lake, write_phantom(tmp_path / "phantom", 1, 8, size=(64, 48), fps=1, mask_every_s=None))
    (template,), count, rng = lake.videos("phantom"), 660, np.random.default_rng(0)
    videos = [
        replace(template, video_id=f"v{n}", split="train", frame_count=count, duration_s=count)
        for n in range(50)
    ]
    grid = {"frame_index": np.arange(count), "time_s": np.arange(count, dtype=float)}
    slots = [lake.samples.slot(FRAMES, "phantom", video.video_id, video.fingerprint) for video in videos]
    lake.samples.commit(FRAMES, [slot.write([grid]) for slot in slots])
    lake.save_videos([*videos, replace(template, split="test")])
    phases = Labels(tuple(Interval(83 * n, 83 * (n + 1), name) for n, name in enumerate(PHASES)))
    lake.labels.ingest("phantom", {video.video_id: phases for video in videos})

    described = {"classes": list(map(str, range(17))), "network": {"embedding_width": 100}}
    manifest = Manifest(name="wide", kind="segmenter", settings={}, dataset="phantom", **described)
    source = lake.models.register(manifest, b"").id
    masks = rng.integers(0, 17, (count, 3, 3), dtype=np.uint8)
    columns = graph_columns([graph_from_mask(mask, embeddings=rng.random((17, 100))) for mask in masks])
    slots = [
        lake.samples.slot(SCENE_GRAPHS, "phantom", video_id, made_from, source)
        for video_id, made_from in expected_fingerprints(lake, SCENE_GRAPHS, "phantom", source).items()
    ]
    lake.samples.commit(SCENE_GRAPHS, [slot.write([{**grid, **columns}]) for slot in slots])

    command = [sys.executable, "-c", _TRAIN_AND_MEASURE, str(lake.root)]
    peak_gb = int(subprocess.check_output(command, cwd=pytestconfig.rootpath)) * 1024 / 1e9
    print(f"peak {peak_gb:.2f} GB")
    assert peak_gb < 2
