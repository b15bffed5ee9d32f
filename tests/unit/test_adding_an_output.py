"""The two edits of "Add an output" in docs/extending.md, made to a copy of the source, are all it takes."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np

from tests.served import copy_of

ROOT = Path(__file__).parents[2]
PACKAGES = ("schemas", "platform")
PROGRAM = """
import csv, io, json, sys
from pathlib import Path
from surglake import Lake, load_model
from surglake.reporting.timelines import timeline_csv, timeline_json
from surglake_serving.client import Client
from tests.local_server import local_server
from tests.served import jpegs_of

lake, video = Lake(sys.argv[1]), Path(sys.argv[2])
timeline = load_model("phases", lake).predict(video)[:5]
with local_server(lake, models=["phases"]) as url, Client(url) as client:
    with client.stream("phases", record_as="case") as stream:
        live = [stream.push(jpeg, t).model_dump() for t, jpeg in enumerate(jpegs_of(video)[:5])]
stored = lake.sql("FROM predicted_samples WHERE video_id = 'case' ORDER BY time_s").to_pylist()
print(json.dumps({
    "csv": list(csv.DictReader(io.StringIO(timeline_csv(timeline)))),
    "json": timeline_json(timeline)["samples"],
    "live": live,
    "stored": [row["margin"] for row in stored],
    "earlier": lake.sql("SELECT DISTINCT margin FROM predictions WHERE dataset = 'phantom'").to_pylist(),
}))
"""


def insert_before(path, anchor, lines):
    before, after = path.read_text().split(anchor)
    path.write_text(before + lines + anchor + after)


def test_a_new_output_reaches_files_streams_and_tables(phantom_lake, phantom_folder, tmp_path):
    section = (ROOT / "docs/extending.md").read_text().split("## Add an output")[1]
    field, value = re.findall(r"```python\n(.*?)```", section, re.DOTALL)[:2]
    for package in PACKAGES:
        shutil.copytree(ROOT / package, tmp_path / package)
    insert_before(tmp_path / "schemas/surglake_schemas/outputs.py", "class SampleAnswer(", f"    {field}")
    insert_before(
        tmp_path / "platform/surglake/inference/recognizer.py",
        "        return Timeline(",
        "".join(f"        {line}\n" for line in value.splitlines()),
    )

    printed = subprocess.check_output(
        [
            sys.executable,
            "-c",
            PROGRAM,
            copy_of(phantom_lake, tmp_path).root.uri,
            phantom_folder / "videos/eye05.mp4",
        ],
        cwd=ROOT,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(str(tmp_path / package) for package in PACKAGES)},
    )
    found = json.loads(printed)

    def margins(rows):
        return np.diff(np.sort(rows)[:, -2:])[:, 0]

    of_file = margins([sample["probabilities"] for sample in found["json"]])
    of_stream = margins([list(answer["probabilities"].values()) for answer in found["live"]])
    assert list(found["csv"][0])[-1] == "margin"
    for form, expected in (("csv", of_file), ("json", of_file), ("live", of_stream)):
        np.testing.assert_allclose([float(row["margin"]) for row in found[form]], expected, atol=1e-5)
    np.testing.assert_allclose(found["stored"], of_stream, atol=1e-5)
    assert found["earlier"] == [{"margin": None}]
