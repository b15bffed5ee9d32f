"""Names, lengths of time and findings in a surgeon's words."""

import re

from surglake.lake.rows import Row
from surglake.reporting.captions import clock

BASES = {"labels": "marked by people", "predictions": "recognised automatically"}


def plain_name(name: str) -> str:
    """`CalotTriangleDissection` becomes `Calot triangle dissection`. Any other form stays as it is."""
    if not re.fullmatch(r"([A-Z][a-z]+){2,}", name):
        return name
    return " ".join(re.findall("[A-Z][a-z]+", name)).capitalize()


def length(duration_s: float) -> str:
    """Such as `36 s`, `8 min 38 s` or `1 h 37 min`."""
    minutes, seconds = divmod(int(duration_s + 0.5), 60)
    if minutes >= 60:
        hours, minutes = divmod(int(duration_s / 60 + 0.5), 60)
        return f"{hours} h {minutes} min"
    return " ".join(
        [*([f"{minutes} min"] if minutes else []), *([f"{seconds} s"] if seconds or not minutes else [])]
    )


def rank(row: Row) -> str:
    """Of a row of `case_durations`, such as `longer than 62 of 63`."""
    others = row["cases"] - (row["basis"] == row["compared_with"])
    share, word = max((row["longer_than"], "longer"), (row["shorter_than"], "shorter"))
    return f"{word} than {round(share * others):,} of {others:,}" if share else "the same as the others"


def finding(row: Row) -> str:
    """A row of `unusual_cases`, as a sentence."""
    phase = "The operation" if row["phase"] is None else plain_name(row["phase"])
    alike = f"{row['cases_alike'] or 'None'} of the {row['other_cases']:,} other cases"
    if row["finding"] == "missing":
        return f"{phase} was not seen. {alike} went without it."
    if row["finding"] == "order":
        step = f"{plain_name(row['next_phase'])} followed {phase} at {clock(row['time_s'])}."
        return f"{step} {alike} went that way."
    took = f"{phase} took {length(row['duration_s'])}, against a usual {length(row['median_s'])}."
    return f"{took} {alike} {'took as long' if row['finding'] == 'long' else 'went as quickly'}."
