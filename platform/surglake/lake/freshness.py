"""What each table's rows must have been made from. Rows that carry another fingerprint are stale.

An extraction's fingerprint covers the video's pixels and the model version that read them. A model version
never changes and pins its parents, so nothing further up the chain needs comparing.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cache, partial
from typing import TYPE_CHECKING

from surglake.lake.samples import Stored
from surglake.lake.subjects import twins_of
from surglake_schemas.manifest import Manifest, Role
from surglake_schemas.records import Labels, Video, fingerprint, video_key
from surglake_schemas.tables import (
    FEATURES,
    GROUND_TRUTH,
    IMPORTED,
    MASKS,
    PREDICTIONS,
    SCENE_GRAPHS,
    TABLES,
    SampleTable,
)

if TYPE_CHECKING:
    from surglake.lake import Lake


def expected_fingerprints(
    lake: "Lake", table: SampleTable, dataset: str, maker: str | None
) -> dict[str, str]:
    """By id, for each ready video that `maker` can make rows for."""
    videos = {video.video_id: video for video in lake.videos(dataset)}
    if maker is None:
        return {video_id: video.fingerprint or "" for video_id, video in videos.items()}
    if maker in (GROUND_TRUTH, IMPORTED):
        # Ingest keeps these rows in step with the videos; graphs follow the masks they were made from.
        ingested = lake.samples.index(MASKS if maker == GROUND_TRUTH else FEATURES, dataset, maker)
        return {video_id: stored.fingerprint for video_id, stored in ingested.items() if video_id in videos}
    if table is PREDICTIONS:
        inputs = lake.models.get(maker).manifest.inputs
        return _predicted_from(maker, input_fingerprints(lake, dataset, inputs))
    return {
        video_id: fingerprint(maker, stored.fingerprint) for video_id, stored in lake.frames(dataset).items()
    }


def all_current(lake: "Lake", table: SampleTable) -> Iterator[Stored]:
    """The rows that are not stale, of every dataset and maker."""
    groups: dict[tuple[str, str], dict[str, Stored]] = defaultdict(dict)
    for stored in lake.samples.all(table):
        groups[stored.slot.dataset, stored.slot.maker or ""][stored.slot.video_id] = stored
    manifests = {bundle.id: bundle.manifest for bundle in lake.models.all()}
    recordings = {(video.dataset, video.video_id) for video in lake.videos() if video.is_recording}
    # The seeds and versions of a model mostly read the same tables.
    read = cache(lambda dataset, *inputs: input_fingerprints(lake, dataset, dict(inputs)))
    for (dataset, maker), found in groups.items():
        if table is not PREDICTIONS:
            expected = expected_fingerprints(lake, table, dataset, maker)
        elif maker in manifests:
            expected = _predicted_from(maker, read(dataset, *manifests[maker].inputs.items()))
        else:
            expected = {}
        expected |= {v: stored.fingerprint for v, stored in found.items() if (dataset, v) in recordings}
        yield from fresh(found, expected).values()


def _predicted_from(model: str, inputs: Mapping[str, list[str]]) -> dict[str, str]:
    return {video_id: fingerprint(model, made) for video_id, made in inputs.items()}


def input_fingerprints(lake: "Lake", dataset: str, inputs: Mapping[str, str]) -> dict[str, list[str]]:
    """For each video that has or can get all of a phase model's `inputs`: what they are made from."""
    found = []
    for name, source in sorted(inputs.items()):
        table = TABLES[name]
        if isinstance(table, SampleTable):
            found.append(expected_fingerprints(lake, table, dataset, source))
        else:
            labels = lake.labels.read(dataset)
            with_tools = (v for v in lake.videos(dataset) if labels.get(v.video_id, Labels()).tool_spans)
            found.append(
                {video.video_id: _tool_fingerprint(video, labels[video.video_id]) for video in with_tools}
            )
    return {v: [made[v] for made in found] for v in found[0] if all(v in made for made in found)}


def lacking_masks(lake: "Lake", dataset: str, inputs: Mapping[str, str]) -> set[str]:
    """The videos that a model of labelled masks has nothing to read of, while it has of others."""
    if inputs.get(SCENE_GRAPHS.name) != GROUND_TRUTH:
        return set()
    masked = expected_fingerprints(lake, MASKS, dataset, GROUND_TRUTH)
    return {video.video_id for video in lake.videos(dataset) if masked and video.video_id not in masked}


