"""`extract features`, `predict` and the short commands, as whole processes, with ImageNet's ResNet50.

python -m benchmarks.inference [features] [predict] [waits] [--scale 10]

The model learns which of five real clips is on screen, so that its answers can be compared.
"""

import argparse
import csv
import io
import os
import sys
import tempfile
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch

from benchmarks import eager
from benchmarks.footage import write_footage
from benchmarks.measuring import measure, report, run, surglake
from surglake.extraction.features import extract_features
from surglake.heap import keep_freed_memory
from surglake.inference.encoding import Encoding
from surglake.inference.features import FeatureExtractor
from surglake.inference.recognizer import Recognizer
from surglake.ingestion import ingest
from surglake.lake import Lake
from surglake.lake.samples import matrix
from surglake.models.pretrained import pretrained_file
from surglake.models.runtime import thread_for_each_core
from surglake.storage import Location
from surglake.training.plan import Request, make_plan
from surglake.training.runs import train
from surglake_schemas.settings.ingest import IngestSettings
from surglake_schemas.tables import FEATURES

WEIGHTS = pretrained_file("timm/resnet50.tv_in1k", "hub")
DEFAULT_WEIGHTS = pretrained_file(f"timm/{eager.DINOV2}", "hub")
SHORT_VIDEO_S = {"480p": 192, "1080p": 180}
MODELS = {"": "clips", ", int8": "clips-int8"}
WITHOUT_BF16 = {
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "ATEN_CPU_CAPABILITY": "avx2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
}


def lake_with_models(folder):
    splits = {"a": "train", "b": "val", "c": "test"}
    labels = [f"{video},{32 * n},{32 * n + 32},clip{n}" for video in splits for n in range(4)]
    for video in splits:
        write_footage(folder / f"videos/{video}.mp4", "480p", 128)
    write_footage(folder / "videos/hd.mp4", "1080p", 60)
    (folder / "videos/labels.csv").write_text("\n".join(["video,start,end,phase", *labels, "hd,0,60,hd"]))
    (folder / "videos/splits.csv").write_text(
        "\n".join(["video,split", *map(",".join, splits.items()), "hd,train"])
    )
    lake = Lake(folder / "lake")
    ingest(lake, Location.of(folder / "videos"), "videos", IngestSettings())
    backbone = train(
        lake, make_plan(lake, Request("backbone", "videos", "clips-backbone", "tecno", {"epochs": 0}))
    )
    extract_features(lake, "videos", backbone)
    train(lake, make_plan(lake, Request("tcn", "videos", "clips", "tecno", {"epochs": 60})))
    made = surglake(lake, "quantize", "clips")
    print(f"quantize: {made.seconds:.1f} s; peak {made.peak_mb:.0f} MB; {made.result.strip()}", flush=True)
    return lake


def stored_jpegs(lake, dataset):
    return next(iter(lake.frames(dataset).values())).read(["jpeg"])["jpeg"].to_pylist()


def best_batch_size(lake, weights=WEIGHTS):
    network = eager.trunk(weights)
    files = [io.BytesIO(jpeg) for jpeg in stored_jpegs(lake, "videos")[:32]]
    # The first run only warms up.
    seconds = {size: measure(eager.features, network, files, size).seconds for size in (2, 1, 2, 4, 8, 16)}
    return min(seconds, key=seconds.get)


def usual_way(source, batch_size, *kind, weights=WEIGHTS):
    """Its result is the features, and the seconds that it worked for."""
    out = source.with_suffix(".npy")
    command = sys.executable, "-m", "benchmarks.eager", weights, source, out, batch_size, *kind
    measured = measure(run, *command, children_only=True)
    return measured._replace(result=(np.load(out), float(measured.result)))


def lengthened(baseline, factor):
    """The same start, and `factor` times the work."""
    return baseline._replace(seconds=baseline.seconds + (factor - 1) * baseline.result[1])


def load_frames(lake, folder, dataset, duration_s, fps):
    """Several frames a second make the table in little of the benchmark's time."""
    videos = write_footage(folder / dataset / "0.mp4", "480p", duration_s).parent
    ingest(lake, Location.of(videos), dataset, IngestSettings(fps=fps))


def as_files(lake, dataset, folder):
    folder.mkdir()
    for index, jpeg in enumerate(stored_jpegs(lake, dataset)):
        (folder / f"{index:06d}.jpg").write_bytes(jpeg)
    return folder


def compare_features(row, lake, dataset, model, baseline, note=""):
    backbone, theirs = lake.models.get(f"{model}-backbone"), baseline.result[0]
    ours = surglake(lake, "extract", "features", "--dataset", dataset, "--model", backbone.id)
    vectors = matrix(lake.current(FEATURES, dataset, backbone.id)["0"].read(["vector"])["vector"])
    cosine = torch.cosine_similarity(torch.from_numpy(vectors[: len(theirs)]), torch.from_numpy(theirs)).min()
    # int8 is judged by its accuracy, in `quantize`, and by its phases, in `predict`.
    assert cosine >= (0.95 if backbone.manifest.quantized else 0.998), cosine
    rates = f"{len(vectors) / baseline.seconds:.1f} and {len(vectors) / ours.seconds:.1f} frames/s"
    report(
        f"extract features, {len(vectors)} frames{row}",
        baseline,
        ours,
        f"{rates}; least cosine {cosine:.4f}{note}",
    )
    return ours


