"""The manual's pages, and the examples in them."""

import re
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("examples/**/README.md")])
FENCED = re.compile(r"^(?:<!-- ([^\n]*) -->\n)?```(\w*)\n(.*?)^```$", re.DOTALL | re.MULTILINE)


class Example(NamedTuple):
    place: str
    code: str
    note: str
    """The comment on the line above it."""
    shown: str
    """The output that the page shows for it."""


def examples(page, language):
    """Those that are meant to be run, in order."""
    text = page.read_text()
    blocks = list(FENCED.finditer(text))
    found = []
    for block, following in zip(blocks, [*blocks[1:], None], strict=False):
        note, line = block[1] or "", text.count("\n", 0, block.start(3)) + 1
        if block[2] == language and not note.startswith("not run: "):
            shown = following[3] if following and following[2] == "text" else ""
            found.append(Example(f"{page.relative_to(ROOT)}:{line}", block[3], note, shown))
    return found
