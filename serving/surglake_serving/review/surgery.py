"""What the Surgery view reads: one video's timelines, and its frames, masks and graphs one by one."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import asdict

import numpy as np

from surglake.bundle import Bundle
from surglake.inference.inputs import video_inputs
from surglake.lake import Lake
from surglake.lake.predictions import read_scores
from surglake.lake.samples import Stored
from surglake.reporting.palette import COLOURS, legend
from surglake.reporting.stills import anchors, coloured_mask
from surglake.run_lengths import Runs
from surglake.scoring.answers import READERS, Answers
from surglake.timeline import Output
from surglake_schemas.errors import KindError
from surglake_schemas.http import Refusal
from surglake_schemas.outputs import IN_VIEW
from surglake_schemas.records import Interval, Video
from surglake_schemas.tables import (
    FRAMES,
    GROUND_TRUTH,
    MASKS,
    PREDICTIONS,
    SCENE_GRAPHS,
    VIDEOS,
    SampleTable,
)
from surglake_serving.review.agreement import Agreement
from surglake_serving.review.annotations import NO_ANNOTATIONS, SAME_MOMENT_S, annotations, own_labels
from surglake_serving.review.corrections import current_labels
from surglake_serving.review.models import Json, Reading, model_list, newest_first, phase_model
from surglake_serving.review.pictures import Pictures
from surglake_serving.review.samples import SampleReader, grid


class Surgeries:
    def __init__(self, lake: Lake) -> None:
        self._lake, self._samples = lake, SampleReader(lake)
        self.pictures = Pictures(lake, self._samples)

    def video(self, dataset: str, video_id: str) -> Video:
        rows = self._lake.rows.read(VIDEOS, dataset=dataset, video_id=video_id).to_pylist(
            maps_as_pydicts="strict"
        )
        if not rows:
            raise Refusal(404, f"There is no video {video_id!r} in dataset {dataset!r}")
        if rows[0]["status"] != "ready":
            raise Refusal(404, f"{video_id} could not be loaded: {rows[0]['error']}")
        return Video(**rows[0])

    def describe(self, video: Video, blind_for: str | None = None) -> Json:
        """An annotator who works blind gets their own labels, and nothing from a model or anyone else."""
        dataset = self._lake.dataset(video.dataset)
        bundles = [] if blind_for else newest_first(self._lake, self._makers(PREDICTIONS, video))
        with ThreadPoolExecutor(READERS) as pool:
            timelines = pool.map(lambda bundle: self._timeline(video, bundle), bundles)
            models = [
                about | timeline
                for about, timeline in zip(model_list(self._lake, bundles), timelines, strict=True)
                if timeline
            ]
        masks, graphs = self._makers(MASKS, video), self._makers(SCENE_GRAPHS, video)
        sources = [bundle.id for bundle in newest_first(self._lake, masks | graphs)]
        if GROUND_TRUTH in masks | graphs:
            sources.append(GROUND_TRUTH)
        frames = self._samples.stored(FRAMES, video.dataset, video.video_id)
        pictures = frames or self._samples.stored(MASKS, video.dataset, video.video_id, GROUND_TRUTH)
        frame_indexes = np.arange(max(video.frame_count, 1))
        frame_indexes, times_s = (
            grid(pictures) if pictures else (frame_indexes, frame_indexes / (video.fps or 1))
        )
        return {
            "warnings": video.warnings,
            "duration_s": video.duration_s,
            "has_frames": frames is not None,
            "frame_indexes": frame_indexes.tolist(),
            "times_s": times_s.round(6).tolist(),
            "phases": legend(
                dict.fromkeys([*dataset.phases, *(name for m in models for name in m["phases"])])
            ),
            "palette": COLOURS,
            "labels": own_labels(self._lake, video, blind_for)
            if blind_for
            else current_labels(self._lake, video),
            **(NO_ANNOTATIONS if blind_for else annotations(self._lake, video)),
            "models": models,
            "scenes": [
                {
                    "name": source,
                    "has_masks": source in masks,
                    "has_graphs": source in graphs,
                    "classes": legend(self._classes(video.dataset, source)),
                }
                for source in sources
                if not blind_for
            ],
        }

    def moment(self, video: Video, time_s: float) -> Json:
        """The sample that is nearest to a time, with its tags and its timestamp."""
        key = video.dataset, video.video_id
        if (frames := self._samples.stored(FRAMES, *key)) is None:
            raise Refusal(404, f"{video.video_id} was loaded without its video")
        frame_indexes, times_s = grid(frames)
        position = np.abs(times_s - time_s).argmin()
        time_s = round(float(times_s[position]), 6)
        tags = self._lake.tags.read(*key).get(video.video_id, ())
        marks = self._lake.timestamps.current(*key).intervals
        return {
            "frame_index": int(frame_indexes[position]),
            "time_s": time_s,
            "step_s": (video.duration_s or 0) / len(times_s) if video.fps is None else 1 / video.fps,
            "duration_s": video.duration_s,
            "split": video.split,
            "tags": {tag.tool: tag.present for tag in tags if abs(tag.time_s - time_s) < SAME_MOMENT_S},
            "phase": next((mark.name for mark in marks if abs(mark.start_s - time_s) < SAME_MOMENT_S), None),
        }

    def phases_guess(self, dataset: str, video_id: str, time_s: float) -> Json | None:
        """By the newest model, which has learnt from the most labels."""
        makers = self._makers(PREDICTIONS, self.video(dataset, video_id))
        for bundle in newest_first(self._lake, makers):
            if self._samples.stored(PREDICTIONS, dataset, video_id, bundle.id):
                row, names = self._prediction(dataset, video_id, bundle, time_s)
                return {"model": bundle.id, "phase": names.get(row["phase"]), "confidence": row["confidence"]}
        return None

    def disagreements(
        self, dataset: str, video_id: str, model: str, labels: Sequence[Interval], other: str | None
    ) -> Json:
        """Where `model` differs from `labels`, which may be a draft, or without any truth from `other`."""
        said = self._answers(dataset, video_id, phase_model(self._lake, model))
        agreement = Agreement(said, labels)
        if agreement.has_truth:
            return {"against": "labels", "stretches": agreement.disagreements()}
        if other is None:
            return {"against": None, "stretches": []}
        theirs = self._answers(dataset, video_id, phase_model(self._lake, other)).segments()
        return {
            "against": other,
            "stretches": Agreement(said, [Interval(*s) for s in theirs]).disagreements(),
        }

    def mask(self, dataset: str, video_id: str, source: str, frame_index: int) -> bytes | None:
        row = self._samples.row(MASKS, dataset, video_id, source, frame_index, ["png"])
        return coloured_mask(row["png"]) if row else None

    def graph(self, dataset: str, video_id: str, source: str, frame_index: int) -> Json | None:
        """Classes are given by id: the page has their names and colours."""
        columns = ["width", "height", "class_ids", "xs", "ys", "edges_a", "edges_b"]
        graph = self._samples.row(SCENE_GRAPHS, dataset, video_id, source, frame_index, columns)
        if graph is None:
            return None
        places = list(zip(graph.pop("xs"), graph.pop("ys"), strict=True))
        if mask := self._samples.row(MASKS, dataset, video_id, source, frame_index, ["png"]):
            places = anchors(mask["png"], dict(zip(graph["class_ids"], places, strict=True)))
        return {**graph, "places": places}

    def why(self, dataset: str, video_id: str, model: str, time_s: float) -> Json:
        """Every phase's probability at this moment and what lies behind it: nodes and edges, or tools."""
        video, bundle = self.video(dataset, video_id), phase_model(self._lake, model)
        row, names = self._prediction(dataset, video_id, bundle, time_s)
        if row["probabilities"] is None:
            return {"time_s": row["time_s"], "phase": names.get(row["phase"]), "probabilities": None}
        phase, probabilities = names[row["phase"]], defaultdict[str, float](float)
        for name, probability in zip(bundle.manifest.phases, row["probabilities"], strict=True):
            probabilities[names[name]] += probability
        answer: Json = {"time_s": row["time_s"], "phase": phase, "probabilities": list(probabilities.items())}
        # The row may be older than the phase's name.
        own_name = next(name for name in bundle.manifest.phases if names[name] == phase)
        if bundle.manifest.is_graph_model:
            from surglake.inference.explaining import explain_stored

            explanation = explain_stored(self._lake, bundle, dataset, video_id, row["time_s"], own_name)
            source = bundle.manifest.inputs[SCENE_GRAPHS.name]
            graph = self.graph(video.dataset, video.video_id, source, row["frame_index"])
            answer |= {
                "explanation": asdict(explanation),
                "graph": graph,
                "classes": legend(self._classes(video.dataset, source)),
            }
        elif inputs := video_inputs(self._lake, dataset, bundle.manifest.inputs).get(video_id):
            from surglake.inference.why import why_stored

            with suppress(KindError):  # Without its plug-in, a model still has its stored probabilities.
                found = why_stored(self._lake, bundle, inputs, row["time_s"], own_name)
                answer["evidence"] = asdict(found.evidence.renamed(names))
        return answer

    def _makers(self, table: SampleTable, video: Video) -> set[str | None]:
        slots = (stored.slot for stored in self._lake.samples.all(table))
        return {
            slot.maker for slot in slots if (slot.dataset, slot.video_id) == (video.dataset, video.video_id)
        }

    def _classes(self, dataset: str, source: str) -> list[str]:
        if source == GROUND_TRUTH:
            return self._lake.dataset(dataset).classes
        return self._lake.models.get(source).manifest.classes

    def _predictions(self, dataset: str, video_id: str, bundle: Bundle) -> Stored:
        stored = self._samples.stored(PREDICTIONS, dataset, video_id, bundle.id)
        if stored is None:
            raise Refusal(404, f"{bundle.id} has no current predictions for {video_id}")
        return stored

    def _prediction(
        self, dataset: str, video_id: str, bundle: Bundle, time_s: float
    ) -> tuple[Json, Mapping[str, str]]:
        """The row at a moment, and the dataset's names for the model's phases."""
        columns = ["frame_index", "time_s", "phase", "confidence", "probabilities"]
        rows = self._predictions(dataset, video_id, bundle).read(columns)
        position = max(0, int(np.searchsorted(rows["time_s"].to_numpy(), time_s + 1e-6)) - 1)
        return rows.slice(position, 1).to_pylist()[0], Reading(self._lake, bundle, dataset).names

    def _answers(self, dataset: str, video_id: str, bundle: Bundle) -> Answers:
        return Reading(self._lake, bundle, dataset).answers(self._predictions(dataset, video_id, bundle))

    def _tools(
        self, video: Video, bundle: Bundle, said: Answers
    ) -> list[tuple[str, list[list[float]]]] | None:
        """Each tool that the model spots, and from when to when it is seen. None if they were not stored."""
        if not bundle.spotted_tools:
            return []
        if (tools := read_scores(self._predictions(video.dataset, video.video_id, bundle), "tools")) is None:
            return None
        edges_s = np.append(said.times_s, said.times_s[-1:] + 1 / said.fps).round(6)
        runs = (Runs.of(scores > IN_VIEW) for scores in tools.values.T)
        return [
            (tool, edges_s[np.column_stack([starts, ends])[is_seen]].tolist())
            for tool, (starts, ends, is_seen) in zip(tools.names, runs, strict=True)
        ]

    def _timeline(self, video: Video, bundle: Bundle) -> Json | None:
        if self._samples.stored(PREDICTIONS, video.dataset, video.video_id, bundle.id) is None:
            return None
        said = self._answers(video.dataset, video.video_id, bundle)
        return {
            "tools": self._tools(video, bundle, said),
            "phases": said.phases,
            "segments": said.segments(),
            "footage": said.footage_segments(),
            "times_s": said.times_s.round(6).tolist(),
            "confidences": [] if said.confidence is None else Output(said.confidence).tolist(3),
        }
