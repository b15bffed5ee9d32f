"""Views whose rows come from Python, so that SQL shares the library's rules for what is live and current."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, NamedTuple

import pyarrow as pa

from surglake.lake.access_log import video_keys
from surglake.lake.completeness import label_completeness, prediction_is_partial
from surglake.lake.freshness import all_current
from surglake.lake.names import model_names
from surglake.lake.rows import Row
from surglake.lake.samples import Stored
from surglake.lake.service import History
from surglake_schemas.http import LIVE_DATASET
from surglake_schemas.records import Dataset, Video
from surglake_schemas.tables import MODEL_EVENTS, PREDICTIONS, SCENE_GRAPHS, TEXT

if TYPE_CHECKING:
    from surglake.lake import Lake


class ComputedView(NamedTuple):
    schema: pa.Schema
    rows: Callable[["Lake"], Iterator[Row]]

    def read(self, lake: "Lake") -> pa.Table:
        return pa.Table.from_pylist(list(self.rows(lake)), self.schema)


def _texts(*names: str) -> pa.Schema:
    return pa.schema(dict.fromkeys(names, TEXT))


def _live_models(lake: "Lake") -> Iterator[Row]:
    return ({"name": name, "model": bundle.id} for name, bundle in sorted(lake.models.live().items()))


def _current_predictions(lake: "Lake") -> Iterator[Row]:
    return (stored.slot.partition for stored in all_current(lake, PREDICTIONS))


def _current_graphs(lake: "Lake") -> Iterator[Row]:
    return (stored.slot.partition for stored in all_current(lake, SCENE_GRAPHS))


def _model_phases(lake: "Lake") -> Iterator[Row]:
    datasets = lake.datasets()
    with_recordings = {dataset.dataset: dataset for dataset in (Dataset(LIVE_DATASET, ""), *datasets)}
    for bundle in lake.models.all():
        for dataset in with_recordings.values():
            for name, phase in model_names(bundle.manifest, dataset, datasets).items():
                yield {"dataset": dataset.dataset, "model": bundle.id, "model_phase": name, "phase": phase}


def _phase_sources(lake: "Lake") -> Iterator[Row]:
    """For each video with a timeline: the model that speaks where no label does, and whether it is whole."""
    videos, in_service = lake.videos(), _predictions_in_service(lake)
    labels = {dataset: label_completeness(lake, dataset) for dataset in {video.dataset for video in videos}}
    for video in videos:
        state, answered = labels[video.dataset].get(video.video_id), in_service(video)
        if answered and state in (None, "unfinished"):
            yield _source(lake, video, answered[0])
        elif state:
            yield {
                "dataset": video.dataset,
                "video_id": video.video_id,
                "model": None,
                "partial": state != "whole",
            }


def _case_facts(lake: "Lake") -> Iterator[Row]:
    from surglake.lake.case_facts import case_facts  # The readers are slow to import.

    return case_facts(lake)


def _model_tools(lake: "Lake") -> Iterator[Row]:
    return (
        {"model": bundle.id, "tool": tool} for bundle in lake.models.all() for tool in bundle.spotted_tools
    )


def _tool_sources(lake: "Lake") -> Iterator[Row]:
    """For each video: the model that speaks for its tools."""
    spotters, in_service = {row["model"] for row in _model_tools(lake)}, _predictions_in_service(lake)
    for video in lake.videos():
        if answered := [stored for stored in in_service(video) if stored.slot.maker in spotters]:
            yield _source(lake, video, answered[0])


def _source(lake: "Lake", video: Video, stored: Stored) -> Row:
    partial = prediction_is_partial(lake, video, stored)
    return {
        "dataset": video.dataset,
        "video_id": video.video_id,
        "model": stored.slot.maker,
        "partial": partial,
    }


def _predictions_in_service(lake: "Lake") -> Callable[[Video], list[Stored]]:
    """For a video: its current predictions from models that are or were live, the best ranked first."""
    ranks, by_video = _ranks_in_service(lake), defaultdict(list)
    for stored in sorted(all_current(lake, PREDICTIONS), key=lambda s: -ranks.get(s.slot.maker or "", -1)):
        by_video[stored.slot.dataset, stored.slot.video_id].append(stored)
    # A recording has no frames, so no model but the one that heard it can ever answer.
    return lambda video: [
        stored
        for stored in by_video[video.dataset, video.video_id]
        if stored.slot.maker in ranks or video.is_recording
    ]


def _ranks_in_service(lake: "Lake") -> dict[str, int]:
    """Live versions rank highest, the newest first. Those before them stand in until they have predicted."""
    history = History(lake.models.all(), lake.rows.read(MODEL_EVENTS))
    live = {bundle.id for bundle in history.live().values()}
    served = [bundle for name in list(history.versions) for bundle in history.served(name)]
    served.sort(key=lambda bundle: (bundle.id in live, bundle.manifest.created_at))
    return {bundle.id: rank for rank, bundle in enumerate(served)}


_SOURCES = _texts("dataset", "video_id", "model").append(pa.field("partial", pa.bool_()))
COMPUTED_VIEWS = {
    "video_keys": ComputedView(_texts("dataset", "video_id", "video_key"), video_keys),
    "live_models": ComputedView(_texts("name", "model"), _live_models),
    "current_predictions": ComputedView(_texts(*PREDICTIONS.partitions), _current_predictions),
    "current_graphs": ComputedView(_texts(*SCENE_GRAPHS.partitions), _current_graphs),
    "model_phases": ComputedView(_texts("dataset", "model", "model_phase", "phase"), _model_phases),
    "phase_sources": ComputedView(_SOURCES, _phase_sources),
    "model_tools": ComputedView(_texts("model", "tool"), _model_tools),
    "case_facts": ComputedView(_texts("dataset", "video_id", "surgeon", "site", "month"), _case_facts),
    "tool_sources": ComputedView(_SOURCES, _tool_sources),
}
