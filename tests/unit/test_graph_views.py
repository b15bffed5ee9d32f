import itertools
from collections import defaultdict

import numpy as np
import pytest

from surglake.graphs.static import graph_from_mask
from surglake.lake.freshness import expected_fingerprints
from surglake.lake.stored_graphs import graph_columns
from surglake.masks import decode_mask
from surglake.phantom import ANATOMY, CLASSES, write_phantom
from surglake_schemas.manifest import Manifest
from surglake_schemas.tables import GROUND_TRUTH, MASKS, SCENE_GRAPHS
from tests.graph_chain import extract, load
from tests.graph_references import graph_by_dilation


@pytest.fixture
def graphed(lake, tmp_path):
    extract(load(lake, write_phantom(tmp_path / "phantom", 2, 24, size=(64, 48), fps=1)), None)
    return lake


def test_tool_contacts_are_the_runs_found_in_the_masks(graphed):
    seconds = defaultdict(list)
    for video_id, masks in graphed.current(MASKS, "phantom", GROUND_TRUTH).items():
        for time_s, png in enumerate(masks.read()["png"].to_pylist()):
            for a, b in graph_by_dilation(decode_mask(png))[1]:
                if a < len(ANATOMY) <= b:
                    seconds[video_id, CLASSES[b], CLASSES[a]].append(time_s)
    expected = []
    for key, times in seconds.items():
        for _, run in itertools.groupby(enumerate(times), lambda pair: pair[1] - pair[0]):
            inside = [time_s for _, time_s in run]
            expected.append((*key, inside[0], inside[-1] + 1, len(inside)))
    rows = graphed.sql(
        "SELECT video_id, tool, target, start_s, end_s, duration_s FROM tool_contacts"
    ).to_pylist()
    assert len(expected) > len(seconds)
    assert sorted(tuple(row.values()) for row in rows) == sorted(expected)


def test_a_view_shows_the_fullest_source_of_each_video(graphed):
    def add(name, video, samples):
        manifest = Manifest(
            name=name,
            kind="segmenter",
            settings={},
            dataset="other",
            classes=["Eye", "Tool's"],
            instrument_class_ids=[1],
        )
        source = graphed.models.register(manifest, b"").id
        rows = {"frame_index": range(samples), "time_s": range(samples)}
        made = expected_fingerprints(graphed, SCENE_GRAPHS, "phantom", source)[video.video_id]
        slot = graphed.samples.slot(SCENE_GRAPHS, "phantom", video.video_id, made, source)
        graphs = graph_columns([graph_from_mask(np.uint8([[0, 1]]))] * samples)
        graphed.samples.commit(SCENE_GRAPHS, [slot.write([{**rows, **graphs}])])

    first, second = graphed.videos("phantom")
    add("tied", first, first.frame_count)
    add("older", second, second.frame_count + 1)
    add("newer", second, second.frame_count + 1)
    for view in ("graph_nodes", "graph_edges", "tool_contacts"):
        shown = graphed.sql(f"SELECT DISTINCT video_id, source FROM {view} ORDER BY ALL")
        assert shown["source"].to_pylist() == [GROUND_TRUTH, "newer@1"]
        assert len(graphed.sql(f"SELECT DISTINCT source FROM all_{view}")) == 4
    contacts = graphed.sql("SELECT tool, target FROM tool_contacts WHERE video_id = 'eye02'")
    assert contacts.to_pylist() == [{"tool": "Tool's", "target": "Eye"}]


def test_a_replaced_videos_graphs_are_gone(graphed):
    graphed.samples.remove(MASKS, "phantom", ["eye01"])
    for view in ("graph_nodes", "all_graph_edges", "tool_contacts", "graph_sources"):
        assert graphed.sql(f"SELECT DISTINCT video_id FROM {view}")["video_id"].to_pylist() == ["eye02"]


def test_the_views_of_an_empty_lake_are_empty(lake):
    assert [len(lake.sql(f"FROM {view}")) for view in ("graph_nodes", "graph_edges", "tool_contacts")] == [
        0,
        0,
        0,
    ]
