"""A video's vectors with stretches that a recognizer is not to see, and the same as a stream."""

import numpy as np

from surglake.inference.encoding import Encoding
from surglake.inference.recognizer import RecognizerState
from surglake.timeline import Timeline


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
