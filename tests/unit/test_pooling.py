"""Training on several datasets at once, and from another model's weights."""

import shutil
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import safetensors.torch
import torch
from PIL import Image

from surglake.extraction.features import extract_features
from surglake.ingestion import ingest
from surglake.lake import Lake
from surglake.lake.pools import Pool
from surglake.phantom import write_phantom
from surglake.status import lake_status
from surglake.storage import Location
from surglake.timeline import UNLABELLED, tool_presence
from surglake.training import runs
from surglake.training.plan import Request, make_plan
from surglake.training.promotion import Incomparable, fair_videos
from surglake.training.worker_group import WorkerGroup
from surglake.upkeep.erasure import erase
from surglake.upkeep.subject import find_subject
from surglake_cli.advice import next_command
from surglake_schemas.errors import SurglakeError, UsageError
from surglake_schemas.records import Interval, Labels
from surglake_schemas.settings.ingest import IngestSettings
from tests.registered import cli

STILL = {"epochs": 1, "learning_rate": 1e-12}
CPU = WorkerGroup(torch.device("cpu"))


@pytest.fixture(scope="module")
def two_sites(phantom_lake, tmp_path_factory):
    """`other` has the same video ids, phases in capitals and one of its own, and class ids in reverse."""
    root = tmp_path_factory.mktemp("sites")
    lake = Lake(shutil.copytree(phantom_lake.root.path, root / "lake"))
    folder = write_phantom(root / "other", videos=4, duration_s=30, seed=1, size=(96, 64), mask_every_s=10)
    header, *rows = (folder / "labels.csv").read_text().splitlines()
    cells = [row.rsplit(",", 1) for row in rows]
    rows = [f"{times},{phase.upper() if n else 'Draping'}" for n, (times, phase) in enumerate(cells)]
    (folder / "labels.csv").write_text("\n".join([header, *rows]))
    header, *rows = (folder / "classes.csv").read_text().splitlines()
    (folder / "classes.csv").write_text(
        "\n".join([header, *(f"{n},{row.partition(',')[2]}" for n, row in enumerate(reversed(rows)))])
    )
    for file in folder.glob("masks/*/*.png"):
        Image.fromarray(len(rows) - 1 - np.array(Image.open(file))).save(file)
    assert len(ingest(lake, Location.of(folder), "other", IngestSettings()).added) == 4
    extract_features(lake, "other", lake.models.get("phases-backbone"))
    return lake


@pytest.fixture
def lake(two_sites, tmp_path):
    return Lake(shutil.copytree(two_sites.root.path, tmp_path / "lake"))


def plan(lake, kind="tcn", dataset="phantom", name="new", pooled=(), start=None, preset="tiny", **settings):
    return make_plan(lake, Request(kind, dataset, name, preset, settings, pooled=pooled, start_from=start))


def weights(bundle):
    return safetensors.torch.load(bundle.read_weights())


def video(lake, dataset, split):
    return lake.videos(dataset, split)[0]


def advice(lake):
    return next_command(lake, lake_status(lake))


def give_one_patient(lake, *videos):
    lake.save_videos([replace(each, patient="P7") for each in videos])


def test_pooled_labels_meet_by_name_and_the_model_goes_stale_with_either_dataset(lake):
    planned = plan(lake, pooled=("other",), epochs=1)
    phases, task = planned.manifest.phases, planned.make_task(CPU)
    assert phases == [*lake.dataset("phantom").phases, "Draping"]
    assert {s.source.video.key for s in task.videos} == {v.key for v in lake.videos() if v.split != "test"}
    for sequence in task.videos:
        each = sequence.source.video
        for interval in lake.labels.read(each.dataset)[each.video_id].phases:
            inside = sequence.targets[int(interval.start_s) + 1 : int(interval.end_s)]
            assert {phases[n].lower() for n in inside} <= {interval.name.lower()}

    model = runs.train(lake, planned)
    assert runs.train(lake, plan(lake, pooled=("other", "phantom"), epochs=1)).id == model.id
    assert plan(lake, epochs=1).manifest.fingerprint != model.manifest.fingerprint
    lake.save_videos([replace(video(lake, "other", "test"), split="train")])
    [stale] = [found for found in lake_status(lake).models if found.stale]
    assert (stale.model, stale.stale) == ("new@1", "new or changed: eye04 of other")


