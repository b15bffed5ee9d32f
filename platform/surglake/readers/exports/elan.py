"""ELAN: a file for each video, with tiers of annotations between time slots in milliseconds."""

from collections import Counter
from urllib.parse import unquote
from xml.etree.ElementTree import Element

from surglake.readers.exports.note import NOTE_KEY, Note
from surglake.readers.exports.track import Track, number, timeline
from surglake_schemas.errors import SurglakeError
from surglake_schemas.records import Interval

PHASES_TIER, UNCONFIRMED_TIER, OUT_OF_BODY_TIER = "phases", "unconfirmed", "out of body"
"""Those that `labels export` writes."""


def read(root: Element, file: str) -> list[Track]:
    media = root.findall("HEADER/MEDIA_DESCRIPTOR")
    media = [found for found in media if not found.get("MIME_TYPE", "").startswith("audio")] or media
    urls = [found.get(name) for found in media[:1] for name in ("MEDIA_URL", "RELATIVE_MEDIA_URL")]
    videos = [unquote(url) for url in urls if url]
    if (header := root.find("HEADER")) is not None and header.get(
        "TIME_UNITS", "milliseconds"
    ) != "milliseconds":
        raise SurglakeError(f"it counts time in {header.get('TIME_UNITS')}, and not in milliseconds")
    # The annotations' clock starts this far into the video.
    origin_ms = number(media[0].get("TIME_ORIGIN", 0), "TIME_ORIGIN") if media else 0
    slots_s = {
        slot.get("TIME_SLOT_ID"): (number(slot.get("TIME_VALUE"), "a TIME_VALUE") + origin_ms) / 1000
        for slot in root.iterfind("TIME_ORDER/TIME_SLOT[@TIME_VALUE]")
    }
    spans_s = {
        found.get("ANNOTATION_ID"): (slots_s[start], slots_s[end])
        for found in root.iter("ALIGNABLE_ANNOTATION")
        if (start := found.get("TIME_SLOT_REF1")) in slots_s
        and (end := found.get("TIME_SLOT_REF2")) in slots_s
    }
    tracks = {track.title: track for tier in root.iterfind("TIER") for track in [_tier(tier, spans_s, file)]}
    if text := root.findtext(f"HEADER/PROPERTY[@NAME='{NOTE_KEY}']"):
        _join_own_tiers(tracks, Note.read(text), file)
        videos.insert(0, Note.read(text).video)
    for track in tracks.values():
        track.videos = videos
    return list(tracks.values())


def _tier(tier: Element, spans_s: dict[str | None, tuple[float, float]], file: str) -> Track:
    """An annotation that depends on another has its times, unless several share them out."""
    title, annotations = tier.get("TIER_ID", ""), tier.findall("ANNOTATION/*")
    keys = [found.get("ANNOTATION_REF", found.get("ANNOTATION_ID")) for found in annotations]
    counts = Counter(keys)
    intervals = [
        Interval(*spans_s[key], found.findtext("ANNOTATION_VALUE", ""))
        for key, found in zip(keys, annotations, strict=True)
        if key in spans_s and counts[key] == 1
    ]
    annotator = tier.get("ANNOTATOR", "")
    track = Track(timeline(file, intervals), title=title, annotator=annotator, slack=0.0015)
    if untimed := len(annotations) - len(intervals):
        track.warnings.append(f"{file}: {untimed} annotations in {title!r} have no times, and were left out")
    return track


def _join_own_tiers(tracks: dict[str, Track], note: Note, file: str) -> None:
    own = [
        tracks.pop(title) for title in (PHASES_TIER, UNCONFIRMED_TIER, OUT_OF_BODY_TIER) if title in tracks
    ]
    intervals = [
        interval._replace(origin="model") if track.title == UNCONFIRMED_TIER else interval
        for track in own
        for interval in track.annotation.intervals
    ]
    if own:
        annotation, annotator = timeline(file, note.applied(intervals)), own[0].annotator or note.annotator
        warnings = [warning for track in own for warning in track.warnings]
        tracks[PHASES_TIER] = Track(
            annotation, [], PHASES_TIER, annotator, is_literal=True, warnings=warnings
        )
