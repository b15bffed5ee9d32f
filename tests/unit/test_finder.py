"""Finding the picture, on synthetic surgery in frames whose layout is known."""

import io
import subprocess
from functools import cache

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont

from surglake.phantom.surgery import Surgery
from surglake.storage import Location
from surglake.video import sample_jpegs
from surglake.video.finder import PictureFinder
from surglake_schemas.settings.base import Sampling

SIZE = 854, 480
WHOLE, PILLARED, CIRCLE = (0, 0, *SIZE), (107, 0, 747, 480), (217, 30, 637, 450)


@cache
def scene(index):
    return Image.fromarray(Surgery(1).render(2.0 * index)[0])


def jpeg(image, noise=0, seed=0):
    if noise:
        grain = np.random.default_rng(seed).normal(0, noise, (image.height, image.width, 1))
        image = Image.fromarray((np.asarray(image) + grain).clip(0, 255).astype(np.uint8))
    image.save(data := io.BytesIO(), "JPEG", quality=90)
    return data.getvalue()


def framed(picture, box, surround=0, is_round=False, panel=None, caption=None):
    frame = Image.new("RGB", SIZE, (surround,) * 3)
    draw, font = ImageDraw.Draw(frame), ImageFont.load_default(18)
    if panel:
        draw.rectangle(panel, (200, 205, 215))
        for top in range(10, 460, 40):
            draw.text((panel[0] + 10, top), f"Flow {top} l/min", "black", font)
    size = box[2] - box[0], box[3] - box[1]
    mask = Image.new("L", size, 0 if is_round else 255)
    ImageDraw.Draw(mask).ellipse((0, 0, *size), 255)
    frame.paste(picture.resize(size), box[:2], mask)
    if caption:
        draw.text((8, 8), caption, "white", font)
        draw.ellipse((780, 410, 840, 470), "yellow")
    return frame


def bars():
    colours = [[(191 * (n >> 1 & 1), 191 * (n >> 2), 191 * (n & 1)) for n in range(7, -1, -1)]]
    return Image.fromarray(np.array(colours, np.uint8)).resize(SIZE, Image.Resampling.NEAREST)


def views_of(jpegs, fps=1):
    finder = PictureFinder()
    return [finder.see(frame, index / fps) for index, frame in enumerate(jpegs)]


def signals_of(jpegs, fps=1):
    return [view.has_signal for view in views_of(jpegs, fps)]


def is_near(found, box):
    return found == pytest.approx(np.clip(box, 0, SIZE * 2).tolist(), abs=14)


@pytest.mark.parametrize(
    ("box", "layout", "noise"),
    [
        (PILLARED, {}, 0),
        (PILLARED, {"surround": 16}, 6),
        ((0, 60, 854, 420), {"surround": 128}, 0),
        (CIRCLE, {"is_round": True, "caption": "2030-01-01 10:00 Theatre 4"}, 0),
        ((107, -80, 747, 560), {"is_round": True}, 0),
        ((30, 40, 610, 440), {"panel": (640, 0, 854, 480)}, 0),
        ((220, 0, 854, 480), {"panel": (0, 0, 220, 480)}, 0),
    ],
)
def test_the_picture_is_found_and_stays(box, layout, noise):
    views = views_of(jpeg(framed(scene(n), box, **layout), noise, n) for n in range(8))
    assert all(view.has_signal and is_near(view.box, box) for view in views), views


def test_a_moving_trace_beside_the_picture_is_left_out():
    frames = [framed(scene(n), (0, 0, 600, 480), surround=20) for n in range(6)]
    for n, frame in enumerate(frames):
        for middle in (80, 240, 400):
            trace = [(x, middle + 40 * np.sin(x / 8 + 2 * n)) for x in range(603, 850, 2)]
            ImageDraw.Draw(frame).line(trace, "lime", 2)
    assert all(is_near(view.box, (0, 0, 600, 480)) for view in views_of(map(jpeg, frames)))


def test_a_whole_frame_is_left_whole():
    assert set(views_of(jpeg(scene(n)) for n in range(40))) == {((0, 0, 256, 192), True)}


def test_a_dark_scene_leaves_the_box_alone():
    shade = np.linspace(-0.3, 0.3, 256).clip(min=0)[None, :, None]
    dark = [Image.fromarray((np.asarray(scene(n)) * shade).astype(np.uint8)) for n in range(4, 16)]
    views = views_of(jpeg(framed(picture, PILLARED)) for picture in [*map(scene, range(4)), *dark])
    assert {view.box for view in views[3:]} == {views[3].box}
    assert all(view.has_signal for view in views)


