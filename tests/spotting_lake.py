"""The phantom with tool labels, a backbone `spots` that learnt them, and a model `on-spots` that reads it."""

import shutil
from dataclasses import asdict, replace

from surglake.extraction.features import extract_features
from surglake.extraction.predictions import extract_predictions
from surglake.lake import Lake
from surglake.training.plan import Request, make_plan
from surglake.training.runs import train
from surglake_schemas.records import Interval
from surglake_schemas.tables import DATASETS, PREDICTIONS

SMALL = {"architecture": "test_vit", "weights": "random", "size_px": 96}


def make_spotting_lake(phantom_lake, folder):
    """Each phase has a tool of its own, and is named after it."""
    lake = Lake(shutil.copytree(phantom_lake.root.path, folder))
    labels, dataset = lake.labels.read("phantom"), lake.dataset()
    spans = [Interval(0, 60, "")]
    lake.labels.ingest(
        "phantom", {v: replace(x, tools=x.phases, tool_spans=spans) for v, x in labels.items()}
    )
    lake.rows.replace(DATASETS, [asdict(replace(dataset, tools=dataset.phases))])
    backbone = train(lake, make_plan(lake, Request("backbone", "phantom", "spots", overrides=SMALL)))
    extract_features(lake, "phantom", backbone)
    request = Request(
        "tcn", "phantom", "on-spots", overrides={"epochs": 2, "folds": 2}, parents={"backbone": "spots"}
    )
    extract_predictions(lake, "phantom", train(lake, make_plan(lake, request)), list(labels))
    return lake


def forget_tools(lake, video_id):
    """Leave a video's predictions as a release that stored no tools wrote them."""
    stored = lake.current(PREDICTIONS, "phantom", "on-spots@1")[video_id]
    table = replace(
        PREDICTIONS, schema=PREDICTIONS.schema.remove(PREDICTIONS.schema.get_field_index("tools"))
    )
    file = replace(stored.slot, table=table).write([stored.read(table.schema.names).to_pydict()])
    lake.samples.commit(PREDICTIONS, [file])