def test_a_patient_stays_in_one_split_and_one_fold_across_datasets(lake, caplog):
    theirs, ours = video(lake, "other", "train"), video(lake, "phantom", "test")
    give_one_patient(lake, theirs, ours)
    for kind in ("tcn", "backbone"):
        assert theirs.key not in plan(lake, kind, pooled=("other",)).manifest.trained_on
    assert "eye01 of other counts as test, since eye05 of phantom is" in caplog.text

    lake.save_videos([ours])
    give_one_patient(lake, video(lake, "phantom", "val"))
    task = plan(lake, pooled=("other",)).make_task(CPU)
    assert theirs.key in {task.videos[n].source.video.key for n, *_ in task.tests}
    assert theirs.key not in {task.videos[n].source.video.key for n in task.fold_videos[0]}
    for seed in range(3):
        folds = plan(lake, pooled=("other",), folds=6, seed=seed).manifest.held_out
        assert folds[theirs.key] == folds[video(lake, "phantom", "val").key] and len({*folds.values()}) == 6


def test_pooled_masks_meet_by_class_name(lake):
    alone = plan(lake, "segmenter", "other").make_task(CPU)
    pooled = plan(lake, "segmenter", pooled=("other",)).make_task(CPU)
    count = len(alone.manifest.classes)
    assert alone.manifest.classes == pooled.manifest.classes[::-1]
    present = alone.train.classes_present(count)
    assert (present != present[:, ::-1]).any()
    assert (pooled.train.classes_present(count)[-len(present) :] == present[:, ::-1]).all()


def test_what_cannot_be_pooled_is_refused(lake):
    with pytest.raises(UsageError, match="no dataset 'elsewhere'"):
        plan(lake, pooled=("elsewhere",))
    with pytest.raises(SurglakeError, match="extract graphs --dataset other"):
        plan(lake, "gcn", pooled=("other",))
    lake.save_videos([replace(each, split="test") for each in lake.videos("other")])
    with pytest.raises(SurglakeError, match="nothing to pool"):
        plan(lake, pooled=("other",))


def test_names_that_differ_are_doubted_and_an_unlabelled_tool_is_unknown(two_sites):
    def pool(**theirs):
        ours = replace(two_sites.dataset("phantom"), phases=["A", "B", "C"], tools=["Hook", "Bag"])
        records = {"phantom": ours, "other": replace(ours, dataset="other", **theirs)}
        return Pool.of(SimpleNamespace(dataset=records.get), list(records))

    with pytest.raises(UsageError, match="too few are shared"):
        pool(phases=["A", "X", "Y"]).check("backbone", {}, False)
    [doubt] = pool(phases=["a", "b", "X"]).check("backbone", {}, False)
    assert "Only 'phantom' has the phases C, and only 'other' has X" in doubt
    assert pool(phases=["Z"], phase_aliases={"B": "Z"}).phase_names["other"] == {"Z": "B"}

    with pytest.raises(UsageError, match="'other' lacks Hook"):
        pool(tools=["Bag"]).check("phase model", {"tool_labels": "ground_truth"}, False)
    labels = Labels(tools=(Interval(1, 2, "bag"),), tool_spans=(Interval(0, 2, ""),))
    found = tool_presence(pool(tools=["bag"]).translated("other", labels), np.arange(3.0), ["Hook", "Bag"])
    assert found.tolist() == [[UNLABELLED, 0], [UNLABELLED, 1], [UNLABELLED, UNLABELLED]]


@pytest.mark.parametrize("start", ["phases", "graph", "phases-backbone", "graph-segmenter"])
def test_every_kind_begins_with_the_weights_and_settings_of_its_start(two_sites, start):
    earlier = two_sites.models.get(start)
    planned = plan(two_sites, earlier.manifest.kind, start=start, preset="default", seed=5)
    assert planned.manifest.settings == {**earlier.manifest.settings, "seed": 5}
    assert planned.manifest.parents == earlier.manifest.parents
    begun = planned.make_task(CPU).model.state_dict()
    for name, tensor in weights(earlier).items():
        if not earlier.manifest.is_phase_model or name.startswith(("members.", "context.")):
            assert torch.equal(begun[name], tensor), name
    assert not earlier.manifest.is_phase_model or begun["temperature"] == 1


