"""Runs a model that was exported with `--onnx`, using only onnxruntime, NumPy and Pillow.

    python run_onnx.py MODEL_FOLDER FRAME_FOLDER > phases.csv

FRAME_FOLDER holds an image for each sample (by default, each second), with names that sort in order of time.
"""

import csv
import io
import json
import runpy
import sys
from pathlib import Path

import numpy as np
import onnxruntime
from PIL import Image


class Stream:
    """One operation. Make a new one for the next patient."""

    def __init__(self, folder):
        self.about = json.loads((folder / "model.json").read_text())
        self.encoder, self.step, start = (
            onnxruntime.InferenceSession(folder / f"{name}.onnx") for name in ("encoder", "step", "start")
        )
        self.state = run(start)
        self.finder = None
        if self.about["finds_picture"]:
            self.finder = runpy.run_path(folder / "finder.py")["PictureFinder"]()

    def push(self, file, time_s):
        """The phase (None before any surgery is seen), the footage, and the probability of each phase."""
        jpeg = self.as_in_training(file)
        picture, has_signal = Image.open(io.BytesIO(jpeg)).convert("RGB"), True
        if self.finder:
            view = self.finder.see(jpeg, time_s)
            picture, has_signal = picture.crop(view.box), view.has_signal or not self.about["judges_footage"]
        pixels = np.asarray(picture.resize((self.about["size_px"],) * 2, Image.Resampling.BILINEAR))
        answer = run(
            self.step,
            **run(self.encoder, pixels=pixels[None]),
            time_s=np.array([time_s], np.float64),
            has_signal=np.array([has_signal]),
            **self.state,
        )
        self.state = {name: answer[f"next_{name}"] for name in self.state}
        phase = self.about["phases"][answer["phase_id"][0]] if answer["phase_id"][0] >= 0 else None
        footage = self.about["footage"][answer["footage"][0]] if self.about["judges_footage"] else None
        return phase, footage, answer["probabilities"][0]

    def as_in_training(self, file):
        """The model learnt from JPEGs of a limited size."""
        image = Image.open(file)
        shrink = min(image.size) / self.about["max_short_side_px"]
        if image.format == "JPEG" and shrink <= 1:
            return file.read_bytes()
        image, jpeg = image.convert("RGB"), io.BytesIO()
        if shrink > 1:
            size = round(image.width / shrink), round(image.height / shrink)
            image = image.resize(size, Image.Resampling.BILINEAR, reducing_gap=1.0)
        image.save(jpeg, "JPEG", quality=self.about["jpeg_quality"])
        return jpeg.getvalue()


def run(session, **inputs):
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(names, inputs), strict=True))


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    stream, rows = Stream(Path(sys.argv[1])), csv.writer(sys.stdout)
    rows.writerow(["time_s", "phase", "footage", *stream.about["phases"]])
    for index, file in enumerate(sorted(Path(sys.argv[2]).glob("[!.]*"))):
        time_s = index / stream.about["fps"]
        phase, footage, probabilities = stream.push(file, time_s)
        rows.writerow([time_s, phase, footage, *("" if np.isnan(p) else f"{p:.4f}" for p in probabilities)])
