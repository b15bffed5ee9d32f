"""One spelling and one stable order for each phase and tool name."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from difflib import get_close_matches
from typing import Literal

from natsort import natsorted

from surglake.readers.collection import Collection
from surglake.readers.names import fold, tidy
from surglake.readers.records import Annotation
from surglake_schemas.errors import SurglakeError

MAX_NAMES = 1000


def unify_names(
    collection: Collection, kind: Literal["phases", "tools"], known: Sequence[str], renames: Mapping[str, str]
) -> None:
    """Respell labels in place, and set the collection's list. `known` names keep their spelling."""
    recordings = collection.recordings.values()
    annotations = [
        a for r in recordings for a in (r.phase_annotations if kind == "phases" else [r.tools]) if a
    ]
    counts = Counter(i.name for annotation in annotations for i in sorted(annotation.intervals))
    places = {n: a.places.get(n, a.file) for a in reversed(annotations) for _, _, n, _ in a.intervals}
    if len(counts) > MAX_NAMES:
        raise SurglakeError(
            f"The labels name {len(counts)} {kind}, over the limit of {MAX_NAMES}: check the header"
        )
    new_names = {fold(old): tidy(new) for old, new in renames.items()}
    meant = {name: new_names.get(fold(name), name) for name in counts}
    published = [new_names.get(fold(name), name) for name in getattr(collection, kind)]
    if not {fold(name) for name in published} & {fold(name) for name in meant.values()} and counts:
        published = []  # Another procedure, kept in a public dataset's layout.

    spellings: dict[str, str] = {}
    by_use = sorted(counts, key=lambda name: (-counts[name], not name.istitle(), len(name)))
    for name in (*known, *published, *(meant[name] for name in by_use)):
        spellings.setdefault(fold(name), name)
    final = {name: spellings[fold(meant[name])] for name in counts}
    used = list(dict.fromkeys(final.values()))
    names = list(
        dict.fromkeys([*published, *(natsorted(used) if all(n[0].isdigit() for n in used) else used)])
    )
    setattr(collection, kind, list(dict.fromkeys(spellings[fold(name)] for name in names)))

    for name in counts:
        if final[name] != meant[name]:
            collection.warnings.append(f"{places[name]}: {name!r} was read as {final[name]!r}")
    trusted = [fold(name) for name in (*known, *published)]
    for name in by_use:
        if (key := fold(final[name])) not in trusted:
            if twin := next(
                (k for k in get_close_matches(key, trusted, 3, 0.88) if _could_be_typo(key, k)), None
            ):
                collection.warnings.append(
                    f"{places[name]}: {name!r} is very like {spellings[twin]!r}, and was kept apart. "
                    "If they are the same, mend the file or set phase_names"
                )
            trusted.append(key)

    def respelt(annotation: Annotation) -> Annotation:
        return replace(
            annotation, intervals=tuple(i._replace(name=final[i.name]) for i in annotation.intervals)
        )

    for r in recordings:
        if kind == "tools":
            r.tools = r.tools and respelt(r.tools)
        else:
            r.phases, r.timestamps = (a and respelt(a) for a in (r.phases, r.timestamps))
            r.annotators = {name: respelt(a) for name, a in r.annotators.items()}


def _could_be_typo(one: str, other: str) -> bool:
    """`Suture 1` and `Suture 2` differ on purpose."""
    return re.sub(r"\d", "", one) != re.sub(r"\d", "", other)
