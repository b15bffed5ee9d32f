"""Lakes written straight to their tables, with predictions that a test dictates. No model is trained."""

import io
from dataclasses import asdict

import numpy as np
from PIL import Image

from surglake.lake.freshness import expected_fingerprints
from surglake_schemas.manifest import Manifest
from surglake_schemas.records import Dataset, Interval, Labels, Video
from surglake_schemas.tables import DATASETS, FRAMES, MASKS, PREDICTIONS

HOSTILE = "<img src=x onerror=alert(1)>"
PHASES = ["Open", HOSTILE, "=1+1"]
TRUTH = (Interval(0, 20, PHASES[0]), Interval(20, 40, PHASES[1]), Interval(40, 60, PHASES[2]))


def encoded(pixels, image_format):
    out = io.BytesIO()
    Image.fromarray(np.asarray(pixels, np.uint8)).save(out, image_format)
    return out.getvalue()


def grey_jpeg(frame_index):
    """Its brightness tells which frame it is."""
    return encoded(np.full((24, 32, 3), 4 * frame_index % 256), "JPEG")


def write(lake, table, dataset, video_id, fingerprint, maker, indexes, **payload):
    columns = {"frame_index": list(indexes), "time_s": [float(index) for index in indexes], **payload}
    return lake.samples.slot(table, dataset, video_id, fingerprint, maker).write([columns])


def add_videos(lake, splits, dataset="d", phases=PHASES, truth=TRUTH, length=60, **classes):
    """`splits` gives each video's split. All have the same frames and labels."""
    lake.rows.replace(DATASETS, [asdict(Dataset(dataset, "plain", list(phases), **classes))])
    jpegs = [grey_jpeg(index) for index in range(length)]
    lake.samples.commit(
        FRAMES, [write(lake, FRAMES, dataset, v, v, None, range(length), jpeg=jpegs) for v in splits]
    )
    lake.labels.ingest(dataset, dict.fromkeys(splits, Labels(tuple(truth))))
    shape = {"duration_s": length, "frame_count": length, "fps": 1.0, "native_fps": 25.0}
    lake.save_videos(
        [
            Video(
                dataset,
                v,
                split=split,
                fingerprint=v,
                content_hash=v,
                metadata={"surgeon": "AB"[n % 2]},
                **shape,
            )
            for n, (v, split) in enumerate(splits.items())
        ]
    )


def add_model(lake, name, answers, dataset="d", phases=PHASES, confidence=0.8, home=None, **manifest):
    """`answers` gives each video's phase ids; `confidence` is one number, or one for each video."""
    about = {"kind": "tcn", "settings": {}, "phases": list(phases), "inputs": {"features": "backbone@1"}}
    model = lake.models.register(Manifest(name=name, dataset=home or dataset, **about | manifest), b"").id
    expected, files = expected_fingerprints(lake, PREDICTIONS, dataset, model), []
    for video_id, ids in answers.items():
        sure = confidence[video_id] if isinstance(confidence, dict) else confidence
        probabilities = np.where(np.eye(len(phases))[ids], sure, (1 - sure) / (len(phases) - 1))
        payload = {
            "phase": [phases[i] for i in ids],
            "confidence": [sure] * len(ids),
            "probabilities": probabilities,
        }
        files.append(
            write(lake, PREDICTIONS, dataset, video_id, expected[video_id], model, range(len(ids)), **payload)
        )
    lake.samples.commit(PREDICTIONS, files)
    return model


def add_masks(lake, video_id, masks, source="ground_truth", dataset="d"):
    """`masks` by frame index."""
    fingerprint = expected_fingerprints(lake, MASKS, dataset, source).get(video_id, "masks")
    pngs = [encoded(mask, "PNG") for mask in masks.values()]
    lake.samples.commit(MASKS, [write(lake, MASKS, dataset, video_id, fingerprint, source, masks, png=pngs)])


def switching_at(*frames, length=60):
    """Phase ids that go up by one at each of `frames`."""
    return np.searchsorted(frames, np.arange(length), "right")
