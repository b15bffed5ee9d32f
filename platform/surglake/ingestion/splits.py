"""Train, validation and test: by patient where one is named, seeded, and stable as videos are added."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

from surglake_schemas.records import Split, fingerprint, patient_key
from surglake_schemas.settings.ingest import IngestSettings

_ORDER: tuple[Split, ...] = ("train", "val", "test")


class Member(NamedTuple):
    video_id: str
    patient: str | None
    is_labelled: bool
    given: Split | None
    stored: Split | None
    footage: str | None = None
    """Shared by videos that show the same footage."""
    is_chosen: bool = False
    """A person chose the `stored` split, which goes before a `given` one."""


def assign_splits(
    members: Sequence[Member], settings: IngestSettings
) -> tuple[dict[str, Split | None], dict[str, str]]:
    """Each video's split, and why some can have none. Unlabelled videos get one only if it is given."""
    groups = {
        # The lowest spelling orders a patient, so that the deal does not depend on the order of the videos.
        min(fingerprint(settings.seed, member.patient or [member.video_id]) for member in group): group
        for group in _kin(members)
    }
    given: dict[str, Split] = {}
    stored: dict[str, Split] = {}
    conflicts: dict[str, str] = {}
    for key, group in groups.items():
        named = [split for split in _ORDER if any(member.given == split for member in group)]
        held = [split for split in _ORDER if any(member.stored == split for member in group)]
        if chosen := [split for split in held if any(m.is_chosen and m.stored == split for m in group)]:
            given[key] = chosen[0]
        elif len(named) > 1:
            where = ", ".join(f"{member.video_id} in {member.given}" for member in group if member.given)
            patients = {member.patient and patient_key(member.patient) for member in group}
            what = (
                "one patient's videos are" if len(patients) == 1 and any(patients) else "the same footage is"
            )
            conflicts |= {member.video_id: f"{what} in two splits: {where}" for member in group}
        elif named:
            given[key] = named[0]
        elif held:
            stored[key] = held[0]  # A patient whom a model may have trained on cannot be tested on.
    sizes = {key: sum(member.is_labelled for member in group) for key, group in sorted(groups.items())}
    sizes = {key: size for key, size in sizes.items() if size and groups[key][0].video_id not in conflicts}
    shares: dict[Split, float] = {"val": settings.val_fraction, "test": settings.test_fraction}
    if "test" in given.values():
        shares["test"] = 0  # A given test set is a benchmark: nothing joins it by chance.
    shares["train"] = 1 - sum(shares.values())
    # Dealing as if nothing were stored lets a run that was killed end as a clean one does.
    dealt = _deal(sizes, given, shares)
    if any(dealt.get(key, split) != split for key, split in stored.items()):
        dealt = _deal(sizes, given | stored, shares)
    dealt = stored | dealt
    return {member.video_id: dealt.get(key) for key, group in groups.items() for member in group}, conflicts


def _kin(members: Sequence[Member]) -> list[list[Member]]:
    """The groups that must share a split: videos that are linked by a patient, or by their footage."""

    def ties(member: Member) -> list[tuple[str, str]]:
        named = {"patient": member.patient and patient_key(member.patient), "footage": member.footage}
        return [("video", member.video_id), *((kind, name) for kind, name in named.items() if name)]

    leaders: dict[tuple[str, str], tuple[str, str]] = {}

    def leader(tie: tuple[str, str]) -> tuple[str, str]:
        while tie in leaders:
            tie = leaders[tie]
        return tie

    for member in members:
        for tie, other in pairwise(ties(member)):
            if leader(tie) != leader(other):
                leaders[leader(tie)] = leader(other)
    groups = defaultdict(list)
    for member in members:
        groups[leader(("video", member.video_id))].append(member)
    return list(groups.values())


def _deal(
    sizes: Mapping[str, int], fixed: Mapping[str, Split], shares: Mapping[Split, float]
) -> dict[str, Split]:
    dealt = dict(fixed)
    counts: Counter[Split] = Counter()
    for key, split in fixed.items():
        counts[split] += sizes.get(key, 0)
    open_splits = [split for split in _ORDER if shares[split]]
    for key, size in sizes.items():
        if key not in dealt:
            empty = [split for split in open_splits if not counts[split]]
            total = counts.total() + size
            dealt[key] = empty[0] if empty else max(open_splits, key=lambda s: shares[s] * total - counts[s])
            counts[dealt[key]] += size
    return dealt
