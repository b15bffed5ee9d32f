"""What the default model calls other footage, leaving out each of cholec80-mini's five surgeries in turn.

    python -m benchmarks.not_surgery FOLDER [TRUNK_MEMO]

FOLDER is that of `benchmarks.leave_one_out`, whose first seed of each fold it uses. Stills are judged as a
slideshow, and each as the first sample of a video.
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

from benchmarks.leave_one_out import DATASET
from benchmarks.trunk_memo import memoise_trunk
from surglake import load_model
from surglake.lake import Lake
from surglake.storage import Location
from surglake.video import encode_frame, sample_frames, sample_jpegs
from surglake.video.finder import PictureFinder
from surglake.video.images import stored_form
from surglake_schemas.footage import FOOTAGE, SURGERY
from surglake_schemas.settings.base import Sampling

DATA, SAMPLING = Path(os.environ["SURGLAKE_TEST_DATA"]), Sampling()
BLANKS = ("color=black", "color=blue", "color=white", "smptebars", "smptehdbars", "pal75bars")
LEAD_S, BREAK_S, TAIL_S = 600, 45, 120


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
    finder = PictureFinder()
    views = [finder.see(jpeg, time_s) for time_s, jpeg in enumerate(jpegs)]
    starts = range(0, len(jpegs), 8)
    return model.recognizer.run(model.encode(jpegs[n : n + 8], views[n : n + 8]) for n in starts)


def unchanged(model, jpegs, plain, insert):
    """For each of the surgery's samples: whether a lead-in, an interruption and a tail leave its phase."""
    lead, pause, tail = ([insert[n % len(insert)] for n in range(s)] for s in (LEAD_S, BREAK_S, TAIL_S))
    parts = lead, jpegs[: len(jpegs) // 2], pause, jpegs[len(jpegs) // 2 :], tail
    is_surgery = np.repeat([False, True, False, True, False], list(map(len, parts)))
    timeline = predict(model, [jpeg for part in parts for jpeg in part])
    return timeline.phase_ids[is_surgery] == plain.phase_ids


def main(folder, trunk_memo=None):
    if trunk_memo:
        memoise_trunk(trunk_memo)
    lake, others = Lake(Path(folder) / "default"), other_videos()
    verdicts, kept = defaultdict(list), defaultdict(list)
    for fold, video in enumerate(lake.videos(DATASET)):
        model = load_model(f"default-{fold}-0", lake)
        jpegs = lake.frames(DATASET)[video.video_id].read(["jpeg"])["jpeg"].to_pylist()
        plain = predict(model, jpegs)
        verdicts["the left-out surgery"].append(plain.outputs["footage"].values)
        for group, videos in others.items():
            verdicts[group].append(
                np.concatenate([predict(model, v).outputs["footage"].values for v in videos])
            )
        for name, insert in inserts(Image.open(io.BytesIO(jpegs[0])).size).items():
            kept[name].append(unchanged(model, jpegs, plain, insert))
        print(f"{video.video_id} is done", file=sys.stderr, flush=True)

    print(f"{'':26}{'samples':>8}", *(f"{kind:>12}" for kind in FOOTAGE), "  plain surgery in each fold")
    for group, folds in verdicts.items():
        shares = np.bincount(everything := np.concatenate(folds), minlength=len(FOOTAGE)) / len(everything)
        each = " ".join(f"{(codes == SURGERY).mean():.1%}" for codes in folds)
        print(f"{group:26}{len(everything):8}", *(f"{share:12.1%}" for share in shares), " ", each)
    for name, folds in kept.items():
        each = " ".join(f"{same.mean():.1%}" for same in folds)
        print(f"Phases unchanged by {name}: {np.concatenate(folds).mean():.2%} ({each})")


if __name__ == "__main__":
    main(*sys.argv[1:])
