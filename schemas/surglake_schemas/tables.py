"""The lake's tables, in plain Delta types."""

from dataclasses import dataclass
from typing import Any, get_args, get_origin

import pyarrow as pa

from surglake_schemas.outputs import Outputs

FORMAT_VERSION = 2
"""Format 2 lets a table gain columns, which older rows read as null. None may be dropped or retyped."""
GROUND_TRUTH = "ground_truth"
"""The `source` of masks and graphs that come from labels."""
IMPORTED = "imported"
"""The `source` of features that the user brought."""

TEXT, INT, REAL, TIME = pa.string(), pa.int64(), pa.float64(), pa.timestamp("us", tz="UTC")
VECTOR = pa.list_(pa.float32())


@dataclass(frozen=True)
class Table:
    name: str
    schema: pa.Schema
    keys: tuple[str, ...]
    """Rows that share these values are replaced together."""

    @property
    def is_about_videos(self) -> bool:
        return "video_id" in self.schema.names or self.name in ("signatures", "redactions")


@dataclass(frozen=True)
class SampleTable(Table):
    """One row per sample. A file holds one video, and `fingerprint` names the inputs that made it."""

    rows_per_group: int

    @property
    def partitions(self) -> tuple[str, ...]:
        return (*self.keys, "fingerprint")


def _video_table(name: str, /, **columns: pa.DataType) -> Table:
    return Table(name, pa.schema({"dataset": TEXT, "video_id": TEXT, **columns}), ("dataset", "video_id"))


def _sample_table(name: str, maker: str | None, rows_per_group: int, **payload: pa.DataType) -> SampleTable:
    keys = ("dataset", "video_id", *([maker] if maker else []))
    columns = {**dict.fromkeys(keys, TEXT), "frame_index": INT, "time_s": REAL, **payload}
    return SampleTable(name, pa.schema({**columns, "fingerprint": TEXT}), keys, rows_per_group)


def _output_type(annotation: Any) -> pa.DataType:
    form = get_args(annotation)[0]
    if get_origin(form) is dict:
        return pa.map_(TEXT, pa.float32())
    return pa.float32() if form is float else TEXT


DATASETS = Table(
    "datasets",
    pa.schema(
        {
            "dataset": TEXT,
            "layout": TEXT,
            "phases": pa.list_(TEXT),
            "phase_aliases": pa.map_(TEXT, TEXT),
            "first_phase_names": pa.map_(TEXT, TEXT),
            "tools": pa.list_(TEXT),
            "classes": pa.list_(TEXT),
            "anatomy_class_ids": pa.list_(INT),
            "instrument_class_ids": pa.list_(INT),
            "added_phases": pa.list_(TEXT),
            "key_file": TEXT,
            "kept_columns": pa.list_(TEXT),
        }
    ),
    ("dataset",),
)

VIDEOS = _video_table(
    "videos",
    status=TEXT,
    error=TEXT,
    split=TEXT,
    patient=TEXT,
    duration_s=REAL,
    width=INT,
    height=INT,
    native_fps=REAL,
    frame_count=INT,
    fps=REAL,
    max_short_side_px=INT,
    jpeg_quality=INT,
    source=TEXT,
    source_stamp=TEXT,
    content_hash=TEXT,
    fingerprint=TEXT,
    label_hash=TEXT,
    warnings=pa.list_(TEXT),
    metadata=pa.map_(TEXT, TEXT),
    ingested_at=TIME,
    part_hashes=pa.list_(TEXT),
    source_key=TEXT,
    phases_key=TEXT,
    tools_key=TEXT,
    split_chosen=pa.bool_(),
    redactions=INT,
)

_PROVENANCE = {"label_version": INT, "origin": TEXT, "author": TEXT, "labelled_at": TIME}
_SAVE = {"saved_by": TEXT, "saved_at": TIME, "corrected": pa.bool_()}
"""Of a whole version, whose segments may have several authors."""
PHASE_LABELS = _video_table("phase_labels", start_s=REAL, end_s=REAL, phase=TEXT, **_PROVENANCE, **_SAVE)
ANNOTATOR_PHASES = _video_table(
    "annotator_phases", start_s=REAL, end_s=REAL, phase=TEXT, **_PROVENANCE, **_SAVE
)
PHASE_TIMESTAMPS = _video_table("phase_timestamps", time_s=REAL, phase=TEXT, **_PROVENANCE, **_SAVE)
PHASE_TABLES = (PHASE_LABELS, ANNOTATOR_PHASES, PHASE_TIMESTAMPS)
"""The current labels that name a phase."""
FILE_PHASES = _video_table("file_phases", start_s=REAL, end_s=REAL, phase=TEXT, **_PROVENANCE)
TOOL_LABELS = _video_table("tool_labels", start_s=REAL, end_s=REAL, tool=TEXT, **_PROVENANCE)
TOOL_SPANS = _video_table("tool_spans", start_s=REAL, end_s=REAL, **_PROVENANCE)
TOOL_TAGS = _video_table(
    "tool_tags",
    time_s=REAL,
    tool=TEXT,
    present=pa.bool_(),
    origin=TEXT,
    author=TEXT,
    labelled_at=TIME,
    source_key=TEXT,
)
OUT_OF_BODY_LABELS = _video_table("out_of_body_labels", start_s=REAL, end_s=REAL, **_PROVENANCE)
LABEL_HISTORY = _video_table(
    "label_history", kind=TEXT, start_s=REAL, end_s=REAL, name=TEXT, **_PROVENANCE, **_SAVE
)

