"""The parts of a backbone's feature vector, as the lake stores it and temporal networks read it."""

from typing import Generic, NamedTuple, TypeVar

Array = TypeVar("Array")


class FeatureParts(NamedTuple, Generic[Array]):
    """Arrays or tensors with a row for each frame. Side by side, in this order, they are the vector."""

    tool_logits: Array
    """The spotter's, one for each tool; none from a backbone that has no spotter."""
    appearance: Array


def split_features(vectors: Array, tool_count: int) -> FeatureParts[Array]:
    return FeatureParts(vectors[..., :tool_count], vectors[..., tool_count:])  # type: ignore[index]
