"""Anvil: a file for each video and coder, with times in seconds."""

from collections import defaultdict
from xml.etree.ElementTree import Element

from surglake.readers.exports.track import Track, number, timeline
from surglake_schemas.records import Interval


def read(root: Element, file: str) -> list[Track]:
    """Each attribute of a track's elements is a timeline of its own."""
    played = sorted(root.findall("head/video"), key=lambda video: video.get("master") != "true")
    videos = [source for video in played[:1] if (source := video.get("src"))]
    coder, tracks, skipped = root.findtext("head/info[@key='coder']", ""), [], []
    for track in root.iterfind("body/track"):
        name, by_attribute = track.get("name", ""), defaultdict(list)
        # The start and end of the other types are positions in another track.
        if track.get("type") not in ("primary", "primarypoint"):
            skipped += [f"{file}: the track {name!r} was left out, since it has no times of its own"]
            continue
        for element in track.iterfind("el"):
            start_s, end_s = (
                number(element.get(edge, element.get("time")), f"the {edge} of an element in {name!r}")
                for edge in ("start", "end")
            )
            for attribute in element.iterfind("attribute"):
                by_attribute[attribute.get("name", "")].append(Interval(start_s, end_s, attribute.text or ""))
        for attribute_name, intervals in by_attribute.items():
            title = name if len(by_attribute) == 1 else f"{name}: {attribute_name}"
            tracks.append(Track(timeline(file, intervals), videos, title, coder))
    for first in tracks[:1]:
        first.warnings += skipped
    return tracks
