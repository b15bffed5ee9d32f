"""From what the image networks make to what a recognizer reads.

Files, streams, the server's stages and the lake's stored rows all become a model's input here. No torch.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from surglake.graphs.descriptor import describe
from surglake.graphs.static import SceneGraph
from surglake.models.feature_layout import split_features
from surglake.timeline import Output, join_outputs
from surglake_schemas.manifest import Manifest


@dataclass(frozen=True, eq=False)
class Encoding:
    """Some samples, as the image networks saw them."""

    vectors: np.ndarray
    """(samples, width) float32: the temporal network's input."""
    outputs: dict[str, Output] = field(default_factory=dict)
    """What can be said from the frame alone. The recognizer passes these on with its own answers."""
    graphs: list[SceneGraph] | None = None
    has_signal: np.ndarray | None = None
    """(samples,) bool. None from networks that read whole frames, which never look."""

    def __len__(self) -> int:
        return len(self.vectors)

    def __getitem__(self, rows: slice) -> "Encoding":
        outputs = {name: output[rows] for name, output in self.outputs.items()}
        has_signal = None if self.has_signal is None else self.has_signal[rows]
        return Encoding(self.vectors[rows], outputs, self.graphs and self.graphs[rows], has_signal)

    def samples(self) -> list["Encoding"]:
        return [self[row : row + 1] for row in range(len(self))]

    @classmethod
    def join(cls, pieces: Sequence["Encoding"]) -> "Encoding":
        """One after another."""
        signals = [piece.has_signal for piece in pieces if piece.has_signal is not None]
        return cls(
            np.concatenate([piece.vectors for piece in pieces]),
            join_outputs([(len(piece), piece.outputs) for piece in pieces]),
            [graph for piece in pieces for graph in piece.graphs or ()] or None,
            np.concatenate(signals) if signals else None,
        )


def from_features(
    backbone: Manifest | None, vectors: np.ndarray, signals: Sequence[bool | None] = ()
) -> Encoding:
    """`backbone` made them, now or for the lake. None stands for features from elsewhere."""
    if backbone is None or not backbone.spots_tools:
        return Encoding(vectors, has_signal=_has_signal(signals))
    logits = split_features(vectors, len(backbone.tools)).tool_logits
    scores = np.exp(-np.logaddexp(0, -logits))  # A sigmoid that cannot overflow.
    return Encoding(
        vectors, {"tools": Output(scores, tuple(backbone.tools))}, has_signal=_has_signal(signals)
    )


def from_graphs(model: Manifest, graphs: list[SceneGraph]) -> Encoding:
    """As the phase model `model` reads them."""
    vectors = describe(graphs, len(model.classes), model.network["embedding_width"])
    return Encoding(vectors, graphs=graphs, has_signal=_has_signal([graph.has_signal for graph in graphs]))


def model_input(features: Encoding | None, graphs: Encoding | None) -> Encoding:
    """The same samples from a model's backbone, its segmenter, or both."""
    if features is None or graphs is None:
        [only] = (part for part in (features, graphs) if part is not None)
        return only
    vectors = np.concatenate([features.vectors, graphs.vectors], axis=1)
    has_signal = graphs.has_signal if features.has_signal is None else features.has_signal
    return Encoding(vectors, graphs.outputs | features.outputs, graphs.graphs, has_signal)


def _has_signal(signals: Sequence[bool | None]) -> np.ndarray | None:
    return np.array(signals, bool) if signals and signals[0] is not None else None
