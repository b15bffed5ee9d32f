"""Making one version of the annotators' labels the truth."""

from collections.abc import Collection
from dataclasses import dataclass, field

from surglake.evaluation.agreement import disputes, majority
from surglake.ingestion.split_planning import deal_splits
from surglake.lake import Lake
from surglake.lake.access_log import log_access
from surglake_schemas.errors import UsageError
from surglake_schemas.records import Labels


@dataclass
class Adjudication:
    """What `adjudicate` did.

    Attributes:
        saved: The videos whose truth changed.
        unchanged: Those that had this truth already.
        left: By video id: why it was left as it is.
        undecided_s: By video id: the seconds that some annotator labels, and that no answer won.
    """

    dataset: str
    saved: list[str] = field(default_factory=list)
    unchanged: list[str] = field(default_factory=list)
    left: dict[str, str] = field(default_factory=dict)
    undecided_s: dict[str, float] = field(default_factory=dict)


def adjudicate(
    lake: Lake,
    dataset: str | None = None,
    *,
    author: str,
    annotator: str | None = None,
    video_ids: Collection[str] = (),
) -> Adjudication:
    """Save the annotators' majority, or one annotator's labels, as a new version of the truth.

    Args:
        lake: The lake.
        dataset: Needed if the lake holds several.
        author: Who decides.
        annotator: Whose labels to take. By default, each moment goes to the phase that more than half give.
        video_ids: By default, every video that has annotators and no truth yet.
    """
    report = Adjudication(name := lake.dataset(dataset).dataset)
    ready = {video.video_id for video in lake.videos(name)}
    stored = {v: people for v, people in lake.annotators.read(name).items() if v in ready}
    if unknown := sorted(set(video_ids) - stored.keys()):
        raise UsageError(f"{name!r} has no video {unknown[0]!r} with an annotator's labels")
    if annotator is not None:
        annotator, known = lake.annotators.spelt(name, [annotator])[annotator], lake.annotators.names(name)
        if annotator not in known:
            raise UsageError(
                f"There is no annotator {annotator!r} (annotators: {', '.join(known) or 'none'})"
            )
    truths, decided = lake.labels.read(name), {}
    for video_id in sorted(video_ids or stored):
        people = {n: own for n, own in stored[video_id].items() if Labels(own).confirmed.phases}
        people = {n: own for n, own in people.items() if annotator in (None, n)}
        phases, truth = majority(people), truths.get(video_id, Labels()).confirmed.phases
        if not phases:
            report.left[video_id] = (
                f"{annotator} has not labelled it" if annotator else "no phase has a majority"
            )
        elif phases == majority({"": truth}):
            report.unchanged.append(video_id)
        elif truth and not video_ids:
            report.left[video_id] = "it has another truth already. To replace that, name the video"
        else:
            decided[video_id] = phases
            report.undecided_s[video_id] = sum(
                end_s - start_s
                for start_s, end_s, said in disputes(people)
                if 2 * max(map(list(said.values()).count, said.values())) <= len(said)
            )
    report.saved = lake.labels.overrule(name, "phases", decided, author)
    if report.saved:
        log_access(lake, "labelled", videos=[(name, video_id) for video_id in report.saved])
    deal_splits(lake, name, [*decided, *report.unchanged])
    return report
