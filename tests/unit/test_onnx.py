"""`models export --onnx`, and the example that runs what it writes."""

import shutil
from dataclasses import replace

import av
import numpy as np
import onnxruntime
import pytest
import torch

from benchmarks.onnx_agreement import agreement
from surglake import load_model
from surglake.extraction.features import extract_features
from surglake.inference import onnx_export
from surglake.inference.encoding import Encoding
from surglake.inference.recognizer import Recognizer
from surglake.ingestion import ingest
from surglake.lake import Lake
from surglake.lake.samples import matrix
from surglake.models.temporal.tcn import Tcn
from surglake.storage import Location
from surglake.training import runs
from surglake.training.plan import Request, make_plan
from surglake.video import sample_frames
from surglake_schemas.errors import SurglakeError, UsageError
from surglake_schemas.settings.ingest import IngestSettings
from surglake_schemas.tables import FEATURES
from tests.registered import cli, register, with_backbone


@pytest.fixture
def trained(phantom_lake, tmp_path):
    return Lake(shutil.copytree(phantom_lake.root.path, tmp_path / "trained"))


def train(lake, kind, name, preset="tiny", dataset="phantom", **settings):
    return runs.train(lake, make_plan(lake, Request(kind, dataset, name, preset, settings)))


def write_theatre_video(source, file):
    """Pillar-boxed, with black before the surgery and in the middle of it."""
    frames = [
        np.pad(rgb, ((0, 0), (64, 64), (0, 0))) for *_, rgb in sample_frames(Location.of(source), fps=1)
    ]
    black = [np.zeros_like(frames[0])] * 5
    with av.open(file, "w") as container:
        stream = container.add_stream("libx264", rate=1, width=frames[0].shape[1], height=frames[0].shape[0])
        for rgb in [*black, *frames[:30], *black, *frames[30:]]:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(rgb, "rgb24")))
        container.mux(stream.encode())
    return file


def test_the_example_answers_as_predict_does(trained, phantom_folder, tmp_path):
    settings = {"frozen": True, "epochs": 1}
    request = Request("backbone", "phantom", "frozen", "tiny", settings, start_from="phases-backbone")
    extract_features(trained, "phantom", frozen := runs.train(trained, make_plan(trained, request)))
    request = Request("tcn", "phantom", "ours", "default", {"epochs": 4, "folds": 2}, {"backbone": frozen.id})
    assert runs.train(trained, make_plan(trained, request)).manifest.network["order_filters"]
    out = tmp_path / "exported"
    shown = cli(trained, "models", "export", "ours", out, "--onnx", "--json")
    assert sorted(shown["files"]) == sorted(file.name for file in out.iterdir())
    assert not any(b"site-packages" in file.read_bytes() for file in out.iterdir())
    video = write_theatre_video(phantom_folder / "videos/eye05.mp4", tmp_path / "theatre.mp4")
    found = agreement(load_model("ours", trained, device="cpu"), out, video)
    assert found["phases_shown"] > 2 and {"surgery", "no_signal"} <= set(found["footage_shown"])
    assert min(found["same_phase"], found["same_footage"]) >= 0.995
    assert "not empty" in str(cli(trained, "models", "export", "ours", out, "--onnx", fails=True)[1])


