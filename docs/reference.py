"""Writes api.md and settings.md from the code. Run it with `make reference`."""

import ast
import inspect
import json
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, Literal, get_args, get_origin

from pydantic import BaseModel
from pydantic.fields import FieldInfo

import surglake
from surglake.kinds.record import TASKS, Kind, Situation
from surglake.kinds.registry import BUILT_IN
from surglake_schemas.settings.ingest import IngestSettings
from surglake_schemas.settings.serve import ServeSettings, StageSettings

NOTICE = "<!-- Written by `make reference`. Edit the code or docs/reference.py, not this file. -->"
SECTIONS = {
    "Jobs": [f"surglake:{name}" for name in ("fit", "ingest", "train", "extract", "evaluate", "suggest")],
    "What the jobs return": [
        "surglake.facade.fit:FitReport",
        "surglake.ingestion:IngestReport",
        "surglake.facade.train:TrainReport",
        "surglake.facade.extract:ExtractReport",
        "surglake.facade.evaluate:EvaluationReport",
        "surglake.suggestions:Suggestion",
    ],
    "Reading a lake": [
        "surglake:Lake",
        "surglake.lake.arrays:VideoArrays",
        "surglake:FrameDataset",
        "surglake:SequenceDataset",
    ],
    "Using a model": [
        "surglake:load_model",
        "surglake.inference.phase_model:PhaseModel",
        "surglake.inference.stream:Stream",
        "surglake.timeline:Timeline",
        "surglake_serving.client:Client",
    ],
    "Labels": [
        *(f"surglake.ingestion.label_import:{name}" for name in ("import_labels", "Imported")),
        *(f"surglake.reporting.label_export:{name}" for name in ("export_labels", "Exported")),
        *(
            f"surglake.scoring.agreement:{name}"
            for name in ("agreement", "Agreement", "Pair", "ModelAgreement")
        ),
        *(f"surglake.ingestion.adjudication:{name}" for name in ("adjudicate", "Adjudication")),
    ],
    "Scoring arrays": ["surglake.evaluation:score"],
    "Adding a model": [
        *(f"surglake.kinds:{name}" for name in ("Kind", "TemporalSettings", "EncoderSettings")),
        "surglake.models.protocols:TemporalNetwork",
        "surglake.models.protocols:Encoder",
        "surglake.kinds.conformance:check_kind",
        *(f"surglake.kinds:{name}" for name in ("find_kind", "kind_names", "KindError")),
    ],
    "Errors": ["surglake:SurglakeError", "surglake:VideosFailed"],
}
INTERNAL = {"PhaseModel.encode", "PhaseModel.encode_video", "Lake.current", "Kind.choose_settings"}
INTERNAL |= {"IngestReport.note", "Timeline.join", "Client.request", "Client.send"}
_BOUNDS = {"gt": ">", "ge": "≥", "lt": "<", "le": "≤", "multiple_of": "a multiple of"}
_TYPES = {int: "whole number", float: "number", str: "text", bool: "true or false", dict: "table"}


def api() -> str:
    names = [name for names in SECTIONS.values() for name in names]
    if absent := [name for name in surglake.__all__ if f"surglake:{name}" not in names]:
        raise LookupError(f"Add {absent} to SECTIONS in docs/reference.py")
    blocks = [
        "# API reference",
        NOTICE,
        "[Python](python.md) shows these at work. A `PlainPath` is a string or a `pathlib.Path`.",
    ]
    for title, names in SECTIONS.items():
        blocks.append(f"## {title}")
        for name in names:
            [node] = ast.parse(inspect.getsource(resolve_name(name))).body
            blocks += [f"### `{name.replace(':', '.')}`", *_entry(node)]
    return "\n\n".join(blocks) + "\n"


def _entry(node: Any) -> Iterator[str]:
    if isinstance(node, ast.FunctionDef):
        yield from (_signature(node.name, node), *_prose(ast.get_docstring(node)))
        return
    methods = {found.name: found for found in node.body if isinstance(found, ast.FunctionDef)}
    if "__init__" in methods:
        yield _signature(node.name, methods["__init__"])
    described, _, listed = (ast.get_docstring(node) or "").partition("\n\nAttributes:\n")
    yield from _prose(described)
    if "__init__" in methods:
        yield from _prose(ast.get_docstring(methods["__init__"]))
    members = _named_lines(listed) + [
        (field.target.id, text.value.value)
        for field, text in zip(node.body, node.body[1:], strict=False)
        if isinstance(field, ast.AnnAssign) and isinstance(text, ast.Expr)
    ]
    shown = {
        name: method
        for name, method in methods.items()
        if ast.get_docstring(method) and name[0] != "_" and f"{node.name}.{name}" not in INTERNAL
    }
    properties = [
        name for name, method in shown.items() if "property" in map(ast.unparse, method.decorator_list)
    ]
    if members := members + [(name, ast.get_docstring(shown.pop(name))) for name in properties]:
        yield _table(["Attribute", "Meaning"], [(f"`{name}`", text) for name, text in members])
    for name, method in shown.items():
        yield from (
            f"#### `{node.name}.{name}`",
            _signature(name, method),
            *_prose(ast.get_docstring(method)),
        )


