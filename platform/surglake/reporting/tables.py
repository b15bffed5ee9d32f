"""An evaluation (from `describe`) as tables: for the terminal, Markdown, LaTeX and CSV."""

import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from surglake.reporting.spreadsheet import csv_text

Described = Mapping[str, Any]

_LATEX = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "|": r"\textbar{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "[": "{[}",
    "]": "{]}",
    "±": r"$\pm$",
}


class TextTable(NamedTuple):
    caption: str
    header: list[str]
    rows: list[list[str]]


def model_label(model: Described) -> str:
    return f"{model['name']} (offline)" if model["offline"] else model["name"]


def headline(result: Described) -> str:
    count = len(result["videos"])
    split = f", split {result['split']}" if result["split"] else ""
    videos = "1 video" if count == 1 else f"{count} videos"
    return f"{result['dataset']}{split}, {videos}, protocol {result['protocol']}"


def _number(value: float | None, fraction: bool = True, sign: str = "") -> str:
    return "-" if value is None else f"{value * (100 if fraction else 1):{sign}.1f}"


def _range(interval: tuple[float, float] | None, fraction: bool, sign: str = "") -> str:
    return f" [{', '.join(_number(bound, fraction, sign) for bound in interval)}]" if interval else ""


def _summary(result: Described) -> TextTable:
    def cell(model: Described, name: str, fraction: bool) -> str:
        spread = f" ± {_number(model['seed_sd'][name], fraction)}" if name in model["seed_sd"] else ""
        return (
            _number(model["summary"][name], fraction)
            + spread
            + _range(model["intervals"].get(name), fraction)
        )

    models = result["models"]
    notes = [f"Scores on {headline(result)}.", *result["notes"], *result["warnings"]]
    rows = [
        [m["label"], *(cell(model, m["name"], m["fraction"]) for model in models)] for m in result["metrics"]
    ]
    return TextTable("\n".join(notes), ["Score", *map(model_label, models)], rows)


def _comparison(result: Described, challenger: Described, differences: Described) -> TextTable:
    rows = [
        [
            metric["label"],
            _number(gap["difference"], metric["fraction"], "+")
            + _range(gap["interval"], metric["fraction"], "+"),
            f"{gap['wins']} / {gap['losses']}",
            "< 0.001" if gap["p_value"] < 0.001 else f"{gap['p_value']:.3f}",
        ]
        for metric in result["metrics"]
        if (gap := differences.get(metric["name"]))
    ]
    caption = f"{model_label(challenger)} minus {model_label(result['models'][0])}, paired by video."
    return TextTable(caption, ["Score", "Difference", "Videos better / worse", "p"], rows)


def _breakdown(result: Described, model: Described, key: str, noun: str) -> TextTable:
    labels = {metric["name"]: metric["label"] for metric in result["metrics"]} | {"iou": "IoU"}
    names = list(next(iter(model[key].values())))[:6]
    names = [name for name in names if name in labels]
    rows = [[row, *(_number(scores[name]) for name in names)] for row, scores in model[key].items()]
    caption = f"{model_label(model)} by {noun.lower()}, protocol {result['protocol']}."
    return TextTable(caption, [noun, *(labels[name] for name in names)], rows)


def _tools(model: Described) -> TextTable:
    rows = [
        [tool, _number(scores["average_precision"]), str(scores["samples"])]
        for tool, scores in model["per_tool"].items()
    ]
    return TextTable(f"{model_label(model)} by tool.", ["Tool", "Average precision", "Samples with it"], rows)


def _confusion(result: Described, model: Described) -> TextTable:
    rows = [
        [f"{number} {phase['name']}", *(_number(n / sum(counts) if sum(counts) else None) for n in counts)]
        for number, (phase, counts) in enumerate(zip(result["phases"], model["confusion"], strict=True), 1)
    ]
    caption = f"Confusion of {model_label(model)}: per cent of each true row, by predicted column."
    return TextTable(caption, ["Truth", *(str(number + 1) for number in range(len(rows)))], rows)


def text_tables(result: Described, details: bool = True) -> Iterator[TextTable]:
    """The summary and the comparisons, then each model by phase. `details` adds videos and confusion."""
    yield _summary(result)
    for challenger, comparison in zip(result["models"][1:], result["comparisons"], strict=True):
        yield _comparison(result, challenger, comparison["differences"])
    for model in result["models"]:
        if details or len(result["models"]) == 1:
            yield _breakdown(result, model, "per_phase", "Class" if result["protocol"] == "miou" else "Phase")
            if model["per_tool"]:
                yield _tools(model)
        if details:
            yield _breakdown(result, model, "per_video", "Video")
            yield _confusion(result, model)


def markdown(result: Described, details: bool = True) -> str:
    def text(cell: str) -> str:
        return re.sub(r"([\\`*_<>|&~$]|\](?=[(:\[]))", r"\\\1", " ".join(cell.split()))

    blocks = []
    for caption, header, rows in text_tables(result, details):
        lines = [
            [*map(text, header)],
            ["---", *["---:"] * (len(header) - 1)],
            *([*map(text, row)] for row in rows),
        ]
        blocks += [text(caption), "\n".join(f"| {' | '.join(line)} |" for line in lines)]
    return "\n\n".join(blocks) + "\n"


def latex(result: Described) -> str:
    def text(cell: str) -> str:
        return "".join(_LATEX.get(character, character) for character in " ".join(cell.split()))

    lines = [r"% Needs \usepackage{booktabs}"]
    for caption, header, rows in text_tables(result):
        head, *body = (" & ".join(map(text, row)) + r" \\" for row in (header, *rows))
        lines += [r"\begin{table}", r"\centering", rf"\caption{{{text(caption)}}}"]
        lines += [rf"\begin{{tabular}}{{l{'r' * (len(header) - 1)}}}", r"\toprule", head, r"\midrule", *body]
        lines += [r"\bottomrule", r"\end{tabular}", r"\end{table}", ""]
    return "\n".join(lines)


def spreadsheet(result: Described) -> str:
    """Unrounded fractions: a row for each model and video, and a summary row with no video."""
    names = [metric["name"] for metric in result["metrics"]]
    rows = [
        [model_label(model), result["protocol"], video, *(scores[name] for name in names), warning]
        for model in result["models"]
        for video, scores, warning in [
            *((video, scores, model["leaks"].get(video)) for video, scores in model["per_video"].items()),
            (None, model["summary"], " ".join(result["warnings"])),
        ]
    ]
    return csv_text([["model", "protocol", "video", *names, "warning"], *rows])
