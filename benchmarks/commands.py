"""The commands that rewrite pictures, whole process, at a small size and at ten times that.

The baselines hide nothing by themselves: they cut, or blank one given rectangle.
"""

import io
import json
import os
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from PIL import Image, ImageDraw

from benchmarks.footage import write_footage
from benchmarks.measuring import measure, report, run, surglake
from surglake.lake import Lake

SHORT_S = {"480p": 32, "1080p": 10}
SCALE = 10
TOP_TENTH = "0,0,100%,10%"
X264 = ("-an", "-map_metadata", -1, "-c:v", "libx264", "-preset", "veryfast", "-crf", 18)


def frames_in(video):
    counting = ("-count_packets", "-show_entries", "stream=nb_read_packets", "-of", "csv=p=0")
    return int(run("ffprobe", "-v", "error", "-select_streams", "v", *counting, video))


def compare_clips(row, folder, lake, video, end_s):
    theirs = folder / "cut.mp4"
    baseline = measure(run, "ffmpeg", "-nostdin", "-ss", 2, "-to", end_s, "-i", video, *X264, theirs)
    for flags in ([], ["--reveal"]):
        ours = surglake(lake, "clips", "--phase", "Middle", "--out", folder / "clips", "--json", *flags)
        [clip] = json.loads(ours.result)["written"]
        assert abs(frames_in(clip["file"]) - frames_in(theirs)) <= 1
        report(" ".join(["clips", *flags, row]), baseline, ours)


def compare_copies(row, folder, lake, video):
    theirs, copy = folder / "boxed.mp4", folder / "copy.mp4"
    box = ("-vf", "drawbox=h=ih/10:color=black:t=fill", "-fps_mode", "passthrough")
    baseline = measure(run, "ffmpeg", "-nostdin", "-i", video, *box, *X264, theirs)
    ours = surglake(lake, "redact", video, "--only-given", "--rectangle", TOP_TENTH, "--out", copy)
    assert frames_in(copy) == frames_in(theirs)
    report(f"redact --out {row}", baseline, ours)


def blank_with_pillow(files):
    def blank(file):
        image = Image.open(file)
        ImageDraw.Draw(image).rectangle((0, 0, image.width, image.height // 10), "black")
        image.save(file, quality=90)

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(blank, files))


def compare_redactions(row, folder, lake):
    files = []
    for number, jpeg in enumerate(lake.frames("videos")["case"].read(["jpeg"])["jpeg"].to_pylist()):
        files.append(folder / f"{number}.jpg")
        files[-1].write_bytes(jpeg)
    baseline = measure(blank_with_pillow, files)
    ours = surglake(lake, "redact", "case", "--only-given", "--rectangle", TOP_TENTH, "--yes")
    [jpeg] = Lake(lake.root.uri).frames("videos")["case"].take("jpeg", [0])
    assert Image.open(io.BytesIO(jpeg)).convert("L").crop((0, 0, 400, 32)).getextrema()[1] < 8
    report(f"redact {row}", baseline, ours, "the baseline has no start-up")


def main():
    for resolution, short_s in SHORT_S.items():
        for duration_s in (short_s, short_s * SCALE):
            with tempfile.TemporaryDirectory() as scratch:
                folder, row, end_s = Path(scratch), f"{resolution}, {duration_s} s", duration_s - 2
                video = write_footage(folder / "videos/case.mp4", resolution, duration_s)
                labels = f"video,start,end,phase\ncase,0,2,Ends\ncase,2,{end_s},Middle\n"
                (video.parent / "labels.csv").write_text(labels)
                surglake(lake := Lake(folder / "lake"), "ingest", video.parent)
                compare_clips(row, folder, lake, video, end_s)
                compare_copies(row, folder, lake, video)
                compare_redactions(row, folder, lake)


if __name__ == "__main__":
    main()
