"""All that a report says of one case. Every length of time comes from the SQL views."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from surglake.lake import Lake
from surglake.lake.hiding import hiding_for
from surglake.lake.rows import Row
from surglake.reporting.cases.cohort import in_order, read_views
from surglake.reporting.stills import small_jpeg
from surglake.run_lengths import Runs
from surglake.video.hiding import is_black
from surglake_schemas.errors import SurglakeError
from surglake_schemas.records import Interval, Labels, Video

LABEL_SOURCES = ("labels", "model_labels")
_SURE_FROM, _SHORTEST_DOUBT_S = 0.7, 10
"""Nearly every change of phase has a few unsure seconds, which are no news."""
_KEY_FRAME_PX = 360
_KEY_FRAME_PLACES = (0.5, 0.35, 0.65, 0.2, 0.8, 0.05, 0.95)


class KeyFrame(NamedTuple):
    phase: str
    time_s: float
    jpeg: bytes


@dataclass(frozen=True)
class Case:
    video: Video
    facts: Row
    """Its row of `case_facts`."""
    phases: list[str]
    """The dataset's, and then any others. A phase's position gives its colour."""
    segments: list[Row]
    durations: list[Row]
    """Of `case_durations` or, for a partial timeline, of `phase_durations`. In the order of the case."""
    whole: Row | None
    """The row of `case_durations` for the whole operation. None if the timeline is partial."""
    findings: list[Row]
    tools: list[Row]
    """Of `case_tools`."""
    unsure: list[Interval]
    """Where a prediction is used, and had little confidence."""
    footage: list[Interval]
    """The stretches that are not plain surgery."""
    key_frames: list[KeyFrame]
    is_revealed: bool


def read_case(lake: Lake, video: Video, *, reveal: bool = False) -> Case:
    found = read_views(
        lake,
        video.dataset,
        video.video_id,
        facts="FROM case_facts",
        segments="FROM case_segments",
        durations="FROM case_durations",
        sums="""SELECT dataset, video_id, phase, sum(duration_s) AS duration_s, min(start_s) AS first_start_s
                FROM case_segments GROUP BY ALL""",
        findings="FROM unusual_cases",
        tools="FROM case_tools",
        samples="""SELECT dataset, video_id, time_s, confidence, footage
                   FROM predicted_samples SEMI JOIN phase_sources USING (dataset, video_id, model)""",
    )
    if not (segments := sorted(found["segments"], key=lambda row: row["start_s"])):
        raise SurglakeError(
            f"{video.video_id} has no timeline yet: label it, or run `surglake predict --dataset "
            f"{video.dataset}` with a model that is live"
        )
    durations = [row for row in found["durations"] or found["sums"] if row["phase"] is not None]
    samples = sorted(found["samples"], key=lambda row: row["time_s"])
    marked = lake.labels.read(video.dataset, video.video_id).get(video.video_id, Labels()).out_of_body
    footage = _stretches(video, samples, [row["footage"] or "surgery" for row in samples])
    named = next((row.phases for row in lake.datasets() if row.dataset == video.dataset), [])
    return Case(
        video,
        found["facts"][0],
        list(dict.fromkeys([*named, *(row["phase"] for row in segments)])),
        segments,
        sorted(durations, key=lambda row: row["first_start_s"]),
        next((row for row in found["durations"] if row["phase"] is None), None),
        in_order(found["findings"]),
        sorted(found["tools"], key=lambda row: (row["start_s"], row["tool"])),
        _unsure(video, samples, segments),
        [i._replace(name="out_of_body") for i in marked]
        + [i for i in footage if i.name != "surgery" and not (marked and i.name == "out_of_body")],
        _key_frames(lake, video, segments, reveal),
        reveal,
    )


def _stretches(video: Video, samples: Sequence[Row], values: Sequence[object]) -> list[Interval]:
    if not samples:
        return []
    edges_s = [*(row["time_s"] for row in samples), max(video.duration_s or 0, samples[-1]["time_s"])]
    return [
        Interval(edges_s[a], edges_s[b], str(v)) for a, b, v in zip(*Runs.of(np.array(values)), strict=True)
    ]


def _unsure(video: Video, samples: Sequence[Row], segments: Sequence[Row]) -> list[Interval]:
    times_s = np.array([row["time_s"] for row in samples])
    is_predicted = np.zeros(len(samples), bool)
    for row in segments:
        if row["source"] not in LABEL_SOURCES:
            is_predicted[slice(*np.searchsorted(times_s, [row["start_s"], row["end_s"]]))] = True
    is_low = np.array([row["confidence"] for row in samples], float) < _SURE_FROM
    stretches = _stretches(video, samples, np.where(is_low & is_predicted, "unsure", "").tolist())
    return [i for i in stretches if i.name and i.end_s - i.start_s >= _SHORTEST_DOUBT_S]


def _key_frames(lake: Lake, video: Video, segments: Sequence[Row], reveal: bool) -> list[KeyFrame]:
    """For each phase, the middle of its longest stretch, or the nearest place to it that may be shown."""
    if (frames := lake.frames(video.dataset).get(video.video_id)) is None:
        return []
    is_regular = video.fps and len(frames) == video.frame_count
    times_s = (
        np.arange(len(frames)) / (video.fps or 1) if is_regular else frames.read(["time_s"])[0].to_numpy()
    )
    hiding, key_frames = hiding_for(lake, video.dataset, video.video_id, reveal=reveal), []
    for phase, row in {row["phase"]: row for row in sorted(segments, key=lambda r: r["duration_s"])}.items():
        first, stop = np.searchsorted(times_s, [row["start_s"], row["end_s"]]).tolist()
        places = (first + int(share * (stop - first)) for share in _KEY_FRAME_PLACES if first < stop)
        for position in dict.fromkeys(places):
            [jpeg], time_s = frames.take("jpeg", [position]), float(times_s[position])
            if not is_black(shown := hiding.jpeg(jpeg, time_s)):
                key_frames.append(KeyFrame(phase, time_s, small_jpeg(shown, _KEY_FRAME_PX)))
                break
    return sorted(key_frames, key=lambda frame: frame.time_s)
