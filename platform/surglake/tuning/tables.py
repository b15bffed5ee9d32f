"""The papers' ablation tables, as rows to train. Published scores are in per cent, as printed."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from surglake_schemas.manifest import Role


@dataclass(frozen=True)
class Part:
    """A backbone or segmenter that several rows share."""

    name: str
    role: Role
    settings: Mapping[str, Any]


@dataclass(frozen=True)
class Row:
    name: str
    published: tuple[float, ...]
    part: Part | None = None
    kind: str | None = None
    """None scores the backbone's own head, frame by frame; with no part either, the row is only quoted."""
    settings: Mapping[str, Any] | None = None


@dataclass(frozen=True)
class PaperTable:
    title: str
    data: str
    kind: str
    metrics: tuple[str, ...]
    rows: tuple[Row, ...]


_ALEXNET = Part("alexnet", "backbone", {"architecture": "alexnet"})
_ALEXNET_PHASES = Part("alexnet-phases", "backbone", {"architecture": "alexnet", "tool_head": False})
_RESNET = Part("resnet50", "backbone", {"architecture": "resnet50.tv_in1k"})
_MASK2FORMER = Part("mask2former", "segmenter", {"architecture": "mask2former"})
_OCRNET = Part("ocrnet", "segmenter", {"architecture": "ocrnet"})
_About = tuple[str, str, tuple[str, ...]]
_TECNO: _About = ("Cholec80", "tcn", ("accuracy", "precision", "recall"))
_DSG: _About = ("CATARACTS", "gcn", ("accuracy", "f1"))


def _stages(part: Part, stages: int, *published: float) -> Row:
    if not stages:
        return Row(f"{part.name}-no-tcn", published, part)
    return Row(f"{part.name}-stages{stages}", published, part, "tcn", {"stages": stages})


def _nodes(part: Part, is_dynamic: bool, features: str, *published: float) -> Row:
    settings = {name: name in features.split() for name in ("position", "size", "embedding", "time")}
    window = {"window": 30, "dilation": 3} if is_dynamic else {"window": 1}
    name = "-".join(["dynamic" if is_dynamic else "static", part.name, *features.split()])
    return Row(name, published, part, "gcn", {**settings, **window})


def _window(window: int, dilation: int, *published: float) -> Row:
    settings = {"window": window, "dilation": dilation}
    return Row(f"window{window}-dilation{dilation}", published, _MASK2FORMER, "gcn", settings)


def _recurrent(cell: str, reads: str, *published: float) -> Row:
    part = _RESNET if reads == "features" else None
    return Row(f"{cell}-{reads}", published, part, "lstm", {"cell": cell, "input": reads})


_ROWS = {
    "tecno-1": (
        _stages(_ALEXNET, 0, 74.40, 63.06, 70.75),
        _stages(_ALEXNET, 1, 84.04, 79.82, 79.03),
        _stages(_ALEXNET, 2, 85.31, 81.54, 79.92),
        _stages(_ALEXNET, 3, 84.41, 77.68, 79.64),
        _stages(_RESNET, 0, 82.22, 70.65, 75.88),
        _stages(_RESNET, 1, 88.35, 82.44, 84.71),
        _stages(_RESNET, 2, 88.56, 81.64, 85.24),
        _stages(_RESNET, 3, 86.49, 78.87, 83.69),
    ),
    "tecno-2": (
        Row("PhaseLSTM", (79.68, 72.85, 73.45), _ALEXNET_PHASES, "lstm"),
        Row("EndoLSTM", (80.85, 76.81, 72.07), _ALEXNET, "lstm"),
        Row("MTRCNet", (82.76, 76.08, 78.02)),
        Row("ResNetLSTM", (86.58, 80.53, 79.94), _RESNET, "lstm"),
        _stages(_RESNET, 2, 88.56, 81.64, 85.24),
    ),
    "dsg-2": (
        _nodes(_MASK2FORMER, False, "", 64.34, 50.04),
        _nodes(_MASK2FORMER, False, "position", 65.36, 51.08),
        _nodes(_MASK2FORMER, False, "size", 64.92, 48.91),
        _nodes(_MASK2FORMER, False, "embedding", 64.47, 49.05),
        _nodes(_MASK2FORMER, False, "position size", 65.56, 52.24),
        _nodes(_MASK2FORMER, False, "position embedding", 66.00, 52.62),
        _nodes(_MASK2FORMER, False, "size embedding", 66.04, 52.82),
        _nodes(_MASK2FORMER, False, "position size embedding", 66.42, 53.90),
        _nodes(_OCRNET, True, "position size", 54.02, 39.64),
        _nodes(_OCRNET, True, "position size time", 71.99, 63.51),
        _nodes(_MASK2FORMER, True, "position size", 60.05, 48.85),
        _nodes(_MASK2FORMER, True, "position size time", 73.77, 64.93),
        _nodes(_MASK2FORMER, True, "position size embedding", 58.26, 47.41),
        _nodes(_MASK2FORMER, True, "position size embedding time", 75.15, 68.56),
    ),
    "dsg-3": (
        _window(30, 1, 71.72, 62.61),
        _window(30, 3, 75.15, 68.56),
        _window(30, 5, 73.24, 65.67),
        _window(30, 10, 73.99, 65.27),
        _window(100, 1, 74.83, 68.27),
        _window(100, 3, 73.15, 64.75),
        _window(100, 5, 71.24, 62.44),
        _window(150, 1, 73.98, 66.56),
        _window(150, 3, 70.32, 63.93),
        _window(150, 5, 69.01, 60.88),
    ),
    "dsg-4": (
        _recurrent("lstm", "tools", 68.75, 68.50),
        _recurrent("lstm", "features", 78.28, 74.92),
        _recurrent("gru", "tools", 71.61, 67.33),
        _recurrent("gru", "features", 68.96, 66.62),
        _window(30, 3, 76.86, 67.41),
    ),
}

PAPER_TABLES = {
    "tecno-1": PaperTable("TeCNO, Table 1: backbones and stages", *_TECNO, _ROWS["tecno-1"]),
    "tecno-2": PaperTable("TeCNO, Table 2: recurrent baselines", *_TECNO, _ROWS["tecno-2"]),
    "dsg-2": PaperTable("Dynamic scene graphs, Table 2: node features", *_DSG, _ROWS["dsg-2"]),
    "dsg-3": PaperTable("Dynamic scene graphs, Table 3: windows", *_DSG, _ROWS["dsg-3"]),
    "dsg-4": PaperTable(
        "Dynamic scene graphs, Table 4: recurrent baselines",
        "CATARACTS (the recurrent rows are DeepPhase's, on another set of phases)",
        *_DSG[1:],
        _ROWS["dsg-4"],
    ),
}
