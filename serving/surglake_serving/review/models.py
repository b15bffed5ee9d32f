"""The lake's models, as the page names and reads them."""

from collections.abc import Container, Iterator, Mapping
from typing import Any

from surglake.bundle import Bundle
from surglake.lake import Lake
from surglake.lake.names import model_names
from surglake.lake.samples import Stored
from surglake.scoring.answers import Answers, read_answers
from surglake_schemas.http import Refusal

Json = dict[str, Any]
_VIDEOS_AT_ONCE = 256


def newest_first(lake: Lake, model_ids: Container[str | None]) -> list[Bundle]:
    return [bundle for bundle in reversed(lake.models.all()) if bundle.id in model_ids]


def phase_model(lake: Lake, model_id: str) -> Bundle:
    """Unlike the command line, a request cannot name a folder on the server."""
    for bundle in newest_first(lake, {model_id}):
        if bundle.manifest.is_phase_model:
            return bundle
    raise Refusal(404, f"There is no phase model {model_id!r}")


def model_list(lake: Lake, bundles: list[Bundle]) -> list[Json]:
    """`aliases` are the other names that mean this version on the command line, and so in an address."""
    names, live = lake.models.names(), {bundle.id for bundle in lake.models.live().values()}
    return [
        {
            "name": bundle.id,
            "aliases": [name for name, meant in names.items() if meant.id == bundle.id != name],
            "live": bundle.id in live,
            "offline": bundle.manifest.offline,
        }
        for bundle in bundles
    ]


class Reading:
    """A model's predictions, with its phases as one dataset names them now."""

    def __init__(self, lake: Lake, bundle: Bundle, dataset: str) -> None:
        self.names = model_names(bundle.manifest, lake.dataset(dataset), lake.datasets())
        self.phases = list(dict.fromkeys(self.names[phase] for phase in bundle.manifest.phases))
        self._fps = bundle.manifest.sampling.fps

    def answers(self, stored: Stored) -> Answers:
        return Answers.read(stored, self._fps).in_terms_of(self.phases, self.names)

    def each(self, stored: Mapping[str, Stored]) -> Iterator[tuple[str, Answers]]:
        """Only the reading is on threads: small sums on many of them fight over the interpreter."""
        videos = list(stored.items())
        for first in range(0, len(videos), _VIDEOS_AT_ONCE):
            for video, said in read_answers(dict(videos[first : first + _VIDEOS_AT_ONCE]), self._fps).items():
                yield video, said.in_terms_of(self.phases, self.names)
