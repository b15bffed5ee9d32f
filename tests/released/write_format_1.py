"""Writes `format-1.tar.xz`: a synthetic lake and exported models, with what that release read from them.

Run it with commit 1cd49a2 installed, never with a later one:

    python write_format_1.py /tmp/format-1 format-1.tar.xz
"""

import json
import sys
import tarfile
from pathlib import Path

import pyarrow.parquet as pq
import torch

from surglake import Lake, load_model
from surglake.extraction.features import extract_features
from surglake.extraction.graphs import extract_graphs
from surglake.extraction.masks import extract_masks
from surglake.extraction.predictions import extract_predictions
from surglake.ingestion import ingest
from surglake.models import runtime
from surglake.phantom import write_phantom
from surglake.reporting.report import save_report
from surglake.scoring import score_model
from surglake.storage import Location
from surglake.training.plan import Request, make_plan
from surglake.training.runs import train
from surglake.upkeep.erasure import erase
from surglake.upkeep.subject import find_subject
from surglake_schemas.records import Interval
from surglake_schemas.settings.ingest import IngestSettings
from surglake_schemas.tables import TABLES

torch.cpu._is_avx512_bf16_supported = lambda: False  # Every CPU can then repeat the answers.
dump_tensors = runtime.dump_tensors
# Weights with fewer digits halve the archive.
runtime.dump_tensors = lambda tensors: dump_tensors(
    {name: t.bfloat16().float() if t.is_floating_point() else t for name, t in tensors.items()}
)

home, archive = map(Path, sys.argv[1:])
lake = Lake(home / "lake")
source = write_phantom(home / "phantom", videos=8, duration_s=24, size=(96, 72), fps=2, mask_every_s=2)
ingest(lake, Location.of(source), "phantom", IngestSettings())

first, second, *rest = lake.labels.read("phantom")["eye01"].phases
moved_s = (second.start_s + second.end_s) / 2
corrected = [Interval(0, moved_s, first.name), Interval(moved_s, second.end_s, second.name), *rest]
lake.labels.correct("phantom", "eye01", corrected, "someone", base_version=1)


def trained(kind, name, **overrides):
    return train(lake, make_plan(lake, Request(kind, "phantom", name, "tiny", overrides)))


extract_features(lake, "phantom", trained("backbone", "phases-backbone", epochs=15, size_px=64))
segmenter = trained("segmenter", "graph-segmenter")
extract_masks(lake, "phantom", segmenter)
extract_graphs(lake, "phantom", segmenter)
for model in (trained("tcn", "phases", epochs=2), trained("tcn", "phases"), trained("gcn", "graph")):
    extract_predictions(lake, "phantom", model, list(lake.frames("phantom")))
    score_model(lake, model.id)

erase(lake, find_subject(lake, "eye08"))

expected = {"scores": {}, "answers": {}}
for name in ("phases", "graph"):
    result = score_model(lake, name)
    save_report(lake, result)
    lake.models.get(name).export(Location.of(home / "exported" / name))
    timeline = load_model(home / "exported" / name).predict(source / "videos/eye07.mp4")
    expected["scores"][name] = result.summary
    expected["answers"][name] = {"phases": timeline.names, "probabilities": timeline.probabilities.tolist()}

for name in (*TABLES, "phase_durations", "predicted_segments", "tool_contacts"):
    Location.of(home / "rows").make_folder()
    pq.write_table(lake.sql(f"FROM {name}"), home / "rows" / f"{name}.parquet", compression="none")
(home / "expected.json").write_text(json.dumps(expected, indent=1))

with tarfile.open(archive, "w:xz", preset=9) as packed:
    packed.add(home, ".")
