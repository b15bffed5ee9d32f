import csv

import av
import numpy as np
import pytest
from PIL import Image

from surglake.phantom import ANATOMY, CLASSES, LOOK_ALIKES, PHASE_TOOLS, PHASES, Surgery, write_phantom


def read_rows(path):
    with path.open() as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize("seed", range(3))
def test_every_frame_shows_the_anatomy_and_the_tool_of_its_phase(seed):
    surgery = Surgery(seed, 40, (96, 72))
    for time_s in np.arange(0, 40, 0.7):
        shown = {CLASSES[class_id] for class_id in np.unique(surgery.render(time_s)[1])}
        assert shown == {*ANATOMY, PHASE_TOOLS[PHASES[surgery.phase_index(time_s)]]}


def test_look_alikes_are_the_phases_that_share_a_tool():
    sharing = {
        (a, b) for i, a in enumerate(PHASES) for b in PHASES[i + 1 :] if PHASE_TOOLS[a] == PHASE_TOOLS[b]
    }
    assert sharing == set(LOOK_ALIKES)


def test_videos_masks_and_labels_agree_and_repeat(tmp_path):
    first, again = (write_phantom(tmp_path / name, 3, 12, seed=1, size=(128, 96)) for name in "ab")
    assert [row["split"] for row in read_rows(first / "splits.csv")] == ["train", "val", "test"]
    assert (first / "videos/eye02.mp4").read_bytes() == (again / "videos/eye02.mp4").read_bytes()

    labels = [row for row in read_rows(first / "labels.csv") if row["video"] == "eye02"]
    with av.open(first / "videos/eye02.mp4") as container:
        assert container.streams.video[0].codec_context.name == "h264"
        frames = [frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]
    assert len(frames) == 5 * float(labels[-1]["end"])
    for number in range(0, len(frames), 5):
        mask = np.asarray(Image.open(first / f"masks/eye02/{number}.png"))
        (phase,) = (row["phase"] for row in labels if float(row["start"]) <= number / 5 < float(row["end"]))
        assert CLASSES[mask.max()] == PHASE_TOOLS[phase]
        red, _, blue = frames[number][mask == CLASSES.index("Pupil")].mean(0)
        assert red > 2 * blue
