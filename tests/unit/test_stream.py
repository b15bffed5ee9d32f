import io
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from surglake import load_model
from surglake.inference.encoding import Encoding
from surglake.inference.stream_state import Clock, StreamState
from surglake.models.pixels import decode
from surglake.storage import Location
from surglake.video import sample_frames, sample_jpegs
from surglake.video.images import TooManyPixels, check_frame, stored_form
from surglake_schemas.errors import SurglakeError, UsageError
from surglake_schemas.settings.base import Sampling


def shown_frames(times_s, fps):
    """For each settled sample, the position of the frame that it shows."""
    clock, shown, on_screen = Clock(fps), [], None
    for position, time_s in enumerate(times_s):
        if settled := clock.advance(time_s):
            clock, held, own = settled
            shown += [on_screen] * len(held) + [position] * len(own)
            on_screen = position
    return shown


@given(
    st.sampled_from([Fraction(30000, 1001), Fraction(25), Fraction(1), Fraction(1, 3)]),
    st.sampled_from([1, 5, 0.5]),
    st.sampled_from([0, -7, 1_800_000_000]),
    st.lists(st.integers(-60, 60) | st.just(0), min_size=2, max_size=200),
)
def test_a_sample_shows_the_frame_on_screen_at_its_time(rate, fps, origin_s, jitters_ms):
    times = [n / rate + Fraction(jitter, 1000) for n, jitter in enumerate(jitters_ms)]
    in_order = [n for n, time in enumerate(times) if all(time > earlier for earlier in times[:n])]
    grid = [times[0] + k / Fraction(fps) for k in range(int((max(times) - times[0]) * Fraction(fps)) + 1)]
    expected = [max(n for n in in_order if times[n] <= moment) for moment in grid]
    assert shown_frames([float(origin_s + time) for time in times], fps) == expected


@pytest.mark.parametrize("time_s", [float("nan"), float("inf"), 5000, -100, 1e308])
def test_a_clock_that_leaps_is_refused(time_s):
    with pytest.raises(UsageError, match="time_s"):
        shown_frames([0, 1, time_s], 1)


@pytest.fixture(scope="module", params=["phases", "graph"])
def model(request, phantom_lake):
    return load_model(request.param, phantom_lake)


@pytest.fixture(scope="module")
def video(phantom_folder):
    return Location.of(phantom_folder / "videos" / "eye05.mp4")


def test_steps_equal_the_whole_video(model, video):
    # Twelve times over, which is longer than the TCN's rings and the GCN's window.
    encoding = Encoding.join(12 * list(model.encode_video(video)))
    state = model.recognizer.start()
    stepped = [
        model.recognizer.step([state], one, np.zeros(1)).probabilities[0] for one in encoding.samples()
    ]
    np.testing.assert_allclose(stepped, model.recognizer.run([encoding]).probabilities, atol=1e-4)


def test_a_stream_saved_after_every_frame_equals_predict(model, video):
    saved, phases, sizes = model.stream().state.to_bytes(), [], set()
    for sample in sample_frames(video, 5):
        stream = model.stream(StreamState.from_bytes(saved))
        answer = stream.push(sample.rgb, 100 + sample.time_s)
        phases[answer.frame_index :] = [answer.phase]
        saved = stream.state.to_bytes()
        sizes.add(len(stream.state.memory))
    assert phases == model.predict(video).names
    assert len(sizes) == 1
    assert (answer.graph is not None) == (model.manifest.is_graph_model)


def test_a_gap_holds_the_last_frame_and_late_frames_change_nothing(model, video):
    first, *_, last = [sample.jpeg for sample in sample_jpegs(video, Sampling())]
    steady, broken = model.stream(), model.stream()
    for time_s in range(40):
        steady.push(first, time_s)
    broken.push(first, 0)
    after, expected = broken.push(last, 40), steady.push(last, 40)
    assert (after.probabilities, after.since_s) == (expected.probabilities, expected.since_s)
    before = broken.state
    assert broken.push(first, 40) is broken.push(first, 38.5) is before.answer
    assert broken.state is before


def test_a_state_belongs_to_one_model_and_a_frame_is_rgb(phantom_lake):
    phases, graph = (load_model(name, phantom_lake) for name in ("phases", "graph"))
    with pytest.raises(UsageError, match="began with phases@1"):
        graph.stream(phases.stream().state)
    with pytest.raises(UsageError, match="uint8 RGB"):
        phases.stream().push(np.zeros((8, 8, 3)), 0)


def saved(image, kind, **options):
    image.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def test_every_kind_of_frame_becomes_the_same_picture():
    grey = np.add.outer(np.arange(48), 2 * np.arange(64)).astype(np.uint8)
    image, turned = Image.fromarray(grey), Image.Exif()
    turned[0x0112] = 6
    frames = [
        *(saved(image.convert(mode), "JPEG") for mode in ("RGB", "L", "CMYK")),
        *(saved(image.convert(mode), "PNG") for mode in ("RGBA", "P")),
        saved(Image.fromarray(grey.astype(np.uint16) << 8), "PNG"),
        saved(image.convert("RGB").rotate(90, expand=True), "JPEG", exif=turned),
        saved(image.convert("RGB").resize((640, 480)), "JPEG", progressive=True),
    ]
    for frame in frames:
        check_frame(frame)
        picture = Image.open(io.BytesIO(stored_form(frame, Sampling(max_short_side_px=48))))
        assert np.abs(np.asarray(picture, int) - grey[..., None]).max() < 8
    assert stored_form(frames[0], Sampling()) is frames[0]
    with pytest.raises(TooManyPixels):
        check_frame(frames[0], max_pixels=3000)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_frame_that_passes_the_check_can_be_decoded():
    """Otherwise it could be held on screen, and fail every later frame of its stream."""
    rng = np.random.default_rng(0)
    image, passed = Image.fromarray(rng.integers(256, size=(24, 32, 3), dtype=np.uint8)), 0
    for whole in (saved(image, "JPEG"), saved(image, "JPEG", progressive=True), saved(image, "PNG")):
        damaged = [whole[:-cut] for cut in range(1, 40)]
        for at, value in zip(
            rng.integers(len(whole), size=600), rng.choice([0, 255, 17, 200], 600), strict=True
        ):
            damaged.append(whole[:at] + bytes([value]) + whole[at + 1 :])
        for frame in damaged:
            try:
                check_frame(frame, 100_000)
            except SurglakeError:
                continue
            decode([stored_form(frame, Sampling())], (8, 8))
            passed += 1
    assert 100 < passed < 1500
