"""A stream's answers as rows of float32, which are only ever added to, and can be saved in pages."""

from collections.abc import Sequence

import numpy as np

from surglake.timeline import Output, Timeline
from surglake_schemas.manifest import Manifest

Layout = Sequence[tuple[str, Sequence[str], bool]]
"""After the phase's id and the probabilities, a row holds these outputs: (name, names, is_scores)."""


def layout_of(timeline: Timeline) -> Layout:
    return [(name, output.names, output.is_scores) for name, output in timeline.outputs.items()]


def to_rows(timeline: Timeline, layout: Layout) -> bytes:
    outputs = (timeline.outputs[name].values for name, _, _ in layout)
    return np.column_stack([timeline.phase_ids, timeline.probabilities, *outputs]).astype("f4").tobytes()


def from_rows(data: bytes, layout: Layout, manifest: Manifest) -> Timeline:
    ends = np.cumsum([1, len(manifest.phases), *(len(names) if scores else 1 for _, names, scores in layout)])
    phase_ids, probabilities, *rest = np.hsplit(np.frombuffer(data, "f4").reshape(-1, ends[-1]), ends[:-1])
    outputs = {
        name: Output(values if is_scores else values[:, 0].astype(int if names else "f4"), tuple(names))
        for (name, names, is_scores), values in zip(layout, rest, strict=True)
    }
    fps, ids = manifest.sampling.fps, phase_ids[:, 0].astype(int)
    return Timeline(
        manifest.id, manifest.phases, fps, np.arange(len(ids)) / fps, probabilities, ids, outputs=outputs
    )
