import shutil
from dataclasses import asdict

import av
import numpy as np
import pytest

import surglake
from surglake.extraction.features import extract_features
from surglake.extraction.predictions import extract_predictions
from surglake.ingestion import ingest
from surglake.lake import Lake
from surglake.scoring import score_model
from surglake.status import lake_status
from surglake.storage import Location
from surglake.training.plan import Request, make_plan
from surglake.training.runs import train
from surglake.video import sample_frames
from surglake_cli.advice import next_command
from surglake_schemas.errors import SurglakeError, UsageError
from surglake_schemas.records import Interval, Labels
from surglake_schemas.settings.ingest import IngestSettings
from surglake_schemas.tables import DATASETS, FRAMES, PREDICTIONS


@pytest.fixture
def copied(phantom_lake, tmp_path):
    return Lake(shutil.copytree(phantom_lake.root.path, tmp_path / "copy"))


def first(lake, split):
    return lake.videos("phantom", split)[0].video_id


def trained(lake, kind, name, **overrides):
    return train(lake, make_plan(lake, Request(kind, "phantom", name, "tiny", overrides)))


def stale(lake):
    status = lake_status(lake)
    tables = {
        (t.table, t.source.split("@")[0]): t.stale + t.missing for t in status.tables if t.stale + t.missing
    }
    return {model.model.split("@")[0] for model in status.models if model.stale}, tables


@pytest.mark.parametrize("name", ["phases", "graph"])
def test_predict_stream_and_lake_agree(phantom_lake, phantom_folder, name):
    model, same, count = surglake.load_model(name, phantom_lake), 0, 0
    for video_id, stored in phantom_lake.current(PREDICTIONS, "phantom", f"{name}@1").items():
        timeline = model.predict(phantom_folder / "videos" / f"{video_id}.mp4")
        same += sum(a == b for a, b in zip(timeline.names, stored.read()["phase"].to_pylist(), strict=True))
        count += len(timeline)
    assert same / count >= 0.99 and len(set(timeline.names)) > 3

    stream, answers = model.stream(), {}
    for sample in sample_frames(Location.of(phantom_folder / "videos" / f"{video_id}.mp4"), fps=5):
        answer = stream.push(sample.rgb, 100 + sample.time_s)
        answers[answer.frame_index] = answer.phase
    assert np.mean(np.array(list(answers.values())) == timeline.names) >= 0.98


def test_an_exported_folder_needs_no_lake(phantom_lake, phantom_folder, tmp_path):
    phantom_lake.models.get("phases").export(Location.of(tmp_path / "exported"))
    video = next((phantom_folder / "videos").iterdir())
    exported = surglake.load_model(tmp_path / "exported", tmp_path / "no-lake").predict(video)
    assert np.array_equal(
        exported.probabilities, surglake.load_model("phases", phantom_lake).predict(video).probabilities
    )
    assert {path.suffix for path in (tmp_path / "exported").rglob("*.*")} == {".json", ".safetensors"}


def test_a_fused_model_reads_both_chains(copied, phantom_folder):
    bundle, video_id = trained(copied, "tcn", "both", input="fused"), first(copied, "test")
    extract_predictions(copied, "phantom", bundle, [video_id])
    timeline = surglake.load_model("both", copied).predict(phantom_folder / "videos" / f"{video_id}.mp4")
    assert sorted(bundle.parents) == ["backbone", "segmenter"]
    assert (
        timeline.names
        == copied.current(PREDICTIONS, "phantom", bundle.id)[video_id].read()["phase"].to_pylist()
    )


def test_a_model_of_tool_labels_refuses_a_video(copied, phantom_folder):
    copied.rows.replace(DATASETS, [{**asdict(copied.dataset()), "tools": ["knife"]}])
    signals = {"tools": (Interval(0, 9, "knife"),), "tool_spans": (Interval(0, 50),)}
    copied.labels.ingest(
        "phantom", {v: Labels(found.phases, **signals) for v, found in copied.labels.read("phantom").items()}
    )
    trained(copied, "lstm", "signals", input="tools", epochs=1)
    with pytest.raises(UsageError, match="trained on tool labels"):
        surglake.load_model("signals", copied).predict(next((phantom_folder / "videos").iterdir()))


