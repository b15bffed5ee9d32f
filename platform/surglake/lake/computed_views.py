"""Views whose rows come from Python, so that SQL shares the library's rules for what is live and current."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, NamedTuple

import pyarrow as pa

from surglake.lake.completeness import label_completeness, prediction_is_partial
from surglake.lake.freshness import all_current
from surglake.lake.names import model_names
from surglake.lake.rows import Row
from surglake.lake.samples import Stored
from surglake.lake.service import History
from surglake_schemas.http import LIVE_DATASET
from surglake_schemas.records import Dataset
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
    ranks, videos = _ranks_in_service(lake), lake.videos()
    labels = {dataset: label_completeness(lake, dataset) for dataset in {video.dataset for video in videos}}
    predictions: dict[tuple[str, str], dict[str, Stored]] = defaultdict(dict)
    for stored in all_current(lake, PREDICTIONS):
        predictions[stored.slot.dataset, stored.slot.video_id][stored.slot.maker or ""] = stored
    for video in videos:
        row = {"dataset": video.dataset, "video_id": video.video_id}
        state, answered = (
            labels[video.dataset].get(video.video_id),
            predictions[video.dataset, video.video_id],
        )
        # A recording has no frames, so no model but the one that heard it can ever answer.
        models = [model for model in answered if model in ranks or video.is_recording]
        if models and state in (None, "unfinished"):
            model = max(models, key=lambda model: ranks.get(model, -1))
            yield {**row, "model": model, "partial": prediction_is_partial(lake, video, answered[model])}
        elif state:
            yield {**row, "model": None, "partial": state != "whole"}


def _ranks_in_service(lake: "Lake") -> dict[str, int]:
    """Live versions rank highest, the newest first. Those before them stand in until they have predicted."""
    history = History(lake.models.all(), lake.rows.read(MODEL_EVENTS))
    live = {bundle.id for bundle in history.live().values()}
    served = [bundle for name in list(history.versions) for bundle in history.served(name)]
    served.sort(key=lambda bundle: (bundle.id in live, bundle.manifest.created_at))
    return {bundle.id: rank for rank, bundle in enumerate(served)}


COMPUTED_VIEWS = {
    "live_models": ComputedView(_texts("name", "model"), _live_models),
    "current_predictions": ComputedView(_texts(*PREDICTIONS.partitions), _current_predictions),
    "current_graphs": ComputedView(_texts(*SCENE_GRAPHS.partitions), _current_graphs),
    "model_phases": ComputedView(_texts("dataset", "model", "model_phase", "phase"), _model_phases),
    "phase_sources": ComputedView(
        _texts("dataset", "video_id", "model").append(pa.field("partial", pa.bool_())), _phase_sources
    ),
}
