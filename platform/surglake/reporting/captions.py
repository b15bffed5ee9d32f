"""The words on a plot, a chapter list or an overlay."""

from surglake.reporting.palette import FOOTAGE_STYLES
from surglake.timeline import Timeline


def byline(timeline: Timeline) -> str:
    return f"{timeline.model} (offline: looks at later frames)" if timeline.offline else timeline.model


def certainty(confidence: float | None, footage: str | None) -> str:
    """Such as "93%", "Unfamiliar surgery 71%" or "No signal"."""
    style = FOOTAGE_STYLES.get(footage or "")
    return " ".join(
        [*([style.title] if style else []), *([] if confidence is None else [f"{confidence:.0%}"])]
    )


def clock(time_s: float) -> str:
    minutes, seconds = divmod(int(time_s + 1e-6), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}" if minutes >= 60 else f"{minutes}:{seconds:02}"
