import inspect
import re
from pathlib import Path

import pytest

import surglake
from docs import reference


@pytest.mark.parametrize("file", reference.PAGES)
def test_the_reference_is_current(file):
    written = Path(reference.__file__).with_name(file).read_text(encoding="utf-8")
    assert written == reference.PAGES[file](), "Run `make reference`"


@pytest.mark.parametrize(
    "name", ["fit", "ingest", "train", "extract", "evaluate", "FrameDataset", "SequenceDataset"]
)
def test_every_argument_is_described(name):
    called = getattr(surglake, name)
    described = inspect.getdoc(called).partition("Args:")[2].partition("\n\n")[0]
    assert set(re.findall(r"^    (\w+): ", described, re.MULTILINE)) == set(
        inspect.signature(called).parameters
    )


def test_every_setting_is_described():
    assert re.findall(r"^\| `(\w+)` .*\|  \|$", reference.settings(), re.MULTILINE) == []
