"""What people have said of a video besides its true phases: tools, timestamps and each annotator's labels."""

from collections import defaultdict
from dataclasses import asdict

from tenacity import retry, retry_if_exception_type, stop_after_attempt

from surglake.evaluation.agreement import disputes, joined, majority
from surglake.lake import Lake
from surglake.lake.labels import LabelConflict
from surglake.lake.splits import join_a_split
from surglake_schemas.records import Interval, Labels, Video
from surglake_serving.review.corrections import Correction, described, within_video
from surglake_serving.review.models import Json, phase_model

SAME_MOMENT_S = 1e-4
NO_ANNOTATIONS: Json = {"tools": [], "timestamps": [], "annotators": [], "disputes": [], "majority": []}


def annotations(lake: Lake, video: Video) -> Json:
    key = video.dataset, video.video_id
    labels = lake.labels.read(*key).get(video.video_id, Labels())
    people = lake.annotators.read(*key).get(video.video_id, {})
    in_view, tagged = defaultdict(list), defaultdict(list)
    for interval in labels.tools:
        in_view[interval.name].append(interval)
    for tag in lake.tags.read(*key).get(video.video_id, ()):
        tagged[tag.tool].append((round(tag.time_s, 6), tag.present))
    spanned = {span.name for span in labels.tool_spans}
    return {
        "tools": [
            {
                "name": tool,
                "labels": [i[:2] for i in joined(in_view[tool])] if spanned & {"", tool} else None,
                "tags": tagged[tool],
            }
            for tool in lake.dataset(video.dataset).tools
        ],
        "timestamps": [(mark.start_s, mark.name) for mark in labels.timestamps],
        "annotators": list(people.items()),
        "disputes": [dispute[:2] for dispute in disputes(people)],
        "majority": majority(people),
    }


def own_labels(lake: Lake, video: Video, annotator: str) -> Json:
    """In the form of `current_labels`, with nothing that anyone else has said."""
    own = lake.annotators.own(video.dataset, video.video_id, annotator)
    return described(own) | {
        "author": annotator,
        "labelled_at": None,
        "latest_version": own.number,
        "is_own": True,
        "split": video.split,
        "phases": lake.dataset(video.dataset).phases,
    }


def save_own_labels(lake: Lake, video: Video, change: Correction) -> None:
    own = lake.annotators.own(video.dataset, video.video_id, change.author)
    phases = within_video(video, [Interval(*segment) for segment in change.segments], own.intervals)
    lake.annotators.save(video.dataset, video.video_id, phases, change.author, change.base_version)


@retry(retry=retry_if_exception_type(LabelConflict), stop=stop_after_attempt(5), reraise=True)
def set_timestamp(lake: Lake, video: Video, time_s: float, phase: str | None, author: str) -> None:
    """One moment at a time, so that what a colleague marks meanwhile stays. None takes it away."""
    current = lake.timestamps.current(video.dataset, video.video_id)
    marks = [
        (mark.start_s, mark.name) for mark in current.intervals if abs(mark.start_s - time_s) > SAME_MOMENT_S
    ]
    marks += [(time_s, phase)] if phase else []
    lake.timestamps.save(video.dataset, video.video_id, marks, author, current.number)
    if phase:
        join_a_split(lake, video.dataset, video.video_id)


def agreement_of(lake: Lake, dataset: str, video_id: str | None, model: str | None) -> Json:
    from surglake.scoring.agreement import agreement

    named = model and phase_model(lake, model).id
    return asdict(agreement(lake, dataset, video_ids=[video_id] if video_id else [], model=named))