def training_fingerprints(
    lake: "Lake",
    dataset: str,
    role: Role,
    inputs: Mapping[str, str],
    tools_only: bool = False,
    unconfirmed: bool = False,
) -> dict[str, str]:
    """By id, for each training or validation video that such a model can learn from: its fingerprint."""
    labels = {
        v: found if unconfirmed else found.confirmed for v, found in lasting_labels(lake, dataset).items()
    }
    examples: Mapping[str, object]
    if role == "segmenter":
        examples = expected_fingerprints(lake, MASKS, dataset, GROUND_TRUTH)
    elif tools_only:
        examples = {v: _tool_labels(found).fingerprint for v, found in labels.items() if found.knows_tools}
    elif role == "backbone":
        examples = {
            v: _with_timestamps(found.fingerprint, found)
            for v, found in labels.items()
            if found.phases or found.timestamps or found.knows_tools
        }
    else:
        examples = {
            v: _with_timestamps(_phase_fingerprint(found), found)
            for v, found in labels.items()
            if found.phases or found.timestamps
        }
    pixels = {video_id: [stored.fingerprint] for video_id, stored in lake.frames(dataset).items()}
    read = input_fingerprints(lake, dataset, inputs) if inputs else pixels
    # Tags put a video in no split, so that it can still become a test video when it gets its phases.
    splits = ("train", "val", None) if tools_only else ("train", "val")
    return {
        video.video_id: fingerprint(video.split or "train", read[video.video_id], examples[video.video_id])
        for video in lake.videos(dataset)
        if video.split in splits and video.video_id in read and video.video_id in examples
    }


def pooled_fingerprints(
    lake: "Lake",
    datasets: Sequence[str],
    role: Role,
    inputs: Mapping[str, str],
    tools_only: bool = False,
    unconfirmed: bool = False,
) -> dict[str, str]:
    """The same for one dataset or several, by `video_key`. No test video's copy or patient is among them."""
    twins = twins_of(lake, datasets, "test")
    return {
        key: made
        for dataset in datasets
        for v, made in training_fingerprints(lake, dataset, role, inputs, tools_only, unconfirmed).items()
        if (key := video_key(dataset, v)) not in twins
    }


def changes_since_training(lake: "Lake", manifest: Manifest) -> tuple[list[str], int]:
    """The videos that are new or changed for this model, and how many of its own are gone."""
    now = partial(
        pooled_fingerprints, lake, manifest.datasets, manifest.role, manifest.inputs, manifest.spots_tools
    )
    # The first release counted unconfirmed segments without being asked, and its models stay current.
    with_unconfirmed = now(unconfirmed=True)
    wanted = with_unconfirmed if manifest.settings.get("learn_unconfirmed") else now()
    then, changed = dict(manifest.trained_on), []
    for video in (video for dataset in manifest.datasets for video in lake.videos(dataset)):
        made = with_unconfirmed.get(key := video.key)
        if made and then.pop(key, None) not in (made, wanted.get(key)):
            changed.append(f"{video.video_id} of {video.dataset}" if manifest.pooled else video.video_id)
    return changed, len(then)


def lasting_labels(lake: "Lake", dataset: str) -> dict[str, Labels]:
    """For fingerprints: the labels with each phase under its first name."""
    names = next((row.first_phase_names for row in lake.datasets() if row.dataset == dataset), {})
    return {video_id: labels.renamed(names) for video_id, labels in lake.labels.read(dataset).items()}


def _phase_fingerprint(labels: Labels) -> str:
    phases = Labels(phases=labels.phases).fingerprint
    return fingerprint(phases, labels.out_of_body) if labels.out_of_body else phases


def _with_timestamps(digest: str, labels: Labels) -> str:
    return fingerprint(digest, [i[1:3] for i in labels.timestamps]) if labels.timestamps else digest


def _tool_fingerprint(video: Video, labels: Labels) -> str:
    return fingerprint(video.fps, video.frame_count, _tool_labels(labels).fingerprint)


def _tool_labels(labels: Labels) -> Labels:
    return Labels(tools=labels.tools, tool_spans=labels.tool_spans, tags=labels.tags)


def fresh(stored: Mapping[str, Stored], expected: Mapping[str, str]) -> dict[str, Stored]:
    return {
        v: stored[v]
        for v, made_from in expected.items()
        if v in stored and stored[v].fingerprint == made_from
    }
