"""The report of one case: a single HTML file with no script, made to be printed."""

import base64
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import date
from itertools import groupby

from jinja2 import Environment, PackageLoader, StrictUndefined

from surglake.lake.cohort_views import SMALLEST_COHORT
from surglake.lake.rows import Row
from surglake.reporting.captions import clock
from surglake.reporting.cases import wording
from surglake.reporting.cases.case import LABEL_SOURCES, Case
from surglake.reporting.cases.wording import length
from surglake.reporting.palette import phase_colour
from surglake_schemas.records import Interval

_FEWEST_TO_COMPARE = 3
_MOST_LISTED = 5
_DOUBLINGS = 2.4
"""The comparison's scale runs this many doublings to either side of the median."""
_FOOTAGE = {
    "out_of_body": "The camera was outside the body",
    "no_signal": "There was no picture",
    "unfamiliar": "The pictures were unlike the surgery that the software knows, so its phases may be wrong,",
}


def report_html(case: Case) -> str:
    span_s = max(case.video.duration_s or 0, case.segments[-1]["end_s"])
    templates = Environment(
        loader=PackageLoader(__package__ or "", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {
        "length": length,
        "clock": clock,
        "rank": wording.rank,
        "finding": wording.finding,
        "plain": wording.plain_name,
        "colour": lambda phase: phase_colour(case.phases.index(phase)),
        "along": lambda time_s: f"{100 * time_s / span_s:.3f}%",
        "against": _against,
        "base64": lambda content: base64.b64encode(content).decode(),
    }
    tools = defaultdict(list)
    for row in case.tools:
        tools[row["tool"]].append(row)
    return templates.get_template("report.html").render(
        case=case,
        is_confirmed=case.segments[0]["basis"] == "labels",
        is_partly_confirmed=any(row["source"] == "labels" for row in case.segments),
        compares=lambda row: bool(case.whole) and row["cases"] >= _FEWEST_TO_COMPARE,
        is_judged=bool(case.whole and case.whole["cases"] >= SMALLEST_COHORT),
        marked={row["phase"] for row in case.findings if row["duration_s"] is not None},
        cohort_words=case.whole and wording.BASES[case.whole["compared_with"]],
        most_listed=_MOST_LISTED,
        tools=tools,
        ticks_s=_ticks_s(span_s),
        doubts=list(_doubts(case, span_s)),
        recognisers=sorted({row["source"] for row in (*case.segments, *case.tools)} - set(LABEL_SOURCES)),
        today=date.today().isoformat(),
    )


def _against(duration_s: float, median_s: float) -> float:
    """A place on the comparison's scale, from 0 to 100."""
    doublings = math.log2(duration_s / median_s)
    return round(50 + 50 * min(max(doublings / _DOUBLINGS, -1), 1), 2)


def _ticks_s(span_s: float) -> range:
    steps_s = (1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200)
    return range(0, math.ceil(0.94 * span_s), next((s for s in steps_s if 8 * s >= span_s), 21600))


def _doubts(case: Case, span_s: float) -> Iterator[str]:
    """What is uncertain or unconfirmed."""
    timed_s = _total_s(case.segments)
    if unconfirmed := [row for row in case.segments if row["source"] != "labels"]:
        part = "all" if len(unconfirmed) == len(case.segments) else length(_total_s(unconfirmed))
        yield f"Software recognised {part} of this timeline (striped), and nobody has confirmed it."
    if case.unsure:
        yield f"The software was unsure of the phase {_when(case.unsure)}."
    for kind, stretches in groupby(sorted(case.footage, key=lambda i: i.name), lambda i: i.name):
        yield f"{_FOOTAGE[kind]} {_when(list(stretches))}."
    if span_s - timed_s > max(2, 0.01 * span_s):
        yield f"No phase is given for {length(span_s - timed_s)} of the recording."
    if case.whole and case.whole["basis"] != case.whole["compared_with"]:
        own, others = (wording.BASES[case.whole[name]] for name in ("basis", "compared_with"))
        yield (
            f"This case was {own}, and those that it is compared with were {others}. "
            "That alone can make a difference."
        )
    if case.tools and case.tools[0]["source"] != "labels":
        yield "Software recognised the instruments, and nobody has confirmed them."
    if any("cut off" in warning for warning in case.video.warnings):
        yield "The recording may have been cut off before its end."


def _total_s(rows: Iterable[Row]) -> float:
    return sum(row["duration_s"] for row in rows)


def _when(stretches: list[Interval]) -> str:
    longest = sorted(sorted(stretches, key=lambda i: i.start_s - i.end_s)[:3])
    times = ", ".join(f"{clock(i.start_s)}\N{EN DASH}{clock(i.end_s)}" for i in longest)
    more = f", and {len(stretches) - len(longest)} shorter" if len(stretches) > len(longest) else ""
    return f"for {length(sum(i.end_s - i.start_s for i in stretches))} ({times}{more})"