def test_a_dataset_at_another_rate_is_refused(copied, phantom_folder):
    ingest(copied, Location.of(next((phantom_folder / "videos").iterdir())), "faster", IngestSettings(fps=2))
    with pytest.raises(SurglakeError, match="works at 1 fps"):
        extract_predictions(
            copied, "faster", copied.models.get("phases"), [copied.videos("faster")[0].video_id]
        )


def test_a_rerun_does_nothing(copied):
    assert stale(copied) == (set(), {})
    assert trained(copied, "tcn", "phases").id == "phases@1"
    assert extract_features(copied, "phantom", copied.models.get("phases-backbone")).computed == []


@pytest.mark.parametrize(
    ("split", "models"), [("test", set()), ("train", {"phases-backbone", "phases", "graph"})]
)
def test_a_changed_label_makes_only_its_dependants_stale(copied, split, models):
    video_id = first(copied, split)
    copied.labels.correct(
        "phantom", video_id, copied.labels.read("phantom")[video_id].phases[1:], "editor", 1
    )
    assert stale(copied) == (models, {})


@pytest.mark.parametrize("split", ["test", "train"])
def test_a_changed_video_makes_only_its_dependants_stale(copied, phantom_folder, tmp_path, split):
    source, video_id = shutil.copytree(phantom_folder, tmp_path / "phantom"), first(copied, split)
    ingest(copied, Location.of(source), "phantom", IngestSettings())  # The same videos, moved.
    name = f"videos/{video_id}.mp4"
    with av.open(phantom_folder / name) as old, av.open(source / name, "w") as new:
        stream = new.add_stream(
            "libx264", rate=5, width=old.streams.video[0].width, height=old.streams.video[0].height
        )
        for frame in old.decode(video=0):
            new.mux(
                stream.encode(
                    av.VideoFrame.from_ndarray(frame.to_ndarray(format="rgb24") // 2, format="rgb24")
                )
            )
        new.mux(stream.encode())
    report = ingest(copied, Location.of(source), "phantom", IngestSettings())
    assert (report.updated, report.failed) == ([video_id], {})

    models, tables = stale(copied)
    assert models == (
        {"phases-backbone", "phases", "graph-segmenter", "graph"} if split == "train" else set()
    )
    sources = {"features": "phases-backbone", "masks": "graph-segmenter", "scene_graphs": "graph-segmenter"}
    assert tables == {
        key: [video_id] for key in [*sources.items(), ("predictions", "phases"), ("predictions", "graph")]
    }
    assert extract_features(copied, "phantom", copied.models.get("phases-backbone")).computed == [video_id]


def test_a_changed_test_label_makes_its_scores_stale(copied):
    video_id = first(copied, "test")
    score_model(copied, "phases@1", "phantom")
    assert lake_status(copied).stale_scores == []
    copied.labels.correct(
        "phantom", video_id, copied.labels.read("phantom")[video_id].phases[1:], "editor", 1
    )
    assert next_command(copied, lake_status(copied))[:2] == ["evaluate", "phases@1"]


def test_a_changed_model_makes_only_its_dependants_stale(copied):
    trained(copied, "backbone", "phases-backbone", epochs=1, size_px=32)
    everything = [video.video_id for video in copied.videos("phantom")]
    assert stale(copied) == ({"phases"}, {("features", "phases-backbone"): everything})
    assert next_command(copied, lake_status(copied))[:2] == ["extract", "features"]
    with pytest.raises(SurglakeError, match="surglake extract features"):
        trained(copied, "tcn", "phases")


def test_one_bad_video_does_not_stop_an_extraction(copied):
    backbone, (bad, *good) = trained(copied, "backbone", "other", epochs=0), copied.frames("phantom").values()
    copied.samples.commit(
        FRAMES, [bad.slot.write([{"frame_index": [0], "time_s": [0.0], "jpeg": [b"not a JPEG"]}])]
    )
    report = extract_features(copied, "phantom", backbone)
    assert (list(report.failed), len(report.computed)) == ([bad.slot.video_id], len(good))
    assert [failure["video_id"] for failure in lake_status(copied).failures] == [bad.slot.video_id]

    copied.samples.commit(FRAMES, bad.files)
    assert extract_features(copied, "phantom", backbone).computed == [bad.slot.video_id]
    assert lake_status(copied).failures == []
