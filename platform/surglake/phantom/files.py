"""Phantom surgeries as a folder that `ingest` reads."""

import csv
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import av
import numpy as np
from PIL import Image

from surglake.phantom.procedure import ANATOMY, CLASSES
from surglake.phantom.surgery import Surgery
from surglake_schemas.records import Interval


def write_phantom(
    folder: Path,
    videos: int = 12,
    duration_s: float = 100.0,
    seed: int = 0,
    *,
    size: tuple[int, int] = (256, 192),
    fps: int = 5,
    mask_every_s: int | None = 1,
) -> Path:
    """Write `videos/`, `masks/`, `labels.csv`, `splits.csv` and `classes.csv`, and return `folder`.

    Each video lasts whole seconds, within 15% of `duration_s`. `size` is an even (width, height).
    From three videos up, the last quarter is the test split and the sixth before it validation.
    """
    rng = np.random.default_rng(seed)
    names = [f"eye{number:02d}" for number in range(1, videos + 1)]
    plans = [(int(rng.integers(2**32)), max(1, round(duration_s * rng.uniform(0.85, 1.15)))) for _ in names]
    (folder / "videos").mkdir(parents=True, exist_ok=True)

    def write(name: str, plan: tuple[int, int]) -> list[Interval]:
        surgery = Surgery(*plan, size)
        _write_video(surgery, folder / "videos" / f"{name}.mp4", fps)
        if mask_every_s:
            (folder / "masks" / name).mkdir(parents=True, exist_ok=True)
            for time_s in range(0, plan[1], mask_every_s):
                mask = Image.fromarray(surgery.render(time_s)[1])
                mask.save(folder / "masks" / name / f"{time_s * fps}.png", compress_level=1)
        return surgery.phases

    with ThreadPoolExecutor(4) as pool:
        timelines = dict(zip(names, pool.map(write, names, plans), strict=True))

    labels = [(name, *phase[:3]) for name, phases in timelines.items() for phase in phases]
    _write_csv(folder / "labels.csv", ("video", "start", "end", "phase"), labels)
    test, val = (max(1, videos // 4), max(1, videos // 6)) if videos >= 3 else (0, 0)
    splits = ["train"] * (videos - val - test) + ["val"] * val + ["test"] * test
    _write_csv(folder / "splits.csv", ("video", "split"), zip(names, splits, strict=True))
    if mask_every_s:
        classes = [
            (i, name, "anatomy" if name in ANATOMY else "instrument") for i, name in enumerate(CLASSES)
        ]
        _write_csv(folder / "classes.csv", ("id", "name", "kind"), classes)
    return folder


def _write_video(surgery: Surgery, path: Path, fps: int) -> None:
    with av.open(path, "w") as container:
        # One encoder thread gives the same bytes on every run.
        options = {"preset": "superfast", "crf": "20", "g": str(10 * fps), "threads": "1"}
        stream = container.add_stream("libx264", rate=fps, options=options)
        stream.width, stream.height = surgery.size
        stream.pix_fmt = "yuv420p"
        for number in range(round(surgery.phases[-1].end_s * fps)):
            frame = av.VideoFrame.from_ndarray(surgery.render(number / fps)[0], format="rgb24")
            container.mux(stream.encode(frame))
        container.mux(stream.encode())


def _write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([header, *rows])