_VIEW = {"picture": pa.list_(pa.int32()), "has_signal": pa.bool_()}
"""The box that was cut from the frame: left, top, right, bottom. Null if the model reads whole frames."""
FRAMES = _sample_table("frames", None, 8, jpeg=pa.binary())
FEATURES = _sample_table("features", "source", 1024, vector=VECTOR, precision=pa.string(), **_VIEW)
MASKS = _sample_table("masks", "source", 8, png=pa.binary(), embeddings=VECTOR, **_VIEW)
SCENE_GRAPHS = _sample_table(
    "scene_graphs",
    "source",
    4096,
    width=INT,
    height=INT,
    class_ids=pa.list_(pa.int32()),
    areas_px=pa.list_(pa.int32()),
    xs=VECTOR,
    ys=VECTOR,
    edges_a=pa.list_(pa.int32()),
    edges_b=pa.list_(pa.int32()),
    embeddings=VECTOR,
    **_VIEW,
)
PREDICTIONS = _sample_table(
    "predictions",
    "model",
    16384,
    phase=TEXT,
    confidence=pa.float32(),
    probabilities=VECTOR,
    **{name: _output_type(field.annotation) for name, field in Outputs.model_fields.items()},
)

MODELS = Table(
    "models",
    pa.schema(
        {
            "model": TEXT,
            "name": TEXT,
            "version": INT,
            "kind": TEXT,
            "dataset": TEXT,
            "seed": INT,
            "settings": TEXT,
            "parents": pa.list_(TEXT),
            "table_versions": pa.map_(TEXT, INT),
            "fingerprint": TEXT,
            "folder": TEXT,
            "manifest": TEXT,
            "created_at": TIME,
        }
    ),
    ("model",),
)

MODEL_EVENTS = Table(
    "model_events",
    pa.schema(
        {
            "event": TEXT,
            "position": INT,
            "name": TEXT,
            "model": TEXT,
            "action": TEXT,
            "forced": pa.bool_(),
            "happened_at": TIME,
        }
    ),
    ("event",),
)

METRICS = Table(
    "metrics",
    pa.schema(
        {
            "dataset": TEXT,
            "video_id": TEXT,
            "model": TEXT,
            "split": TEXT,
            "protocol": TEXT,
            "epoch": INT,
            "metric": TEXT,
            "value": REAL,
            "fingerprint": TEXT,
            "warning": TEXT,
        }
    ),
    ("dataset", "model", "split", "protocol"),
)

FAILURES = Table(
    "failures",
    pa.schema({"dataset": TEXT, "video_id": TEXT, "step": TEXT, "source": TEXT, "error": TEXT}),
    ("dataset", "video_id", "step", "source"),
)

TRIALS = Table(
    "trials",
    pa.schema(
        {
            "sweep": TEXT,
            "trial": TEXT,
            "dataset": TEXT,
            "kind": TEXT,
            "status": TEXT,
            "settings": TEXT,
            "epochs": INT,
            "val_score": REAL,
            "val_curve": pa.list_(REAL),
            "error": TEXT,
            "model": TEXT,
        }
    ),
    ("sweep", "trial"),
)

SIGNATURES = Table(
    "signatures",
    pa.schema({"content_hash": TEXT, "footage": TEXT, "duration_s": REAL, "signature": pa.binary()}),
    ("content_hash",),
)

ERASURES = Table(
    "erasures",
    pa.schema({"content_hash": TEXT, "erased_at": TIME, "bans_id": pa.bool_(), "receipt": TEXT}),
    ("content_hash",),
)

RECEIPTS = Table(
    "receipts",
    pa.schema(
        {
            "receipt": TEXT,
            "erased_at": TIME,
            "operator": TEXT,
            "reason": TEXT,
            **dict.fromkeys(
                ("videos", "recordings", "uploads", "files_deleted", "files_searched", "traces"), INT
            ),
            "models": pa.list_(TEXT),
        }
    ),
    ("receipt",),
)

REDACTIONS = Table(
    "redactions",
    pa.schema(
        {
            "content_hash": TEXT,
            "position": INT,
            "surround": pa.bool_(),
            "stretches": pa.list_(pa.list_(REAL)),
            "rectangles": pa.list_(pa.list_(REAL)),
            "redacted_at": TIME,
        }
    ),
    ("content_hash",),
)

TOKENS = Table(
    "tokens",
    pa.schema(
        {
            "token_hash": TEXT,
            "name": TEXT,
            "role": TEXT,
            "is_proxy": pa.bool_(),
            "created_at": TIME,
            "revoked_at": TIME,
        }
    ),
    ("token_hash",),
)

ACCESS_LOG = Table(
    "access_log",
    pa.schema(
        {
            "event": TEXT,
            "happened_at": TIME,
            **dict.fromkeys(
                ("who", "role", "action", "dataset", "video_key", "item", "route", "address"), TEXT
            ),
        }
    ),
    ("event",),
)

TABLES: dict[str, Table] = {
    table.name: table
    for table in (
        *(
            DATASETS,
            VIDEOS,
            PHASE_LABELS,
            TOOL_LABELS,
            TOOL_SPANS,
            TOOL_TAGS,
            OUT_OF_BODY_LABELS,
            LABEL_HISTORY,
            FILE_PHASES,
            ANNOTATOR_PHASES,
            PHASE_TIMESTAMPS,
        ),
        *(RECEIPTS, REDACTIONS, TOKENS, ACCESS_LOG),
        *(FRAMES, FEATURES, MASKS, SCENE_GRAPHS, PREDICTIONS),
        *(MODELS, MODEL_EVENTS, METRICS, FAILURES, TRIALS, SIGNATURES, ERASURES),
    )
}
