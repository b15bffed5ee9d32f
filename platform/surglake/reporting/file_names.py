"""Names for files that are called after videos and phases."""

import re

_MOST_BYTES = 80


def file_name(*words: str) -> str:
    """Safe on any system, whatever the words hold."""
    safe = (re.sub(r"[^\w-]+", "-", word).strip("-") or "x" for word in words)
    return "_".join(word.encode()[:_MOST_BYTES].decode(errors="ignore") for word in safe)


def report_name(video_id: str) -> str:
    return f"{file_name('report', video_id)}.html"