def test_phases_keep_their_weights_by_name_in_every_fold(lake):
    earlier = lake.models.get("phases")
    model = runs.train(lake, plan(lake, dataset="other", start="phases", folds=2, **STILL))
    ours, theirs = [p.lower() for p in model.manifest.phases], [p.lower() for p in earlier.manifest.phases]
    shared = [phase for phase in ours if phase in theirs]
    rows, old_rows = ([names.index(phase) for phase in shared] for names in (ours, theirs))
    assert rows != old_rows and "draping" in ours
    new, old = weights(model), weights(earlier)
    for member in (0, 1):
        for name, axis in (("stages.0.leave.weight", 0), ("stages.1.enter.weight", 1)):
            kept = new[f"members.{member}.{name}"].index_select(axis, torch.tensor(rows))
            assert torch.allclose(kept, old[f"members.0.{name}"].index_select(axis, torch.tensor(old_rows)))


def test_a_start_that_would_mislead_is_refused_or_warned_of(lake, caplog):
    for match, options in {
        "maps is 16, not 32": {"maps": 16},
        "layers is 3, not 6": {"layers": 3},
        "such as phases@1": {"name": "phases"},
        "needs a lstm": {"kind": "lstm"},
    }.items():
        with pytest.raises(UsageError, match=match):
            plan(lake, start="phases", **options)
    with pytest.raises(UsageError, match="nothing is learnt"):
        plan(lake, "backbone", start="phases-backbone", epochs=0)

    folded = runs.train(lake, plan(lake, name="folded", folds=3, **STILL))
    again = plan(lake, pooled=("other",), start="folded", folds=3, seed=9, **STILL)
    assert again.manifest.held_out.items() > folded.manifest.held_out.items()
    assert "flatter" not in caplog.text
    model = runs.train(lake, plan(lake, start="phases", folds=3, **STILL))
    assert "phases@1 has seen 3 videos that are held out here" in caplog.text
    with pytest.raises(Incomparable):
        fair_videos(lake, "phantom", folded, model)


def test_erasure_reaches_a_model_through_its_start_even_after_that_is_removed(lake):
    first = runs.train(lake, plan(lake, "backbone", "other", "first", size_px=32, **STILL))
    for start, name in (("first", "second"), ("second", "third")):
        runs.train(lake, plan(lake, "backbone", name=name, start=start, size_px=32, **STILL))
    cli(lake, "models", "remove", first.id, "--force")
    subject = find_subject(lake, video(lake, "other", "train").video_id, "other")
    assert subject.models(lake) == ["second@1", "third@1"]
    erase(lake, subject)
    status = lake_status(lake)
    assert {found.model for found in status.models if "erased" in (found.stale or "")} == {
        "second@1",
        "third@1",
    }
    assert advice(lake)[0] == "train" and "--start-from" not in advice(lake)
    with pytest.raises(UsageError, match="has been erased"):
        plan(lake, "backbone", start="third", size_px=32)


def test_fit_pools_and_keeps_the_backbone_of_its_start(lake, phantom_folder, monkeypatch):
    monkeypatch.setattr("surglake_jobs.train.on_ray", lambda run, workers: run.work())
    options = "--name", "both", "--pool", "other", "--start-from", "phases", "--set", "tcn.epochs=1", "--json"
    assert cli(lake, "fit", str(phantom_folder), *options)["model"] == "both@1"
    manifest = lake.models.get("both").manifest
    assert (manifest.datasets, manifest.started_from.model) == (["phantom", "other"], "phases@1")
    assert manifest.parents == {"backbone": "phases-backbone@1"}
    lake.save_videos([replace(video(lake, "other", "test"), split="train")])
    advised = cli(lake, *advice(lake), "--json")
    assert (advised["model"], advised["pooled"]) == ("both@2", ["other"])
    assert advised["started_from"]["model"] == "phases@1"
