"""Train, validation and test: by patient where one is named, seeded, and stable as videos are added."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from surglake_schemas.records import Split, fingerprint
from surglake_schemas.settings.ingest import IngestSettings

_ORDER: tuple[Split, ...] = ("train", "val", "test")


class Member(NamedTuple):
    video_id: str
    patient: str | None
    is_labelled: bool
    given: Split | None
    stored: Split | None


def assign_splits(
    members: Sequence[Member], settings: IngestSettings
) -> tuple[dict[str, Split | None], dict[str, str]]:
    """Each video's split, and why some can have none. Unlabelled videos get one only if it is given."""
    groups: dict[str, list[Member]] = defaultdict(list)
    for member in members:
        groups[fingerprint(settings.seed, member.patient or [member.video_id])].append(member)
    given: dict[str, Split] = {}
    stored: dict[str, Split] = {}
    conflicts: dict[str, str] = {}
    for key, group in groups.items():
        named = [split for split in _ORDER if any(member.given == split for member in group)]
        held = [split for split in _ORDER if any(member.stored == split for member in group)]
        if len(named) > 1:
            where = ", ".join(f"{member.video_id} in {member.given}" for member in group if member.given)
            conflicts |= {
                member.video_id: f"one patient's videos are in two splits: {where}" for member in group
            }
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
