"""What the tests of erasure share."""

import pytest

from surglake.lake import Lake
from surglake.upkeep.erasure import erase
from surglake.upkeep.subject import find_subject
from tests.case_folder import HEADER
from tests.numbered_videos import write_video


def erase_video(lake, video_id, dataset=None):
    other_process = Lake(lake.root)
    return erase(other_process, find_subject(other_process, video_id, dataset))


@pytest.fixture
def ward(tmp_path):
    for first, name in enumerate(("Muster", "Other")):
        write_video(tmp_path / f"d/{name}.mp4", 10, first=100 * first)
    (tmp_path / "d/labels.csv").write_text(HEADER + "Muster,0,2,Open\nOther,0,2,Open\n")
    return tmp_path / "d"
