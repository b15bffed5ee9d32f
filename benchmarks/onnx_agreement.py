"""How often examples/run_onnx.py gives the answers of `predict`. Arguments: LAKE MODEL VIDEO."""

import csv
import io
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

from surglake import load_model
from surglake.inference.onnx_export import export_onnx
from surglake.storage import Location
from surglake.video import sample_frames

EXAMPLE = Path(__file__).parents[1] / "examples/run_onnx.py"
_ALLOWED_ONLY = """
import runpy, sys
sys.modules.update(dict.fromkeys(["surglake", "surglake_schemas", "torch", "av", "scipy", "onnx"]))
runpy.run_path(sys.argv.pop(1), run_name="__main__")
"""


def agreement(model, exported, video):
    """The example is given lossless frames, in a process that can import neither surglake nor torch."""
    with tempfile.TemporaryDirectory() as frames:
        for index, _, rgb in sample_frames(Location.of(video), fps=model.manifest.sampling.fps):
            Image.fromarray(rgb).save(f"{frames}/{index:06d}.png", compress_level=0)
        printed = subprocess.check_output(
            [sys.executable, "-c", _ALLOWED_ONLY, EXAMPLE, exported, frames], text=True
        )
    rows, expected = list(csv.DictReader(io.StringIO(printed))), model.predict(video)
    assert [float(row["time_s"]) for row in rows] == expected.times_s.tolist()
    probabilities = np.array([[float(row[phase] or "nan") for phase in model.phases] for row in rows])
    footage = [sample.get("footage", "") for sample in expected.samples()]
    return {
        "samples": len(rows),
        "phases_shown": len({row["phase"] for row in rows} - {""}),
        "footage_shown": sorted({row["footage"] for row in rows}),
        "same_phase": np.mean(
            [row["phase"] == (name or "") for row, name in zip(rows, expected.names, strict=True)]
        ),
        "same_footage": np.mean([row["footage"] == name for row, name in zip(rows, footage, strict=True)]),
        "largest_probability_gap": np.nanmax(np.abs(probabilities - expected.probabilities)),
    }


def main(lake, name, video):
    model = load_model(name, lake, device="cpu")
    with tempfile.TemporaryDirectory() as exported:
        export_onnx(model.bundle, Location.of(exported))
        print({file.name: f"{file.stat().st_size / 1e6:.1f} MB" for file in Path(exported).glob("*.onnx")})
        print(agreement(model, exported, video))


if __name__ == "__main__":
    main(*sys.argv[1:])
