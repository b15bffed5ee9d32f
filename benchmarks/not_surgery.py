"""What the default model calls other footage, leaving out each of cholec80-mini's five surgeries in turn.

    python -m benchmarks.not_surgery FOLDER

FOLDER is shared with `benchmarks.leave_one_out`, whose first seed of each fold it uses. Each still is judged
as the first sample of a video, and those of eye surgery also as a slideshow.
"""

import io
import os
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.leave_one_out import DATASET, fold_models, open_lake
from benchmarks.trunk_memo import memoise_trunk
from surglake.inference.encoding import Encoding
from surglake.inference.phase_model import PhaseModel
from surglake.storage import Location
from surglake.video import encode_frame, sample_frames, sample_jpegs
from surglake.video.finder import PictureFinder
from surglake.video.images import stored_form
from surglake_schemas.footage import FOOTAGE, SURGERY
from surglake_schemas.settings.base import Sampling

DATA, SAMPLING = Path(os.environ["SURGLAKE_TEST_DATA"]), Sampling()
BLANKS = ("color=black", "color=blue", "color=white", "smptebars", "smptehdbars", "pal75bars")
LEAD_S, BREAK_S, TAIL_S = 600, 45, 120
_ENCODED = defaultdict(dict)


def jpegs_of(file):
    return [sample.jpeg for sample in sample_jpegs(Location.of(file), SAMPLING)]


def generated(source, size="640x360"):
    """Five seconds, with an analogue feed's noise, through H.264."""
    with tempfile.NamedTemporaryFile(suffix=".mp4") as file:
        graph = f"{source}{':' if '=' in source else '='}s={size}:d=5:r=5,noise=alls=4:allf=t"
        subprocess.run(["ffmpeg", "-v", "error", "-y", "-f", "lavfi", "-i", graph, file.name], check=True)
        return jpegs_of(file.name)


def ordinary_files():
    return [file for file in sorted((DATA / "containers").iterdir()) if file.stem != "no-video-stream"]


def other_videos():
    """By group, each video's samples."""
    groups = {
        "blank and bars": list(map(generated, BLANKS)),
        "ordinary video": list(map(jpegs_of, ordinary_files())),
        "cholecystectomy clips": list(map(jpegs_of, sorted((DATA / "clips").glob("chole-*")))),
        "hysterectomy": list(map(jpegs_of, (DATA / "clips").glob("hysterectomy*"))),
    }
    for name, folder in (("endoscapes", "endoscapes"), ("eye surgery", "cataract-1k-instruments")):
        stills = [stored_form(f.read_bytes(), SAMPLING) for f in sorted((DATA / folder).glob("*/images/*"))]
        groups[f"{name}, each alone"] = [[still] for still in stills]
        if name == "eye surgery":
            groups[f"{name}, slideshow"] = [stills]
    return groups


def inserts(size):
    """What a recording holds besides the operation, at the recording's size."""
    scenes = [DATA / "containers" / name for name in ("nasa_13013.mp4", "freeMXF-mxf1a.mxf", "sample.avi")]
    frames = (sample.rgb for file in scenes for sample in sample_frames(Location.of(file), 1))
    return {
        "black": generated("color=black", "{}x{}".format(*size)),
        "bars": generated("smptebars", "{}x{}".format(*size)),
        "ordinary video": [
            encode_frame(np.asarray(Image.fromarray(f).resize(size)), SAMPLING) for f in frames
        ],
    }


def predict(model, jpegs):
    """As `model.predict`, but a frame that has come before is not encoded again."""
    finder, known = PictureFinder(), _ENCODED[model.manifest.parents["backbone"]]
    samples = [(jpeg, finder.see(jpeg, time_s)) for time_s, jpeg in enumerate(jpegs)]
    new = [sample for sample in dict.fromkeys(samples) if sample not in known]
    for batch in (new[n : n + 8] for n in range(0, len(new), 8)):
        known |= zip(batch, model.encode(*zip(*batch, strict=True)).samples(), strict=True)
    return model.recognizer.run([Encoding.join([known[sample] for sample in samples])])


def unchanged(model, jpegs, insert):
    """For each of the surgery's samples: whether a lead-in, an interruption and a tail leave its phase."""
    lead, pause, tail = ([insert[n % len(insert)] for n in range(s)] for s in (LEAD_S, BREAK_S, TAIL_S))
    parts = lead, jpegs[: len(jpegs) // 2], pause, jpegs[len(jpegs) // 2 :], tail
    is_surgery = np.repeat([False, True, False, True, False], list(map(len, parts)))
    timeline = predict(model, [jpeg for part in parts for jpeg in part])
    return timeline.phase_ids[is_surgery] == predict(model, jpegs).phase_ids


def surgeries(lake):
    return [rows.read(["jpeg"])["jpeg"].to_pylist() for _, rows in sorted(lake.frames(DATASET).items())]


def report_verdicts(models, left_out):
    groups = {"the left-out surgery": None, **other_videos()}
    print(f"{'':26}{'samples':>8}", *(f"{kind:>12}" for kind in FOOTAGE), "  plain surgery in each fold")
    for group, videos in groups.items():
        folds = [
            np.concatenate([predict(model, jpegs).outputs["footage"].values for jpegs in videos or [own]])
            for model, own in zip(models, left_out, strict=True)
        ]
        shares = np.bincount(everything := np.concatenate(folds), minlength=len(FOOTAGE)) / len(everything)
        each = " ".join(f"{(codes == SURGERY).mean():.1%}" for codes in folds)
        print(f"{group:26}{len(everything):8}", *(f"{s:12.2%}" for s in shares), " ", each, flush=True)


def report_unchanged(models, left_out):
    for name, insert in inserts(Image.open(io.BytesIO(left_out[0][0])).size).items():
        folds = [unchanged(model, jpegs, insert) for model, jpegs in zip(models, left_out, strict=True)]
        each = " ".join(f"{same.mean():.1%}" for same in folds)
        print(f"Phases unchanged by {name}: {np.concatenate(folds).mean():.2%} ({each})", flush=True)


def main(folder):
    memoise_trunk(Path(folder) / "trunk")
    lake = open_lake(folder, "default")
    models = [PhaseModel(next(fold_models(lake, "default", fold))) for fold in range(5)]
    for report in (report_verdicts, report_unchanged):
        report(models, surgeries(lake))


if __name__ == "__main__":
    main(*sys.argv[1:])
