"""`surglake.suggest`."""

from surglake import suggestions
from surglake.facade.calls import PlainPath
from surglake.lake import Lake
from surglake.suggestions import Suggestion, Wanted


def suggest(
    count: int = 200,
    *,
    what: Wanted = "tools",
    lake: Lake | PlainPath | None = None,
    dataset: str | None = None,
) -> list[Suggestion]:
    """Choose what is most worth labelling next. It runs no network, and changes nothing.

    Args:
        count: How many, up to 5,000.
        what: `tools` for frames to tag, `phases` for moments that lack a phase, `videos` for whole videos to
            label. These never offer a test video. `scoring` draws frames of the test videos at random.
        lake: A `Lake`, a folder or `s3://bucket/prefix`. By default `SURGLAKE_LAKE`, or else `./lake`.
        dataset: Needed if the lake holds several.

    Returns:
        The best first. There are fewer than `count` if no more are left.
    """
    opened = lake if isinstance(lake, Lake) else Lake(lake)
    return suggestions.suggest(opened, opened.dataset(dataset).dataset, count, what)