def test_the_box_follows_a_change_of_zoom():
    wide = (107, -80, 747, 560)
    boxes = 4 * [wide] + 6 * [CIRCLE] + 3 * [wide]
    views = views_of(jpeg(framed(scene(n), box, is_round=True)) for n, box in enumerate(boxes))
    assert is_near(views[3].box, wide) and is_near(views[7].box, CIRCLE) and is_near(views[11].box, wide)


@pytest.mark.parametrize("noise", [0, 6])
def test_blank_frames_and_bars_have_no_signal(noise):
    flat = [Image.new("RGB", SIZE, colour) for colour in ("black", (16, 16, 16), "blue", "white")]
    for image in [*flat, bars()]:
        captioned = image.copy()
        ImageDraw.Draw(captioned).text((250, 200), "NO SIGNAL", "grey", ImageFont.load_default(64))
        for frame in (image, captioned, framed(captioned, (0, 0, 640, 480), panel=(640, 0, 854, 480))):
            assert signals_of([jpeg(frame, noise)]) == [False]


def test_frames_without_signal_change_nothing_later():
    live = [jpeg(framed(scene(n), CIRCLE, is_round=True)) for n in range(10)]
    blank = 5 * [jpeg(bars()), jpeg(Image.new("RGB", (64, 48)))]
    views = views_of(blank + live[:5] + blank + live[5:])
    assert [view for view in views if view.has_signal] == views_of(live)


def test_a_frozen_picture_is_told_from_a_still_scene_and_a_slow_source():
    live = [jpeg(scene(n)) for n in range(6)]
    assert signals_of(live[:3] + 6 * live[3:4] + live[4:]) == 6 * [True] + 3 * [False] + 2 * [True]
    assert all(signals_of(jpeg(scene(0), noise=3, seed=n) for n in range(12)))
    assert all(signals_of([frame for frame in live for _ in range(4)]))
    assert all(signals_of([frame for frame in live[:3] for _ in range(10)], fps=10))
    assert all(signals_of([frame for frame in live[:4] for _ in range(10)])[10:])


def test_a_frozen_picture_stays_frozen_across_keyframes(tmp_path):
    scene(0).save(tmp_path / "still.png")
    command = "ffmpeg -v error -loop 1 -r 10 -i still.png -t 20 -g 37 -crf 28 -preset veryfast still.mp4"
    subprocess.run(command.split(), cwd=tmp_path, check=True)
    samples = sample_jpegs(Location.of(tmp_path / "still.mp4"), Sampling())
    assert not any(signals_of(sample.jpeg for sample in samples)[7:])


def test_a_saved_finder_goes_on_as_it_would_have():
    frames = [jpeg(framed(scene(min(n, 9)), CIRCLE if n > 2 else WHOLE)) for n in range(15)]
    state, views = b"", []
    for index, frame in enumerate(frames):
        finder = PictureFinder.from_bytes(state)
        views.append(finder.see(frame, index))
        state = finder.to_bytes()
    assert views == views_of(frames) and len(set(views)) > 2 and len(state) < 8000


@pytest.mark.parametrize("size", [(1, 1), (7, 300), (16, 16), (300, 9), (161, 83), (1921, 1081)])
def test_any_size_gives_a_box_inside_the_frame(size):
    random, finder = np.random.default_rng(0), PictureFinder()
    for index in range(12):
        frame = Image.new("L" if index % 2 else "RGB", size)
        part = [max(1, int(side * random.uniform(0.3, 1))) for side in size]
        frame.paste(scene(index).resize(part), [int(random.integers(side)) // 2 for side in size])
        left, top, right, bottom = finder.see(jpeg(frame), index).box
        assert 0 <= left < right <= size[0] and 0 <= top < bottom <= size[1]


def test_real_surgery_has_signal_and_a_steady_box(test_data):
    for name, left_px in (("chole-3", 120), ("chole-4", 120), ("hysterectomy-1080p", 0)):
        samples = sample_jpegs(Location.of(test_data / "clips" / f"{name}.mp4"), Sampling())
        for box, has_signal in views_of(sample.jpeg for sample in samples):
            assert has_signal and box[:2] == pytest.approx((left_px, 0), abs=8)
