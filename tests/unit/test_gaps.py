"""Samples that the recognizer does not see."""

import numpy as np
import pytest
import torch

from surglake.inference.encoding import Encoding
from surglake.inference.inputs import video_inputs
from surglake.inference.recognizer import Recognizer, RecognizerState
from surglake.timeline import UNLABELLED, Timeline


@pytest.fixture(params=["phases", "graph"])
def case(request, phantom_lake):
    """A recognizer with a reluctant decoder, and a video's vectors."""
    bundle = phantom_lake.models.get(request.param)
    source = next(iter(video_inputs(phantom_lake, "phantom", bundle.manifest.inputs).values()))
    recognizer = Recognizer(bundle)
    recognizer.network.switch_costs.copy_(3 * (1 - torch.eye(len(bundle.manifest.phases))))
    return recognizer, source.load(bundle.manifest)


def interrupted(vectors, lead_in=20, middle=8, tail=5):
    """With rubbish before, halfway and after; and which samples are the video's own."""
    half = len(vectors) // 2
    seen = np.repeat([False, True, False, True, False], [lead_in, half, middle, len(vectors) - half, tail])
    padded = np.full((len(seen), vectors.shape[1]), 9, np.float32)
    padded[seen] = vectors
    return Encoding(padded), seen


def streamed(recognizer, encoding, times_s, seen):
    """Beside another stream, which sees what this one does not, and saved after every sample."""
    states, rows = [recognizer.start(), recognizer.start()], []
    for sample, time_s, flag in zip(encoding.samples(), times_s, seen, strict=True):
        both = Encoding.join([sample, sample])
        rows.append(recognizer.step(states, both, np.full(2, time_s), np.array([flag, not flag]))[:1])
        states[0] = RecognizerState.from_bytes(states[0].to_bytes())
    return Timeline.join(rows)


def test_a_lead_in_an_interruption_and_a_tail_change_no_other_answer(case):
    recognizer, vectors = case
    encoding, seen = interrupted(vectors)
    plain, timeline = recognizer.run([Encoding(vectors)]), recognizer.run([encoding], seen=seen)
    assert timeline[seen].names == plain.names and len(set(plain.names)) > 1
    np.testing.assert_array_equal(timeline.probabilities[seen], plain.probabilities)
    assert np.isnan(timeline.probabilities[~seen]).all() and np.isnan(timeline.confidence[~seen]).all()
    held = [None] * 20 + [plain.names[len(vectors) // 2 - 1]] * 8 + [plain.names[-1]] * 5
    assert timeline[~seen].names == held


def test_streams_and_long_videos_pass_over_the_same_samples(case, monkeypatch):
    recognizer, vectors = case
    encoding, seen = interrupted(vectors)
    whole = recognizer.run([encoding], seen=seen)
    monkeypatch.setattr("surglake.inference.recognizer._WHOLE_VIDEO_BYTES", 1)
    pieces = (encoding[at : at + 4] for at in range(0, len(encoding), 4))
    for other in (streamed(recognizer, encoding, whole.times_s, seen), recognizer.run(pieces, seen=seen)):
        assert other.names == whole.names
        np.testing.assert_allclose(other.probabilities, whole.probabilities, atol=1e-4)


def test_a_video_with_nothing_to_see_has_no_phase(case):
    recognizer, vectors = case
    timeline = recognizer.run([Encoding(vectors)], seen=np.zeros(len(vectors), bool))
    assert set(timeline.phase_ids) == {UNLABELLED} and not timeline.segments()
