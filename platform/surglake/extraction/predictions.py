"""A phase model's answers for the videos of a dataset."""

from collections.abc import Collection, Iterator
from functools import partial

from surglake.bundle import Bundle
from surglake.extraction.fill import Filled, fill
from surglake.inference.inputs import VideoInputs, video_inputs
from surglake.inference.model_cache import loaded
from surglake.lake import Lake
from surglake.lake.predictions import lacks_tools, prediction_columns
from surglake.lake.samples import Columns
from surglake.scheduling import Mapper
from surglake_schemas.errors import SurglakeError
from surglake_schemas.tables import GROUND_TRUTH, PREDICTIONS, SCENE_GRAPHS, TOOL_LABELS

_SAMPLES_PER_TASK = 20_000


def check_fits(lake: Lake, dataset: str, model: Bundle, only: Collection[str]) -> None:
    """A temporal model run at another rate, or on other tools, gives plausible and wrong answers."""
    manifest = model.manifest
    for video in lake.videos(dataset):
        if video.video_id in only and video.fps != manifest.sampling.fps:
            rate = "no regular rate" if video.fps is None else f"{video.fps:g} fps"
            raise SurglakeError(
                f"{model.id} works at {manifest.sampling.fps:g} fps, but {video.video_id} is at {rate}: "
                f"ingest it with the option `fps={manifest.sampling.fps:g}`"
            )
    if TOOL_LABELS.name in manifest.inputs and (
        absent := set(manifest.tools) - set(lake.dataset(dataset).tools)
    ):
        raise SurglakeError(
            f"{model.id} reads tools that {dataset!r} does not label: {', '.join(sorted(absent))}"
        )
    if (
        manifest.inputs.get(SCENE_GRAPHS.name) == GROUND_TRUTH
        and lake.dataset(dataset).classes != manifest.classes
    ):
        raise SurglakeError(f"{model.id} reads masks of other classes than those of {dataset!r}")


def extract_predictions(
    lake: Lake, dataset: str, model: Bundle, only: Collection[str], mapper: Mapper = map
) -> Filled:
    """From the model's input tables as they are: a video that lacks its input fails."""
    check_fits(lake, dataset, model, only)
    inputs = video_inputs(lake, dataset, model.manifest.inputs)
    sources = {v: (source, source.video.frame_count) for v, source in inputs.items() if v in only}
    report = fill(
        lake,
        PREDICTIONS,
        dataset,
        model.id,
        sources,
        partial(_compute, model),
        mapper,
        _SAMPLES_PER_TASK,
        divisible=False,
        is_incomplete=lacks_tools if model.spotted_tools else None,
    )
    needs = " and ".join(f"{table} ({source})" for table, source in model.manifest.inputs.items())
    report.failed |= {video_id: f"It has no current {needs}" for video_id in only if video_id not in inputs}
    return report


def _compute(model: Bundle, source: VideoInputs, _: range) -> Iterator[Columns]:
    from surglake.inference.recognizer import Recognizer

    indices, times_s = source.grid()
    is_static = model.manifest.is_graph_model and model.manifest.settings["window"] == 1
    if len(indices) < source.video.frame_count and not is_static:
        raise SurglakeError(f"Only {len(indices)} of its {source.video.frame_count} samples have an input")
    yield prediction_columns(loaded(Recognizer, model).run([source.encoding(model)], times_s), indices)