def _signature(name: str, function: ast.FunctionDef) -> str:
    arguments = re.split(r", (?![^\[(]*[\])])", re.sub(r"^(self|cls)(, |$)", "", ast.unparse(function.args)))
    arguments = [argument.replace("=", " = ", 1) for argument in arguments]
    result = "" if function.name == "__init__" else f" -> {ast.unparse(function.returns)}"
    line = f"{name}({', '.join(arguments)}){result}"
    if len(line) > 100:
        line = "\n".join([f"{name}(", *(f"    {argument}," for argument in arguments), f"){result}"])
    return f"```text\n{line}\n```"


def _prose(docstring: str | None) -> Iterator[str]:
    """A docstring's sections, such as `Args:`, become tables."""
    headers = {"Args:": "Argument", "Raises:": "Raises"}
    for paragraph in filter(None, (docstring or "").split("\n\n")):
        first, _, rest = paragraph.partition("\n")
        if first in headers:
            yield _table(
                [headers[first], "Meaning"], [(f"`{name}`", text) for name, text in _named_lines(rest)]
            )
        else:
            yield f"**Returns:** {' '.join(rest.split())}" if first == "Returns:" else paragraph


def _named_lines(section: str) -> list[tuple[str, str]]:
    return re.findall(r"^    (\w+): (.*(?:\n {8}.*)*)", section, re.MULTILINE)


def _table(header: list[str], rows: list[Any]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    cells = ([" ".join(cell.split()).replace("|", r"\|") for cell in line] for line in lines)
    return "\n".join(f"| {' | '.join(line)} |" for line in cells)


def settings() -> str:
    blocks = [
        "# Settings reference",
        NOTICE,
        "Change a setting with `--set key=value`, in a TOML file passed to `--config`, or in Python with\n"
        '`settings={"key": value}`. For `fit`, start the key with its step, as in `tcn.epochs` or\n'
        "`ingest.split`. A dot also reaches into a table, as in `phase_names.0=Preparation`.",
        "## ingest",
        inspect.getdoc(IngestSettings),
        _settings_table(IngestSettings, {"Default": IngestSettings()}),
    ]
    for name, kind in BUILT_IN.items():
        presets = _presets(kind, Situation())
        blocks += [f"## {name}", "Each preset has a column.", _settings_table(kind.settings, presets)]
        blocks += _variations(kind, presets)
    served = ServeSettings(lake="./lake")
    blocks += ["## serve", _settings_table(ServeSettings, {"Default": served})]
    blocks += ["### A stage", "Start the key with the stage's name, as in `features.replicas=2`."]
    return "\n\n".join([*blocks, _settings_table(StageSettings, {"Default": StageSettings()})]) + "\n"


def _presets(kind: Kind[Any], situation: Situation) -> dict[str, BaseModel]:
    own = kind.presets(situation) if callable(kind.presets) else kind.presets
    return {name: kind.choose_settings(name, situation) for name in {**TASKS[kind.task].presets, **own}}


def _variations(kind: Kind[Any], plain: Mapping[str, BaseModel]) -> Iterator[str]:
    """What a preset does differently in another situation."""
    situations = {
        "the dataset has tool labels": Situation(videos_with_tools=100),
        "there is a GPU": Situation(has_gpu=True),
        "`epochs` is set, as here to 5": Situation({"epochs": 5}),
    }
    if field := kind.settings.model_fields.get("architecture"):
        choices = get_args(field.annotation)
        situations |= {f"`architecture={name}`": Situation({"architecture": name}) for name in choices}
    rows = []
    for when, situation in situations.items():
        for name, chosen in _presets(kind, situation).items():
            before = {**plain[name].model_dump(), **situation.overrides}
            changes = [
                f"`{key}={_text(v)}`" for key, v in chosen.model_dump().items() if v != before.get(key)
            ]
            if changes:
                rows.append((f"`{name}`", when, ", ".join(changes)))
    if rows:
        yield _table(["Preset", "Differs if", "Values"], rows)


def _settings_table(model: type[BaseModel], columns: Mapping[str, BaseModel]) -> str:
    rows = []
    for name, field in model.model_fields.items():
        # A subclass that only changes a default keeps its parent's description.
        fields = (getattr(parent, "model_fields", {}).get(name) for parent in model.__mro__)
        meaning = next((found.description for found in fields if found and found.description), "")
        values = (getattr(column, name) for column in columns.values())
        cells = ["" if isinstance(value, BaseModel) else f"`{_text(value)}`" for value in values]
        rows.append([f"`{name}`", *cells, _allowed(field), meaning])
    return _table(["Setting", *columns, "Allowed", "Meaning"], rows)


def _text(value: Any) -> str:
    """As `--set` takes it."""
    return "none" if value is None else value if isinstance(value, str) else json.dumps(value)


def _allowed(field: FieldInfo) -> str:
    kind = field.annotation
    if type(None) in get_args(kind):
        kind = get_args(kind)[0]
    if get_origin(kind) is Literal:
        return ", ".join(f"`{choice}`" for choice in get_args(kind))
    if kind is StageSettings:
        return "[a stage](#a-stage)"
    bounds = [
        f"{sign} {getattr(m, key)}"
        for key, sign in _BOUNDS.items()
        for m in field.metadata
        if hasattr(m, key)
    ]
    return ", ".join([_TYPES.get(get_origin(kind) or kind, "list"), *bounds])


PAGES = {"api.md": api, "settings.md": settings}

if __name__ == "__main__":
    for file, write in PAGES.items():
        Path(__file__).with_name(file).write_text(write(), encoding="utf-8")