@pytest.mark.acceptance
@pytest.mark.parametrize(
    ("kind", "settings"),
    [("tcn", {}), ("tcn", {"learn_gaps": True}), ("lstm", {}), ("lstm", {"cell": "gru"})],
)
def test_the_step_follows_the_recognizer_through_a_gap(trained, tmp_path, kind, settings):
    model = train(trained, kind, "ours", **settings)
    onnx_export.export_onnx(model, Location.of(tmp_path / "out"))
    start, step = (onnxruntime.InferenceSession(tmp_path / f"out/{name}.onnx") for name in ("start", "step"))
    stored = trained.current(FEATURES, "phantom", "phases-backbone@1").values()
    vectors = np.concatenate([matrix(rows.read()["vector"]) for rows in stored])
    times_s = np.arange(len(vectors)) + 300.0 * (np.arange(len(vectors)) >= 25)
    expected = Recognizer(model).run([Encoding(vectors)], times_s)
    names = [output.name for output in start.get_outputs()]
    state = start.run(names, {})
    for n, vector in enumerate(vectors):
        given = {"vector": vector[None], "time_s": times_s[n : n + 1], "has_signal": np.array([True])}
        wanted = ["phase_id", "probabilities", *(f"next_{name}" for name in names)]
        phase_id, probabilities, *state = step.run(wanted, given | dict(zip(names, state, strict=True)))
        assert phase_id[0] == expected.phase_ids[n]
        np.testing.assert_allclose(probabilities[0], expected.probabilities[n], atol=1e-4)


@pytest.mark.parametrize("flags", [[], ["--onnx"]])
def test_a_file_name_is_not_taken_for_a_folder(lake, tmp_path, flags):
    register(lake)
    _, error = cli(lake, "models", "export", "m", tmp_path / "m.ONNX", *flags, fails=True)
    assert "FOLDER --onnx" in str(error) and not (tmp_path / "m.ONNX").exists()


def test_models_with_no_step_from_frames_are_refused(phantom_lake, lake, tmp_path, monkeypatch):
    refused = {
        "only a backbone": phantom_lake.models.get("phases-backbone"),
        "scene graphs": phantom_lake.models.get("graph"),
        "not frames": register(lake, "tools", inputs={"tool_labels": "ground_truth"}),
        "later frames": with_backbone(lake, 0, 0, "late", offline=True),
        "int8": with_backbone(lake, 0, 0, "small", precision="int8"),
        r"\[onnx\]": phantom_lake.models.get("phases"),
    }
    monkeypatch.setattr(onnx_export, "find_spec", lambda name: None)
    for why, model in refused.items():
        with pytest.raises(UsageError, match=why):
            onnx_export.export_onnx(model, Location.of(tmp_path / "out"))
    assert not (tmp_path / "out").exists()


def test_a_network_that_branches_on_values_is_refused(phantom_lake, tmp_path, monkeypatch):
    phases = len(phantom_lake.dataset("phantom").phases)

    def step(self, x, state):
        return x[:, :phases] if x.sum() > 0 else torch.zeros(1, phases), state

    monkeypatch.setattr(Tcn, "step", step)
    with pytest.raises(SurglakeError, match="phases@1 cannot be exported to ONNX"):
        onnx_export.export_onnx(phantom_lake.models.get("phases"), Location.of(tmp_path / "out"))
    assert not (tmp_path / "out").exists()


@pytest.mark.acceptance
@pytest.mark.parametrize("preset", ["default", "tecno"])
def test_a_real_surgery_gets_the_phases_of_predict(lake, test_data, tmp_path, preset):
    """The real networks, cut short: one training video, a sample every 2 s, and ResNet50 not fine-tuned."""
    source = test_data / "cholec80-mini"
    folder = shutil.copytree(
        source, tmp_path / "mini", ignore=shutil.ignore_patterns("video0[1235]*", "*.csv")
    )
    ingest(lake, Location.of(folder), "mini", IngestSettings(fps=0.5))
    lake.save_videos([replace(video, split="train") for video in lake.videos()])
    backbone = train(lake, "backbone", "eyes", preset, "mini", **({"epochs": 0} if preset == "tecno" else {}))
    extract_features(lake, "mini", backbone)
    model = train(lake, "tcn", "chole", preset, "mini", epochs=5 if preset == "default" else 150)
    onnx_export.export_onnx(model, Location.of(tmp_path / "out"))
    video = source / "videos/video05.mp4"
    found = agreement(load_model("chole", lake, device="cpu"), tmp_path / "out", video)
    print(found)
    assert found["phases_shown"] > 2 and found["same_phase"] >= 0.995
