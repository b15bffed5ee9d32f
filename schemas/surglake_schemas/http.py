"""The bodies of the HTTP API, shared by the server and its client."""

import struct
from datetime import datetime
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

from surglake_schemas.access import Role
from surglake_schemas.errors import SurglakeError
from surglake_schemas.footage import Footage
from surglake_schemas.outputs import Outputs, SampleAnswer
from surglake_schemas.settings.base import Sampling

TOKEN_VARIABLE = "SURGLAKE_TOKEN"
LIVE_DATASET = "live"
"""The `dataset` of recorded streams."""
FRAME_HEADER = struct.Struct(">d")
"""On the WebSocket, `time_s` comes before the image."""
MAX_WAIT_S = 4
"""For a phase change. A server that is stopping lets requests finish for a little longer than this."""
QUIET_S = 5
"""A sender that is silent for this long, beyond the time between two samples, is taken to have stopped."""
ONE_LINE = r"^[^\x00-\x1f\x7f]+$"

_Name = Annotated[str, Field(min_length=1, max_length=200, pattern=ONE_LINE)]


class Refusal(SurglakeError):
    """A request that was not carried out, with its HTTP status."""

    def __init__(self, status: int, detail: str) -> None:
        super().__init__(status, detail)
        self.status, self.detail = status, detail

    def __str__(self) -> str:
        return self.detail


class Problem(BaseModel):
    detail: str


class Health(BaseModel):
    status: Literal["ok"] = "ok"


class Account(BaseModel):
    name: str | None = Field(description="Null for the shared token, and on a server that has no token")
    role: Role
    roles: list[Role] = Field(description="Every role that it includes")


class ServedModel(BaseModel):
    model: str = Field(description="name@version: the version that a new stream gets")
    name: str
    kind: str
    phases: list[str]
    classes: list[str] = Field(description="Of its scene graphs, by id; empty if it makes none")
    fps: float
    sampling: Sampling
    offline: bool = Field(description="It looks at later frames: it analyses videos, and cannot stream")


class NewStream(BaseModel):
    model_config = ConfigDict(extra="forbid")

    model: str | None = Field(None, max_length=200, description="Needed if several are served")
    record_as: _Name | None = Field(
        None,
        description=f"Keep the predictions in the lake, under this video_id of the dataset `{LIVE_DATASET}`. "
        "If that recording is still open and its sender has stopped, this stream carries it on",
    )
    room: _Name | None = Field(None, description="The name to show; by default, `record_as`")
    source: _Name | None = Field(
        None,
        description="Any text that stands for the camera or file. Only the same one carries a recording on",
    )
    patient: _Name | None = Field(
        None, description="Whose surgery it is, so that it can be erased. A recording stores it as given"
    )


class GraphNode(BaseModel):
    class_id: int
    class_name: str
    area_px: int
    x: float = Field(description="The centroid, as a fraction of the width")
    y: float


class GraphEdge(BaseModel):
    class_a: int
    class_b: int


class Graph(BaseModel):
    """A node for each class in the frame, and an edge where two of them touch."""

    width: int
    height: int
    nodes: list[GraphNode]
    edges: list[GraphEdge]


class FrameAnswer(SampleAnswer):
    """The newest settled sample."""

    model: str
    accepted: bool = Field(description="False for a repeated or late frame, which changes nothing")
    graph: Graph | None


class PhaseChange(BaseModel):
    time_s: float = Field(description="Of the sample that announced it, from the stream's first frame")
    phase: str
    previous: str | None = Field(description="Null for the stream's first phase")
    confidence: float


class Segment(BaseModel):
    start_s: float
    end_s: float
    phase: str


class FootageSegment(BaseModel):
    """A stretch that is not plain `surgery`."""

    start_s: float
    end_s: float
    footage: Footage


class StreamSummary(Outputs):
    """The fields of the latest answer are null before the first frame."""

    id: str
    model: str
    record_as: str | None
    room: str | None = Field(description="The name to show")
    silent_s: float = Field(description="Since its last new frame, or since it was opened")
    fps: float
    phases: list[str]
    time_s: float | None = None
    phase: str | None = None
    since_s: float | None = None
    confidence: float | None = None
    probabilities: dict[str, float] | None = None


class StreamDetail(StreamSummary):
    sampling: Sampling
    tone_maps: bool = Field(False, description="Whether its model expects HDR video to be tone-mapped")
    last_frame_s: float | None = Field(description="The `time_s` that its last frame was sent with")
    graph: Graph | None = None
    segments: list[Segment]
    footage_segments: list[FootageSegment] = Field([], description="Where it is not plain surgery")


class AnalysisSummary(BaseModel):
    id: str
    name: str | None = Field(None, description="Of the file, if its sender gave it")
    uploaded_at: datetime | None = None
    model: str
    offline: bool
    duration_s: float
    status: Literal["queued", "running", "done", "failed"] = "queued"
    error: str | None = None
    progress: float = Field(0.0, description="From 0 to 1")
    warnings: list[str] = Field([], description="About the video, such as that it was cut off")


class Analysis(AnalysisSummary):
    phases: list[str]
    content_hash: str
    segments: list[Segment] = Field([], description="So far; an offline model gives them at the end")
    footage_segments: list[FootageSegment] = Field([], description="Where it is not plain surgery")