def bare_loop_s(lake, dataset):
    """The network on JPEGs in memory, a core to each batch: no start, no tables and no Ray."""
    extractor, jpegs = FeatureExtractor(lake.models.get("clips-backbone")), stored_jpegs(lake, dataset)
    batches = [
        jpegs[start : start + extractor.batch_size] for start in range(0, len(jpegs), extractor.batch_size)
    ]
    with thread_for_each_core(len(batches)) as pool:
        return measure(lambda: list(pool.map(extractor.encode, batches))).seconds


def features(lake, folder, batch_size, scale):
    load_frames(lake, folder, "few", 128, fps=scale)
    load_frames(lake, folder, "many", 128 * scale, fps=scale)
    files = as_files(lake, "few", folder / "few-jpegs")
    train(lake, make_plan(lake, Request("backbone", "videos", "default-backbone")))
    baseline = usual_way(files, best_batch_size(lake, DEFAULT_WEIGHTS), weights=DEFAULT_WEIGHTS)
    compare_features(", DINOv2-small", lake, "few", "default", baseline)

    baseline = usual_way(files, batch_size)
    for suffix, model in MODELS.items():
        compare_features(suffix, lake, "few", model, baseline)
    compare_features(", int8, baseline scaled", lake, "many", "clips-int8", lengthened(baseline, scale))
    with patch.dict(os.environ, RAY_ADDRESS="local"):
        on_ray = compare_features(
            ", on Ray Data, baseline scaled", lake, "many", "clips", lengthened(baseline, scale)
        )
    bare_s = scale * bare_loop_s(lake, "few")
    print(f"Ray, start-up and tables add {on_ray.seconds / bare_s - 1:.0%} to the bare loop's {bare_s:.0f} s")

    load_frames(lake, folder, "older-cpu", 128, fps=2)
    with patch.dict(os.environ, WITHOUT_BF16):
        baseline = usual_way(as_files(lake, "older-cpu", folder / "older-jpegs"), batch_size)
        compare_features(", both kept to AVX2", lake, "older-cpu", "clips", baseline)


def predict(lake, folder, batch_size, scale):
    """The baseline is not charged for its TCN."""
    recognizer, agreements = Recognizer(lake.models.get("clips")), []
    for resolution, short_s in SHORT_VIDEO_S.items():
        tecno = None
        for factor in (1, scale):
            video = write_footage(folder / f"{resolution}-{factor}.mp4", resolution, factor * short_s)
            tecno, baseline = (
                tecno or usual_way(video, batch_size, "png"),
                usual_way(video, batch_size, "jpg"),
            )
            expected, tecno_s = (
                recognizer.run([Encoding(baseline.result[0])]).names,
                lengthened(tecno, factor).seconds,
            )
            for suffix, model in MODELS.items():
                ours = surglake(lake, "predict", video, "--model", model, "--out", folder / "phases.csv")
                rows = csv.DictReader((folder / "phases.csv").read_text().splitlines())
                agreement = np.mean(
                    [row["phase"] == phase for row, phase in zip(rows, expected, strict=True)]
                )
                agreements.append(agreement)
                by_png = f"{tecno_s:.1f} s{' (scaled)' if factor > 1 else ''}: {tecno_s / ours.seconds:.2f}x"
                note = f"same phase {agreement:.1%}; by PNG {by_png}"
                report(f"predict {resolution}, {factor * short_s} s{suffix}", baseline, ours, note)
    assert min(agreements) > 0.97, agreements


def waits(lake, folder, batch_size, scale):
    clip = write_footage(folder / "clip.mp4", "1080p", 10)
    commands = {
        "--help": ["status", "--help"],
        "status": ["status"],
        "sql": ["sql", "SELECT phase, avg(duration_s) FROM phase_durations GROUP BY phase"],
        "evaluate, predicting first": ["evaluate", "clips", "--dataset", "videos"],
        "evaluate again": ["evaluate", "clips", "--dataset", "videos"],
        **{
            f"predict, ten seconds of 1080p{suffix}": ["predict", clip, "--model", m]
            for suffix, m in MODELS.items()
        },
    }
    for row, arguments in commands.items():
        measured = surglake(lake, *arguments)
        print(f"{row}: {measured.seconds:.2f} s; peak {measured.peak_mb:.0f} MB", flush=True)


if __name__ == "__main__":
    keep_freed_memory()
    rows = {row.__name__: row for row in (waits, features, predict)}
    parser = argparse.ArgumentParser()
    parser.add_argument("rows", nargs="*", default=list(rows))
    parser.add_argument("--scale", type=int, default=10)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        lake = lake_with_models(Path(name))
        batch_size = best_batch_size(lake)
        print(f"The baseline's best batch size is {batch_size}")
        for row in arguments.rows:
            rows[row](lake, Path(name), batch_size, arguments.scale)
