"""An explanation in the user's terms: class names and seconds ago."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Node:
    class_id: int
    class_name: str
    seconds_ago: float
    importance: float


@dataclass(frozen=True)
class Edge:
    """Two classes that touch in one frame, or one class in two neighbouring steps."""

    class_a: str
    seconds_ago_a: float
    class_b: str
    seconds_ago_b: float
    importance: float


@dataclass(frozen=True)
class Explanation:
    """Nodes and edges are sorted, most important first."""

    model: str
    time_s: float
    phase: str
    confidence: float
    nodes: list[Node]
    edges: list[Edge]
    most_probable: str
    """From this window alone. It is not `phase` while the decoder holds on, or if another was asked for."""

    @property
    def headline(self) -> str:
        answer = f"{self.phase} ({self.confidence:.0%}) at {self.time_s:g} s, by {self.model}"
        if self.most_probable == self.phase:
            return answer
        return f"{answer}; this window alone favours {self.most_probable}"
