"""High dynamic range (PQ and HLG, as in ITU-R BT.2100) to the BT.709 pictures that models are trained on."""

from functools import cache

import av
import numpy as np
from av.video.reformatter import ColorPrimaries, ColorTrc, VideoReformatter
from numpy.typing import NDArray

_PQ, _HLG = ColorTrc.SMPTE2084, ColorTrc.ARIB_STD_B67
_WHITE_NITS, _HLG_PEAK_NITS = 203, 1000
_KNEE = 0.75
"""Light up to this share of white is kept as it is. Highlights are squeezed into the rest."""
_LUMINANCE = np.array([0.2627, 0.6780, 0.0593], np.float32)
_BT2020_TO_BT709 = np.array(
    [[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]], np.float32
)
_ROWS_AT_ONCE = 16
"""So that the arithmetic stays in the cache."""


def is_hdr(frame: av.VideoFrame) -> bool:
    return frame.color_trc in (_PQ, _HLG)


def tone_mapped(frame: av.VideoFrame, reformatter: VideoReformatter) -> NDArray[np.uint8]:
    """(height, width, 3) RGB. The curve is fixed, so a frame looks the same whatever came before it."""
    signal = np.asarray(reformatter.reformat(frame, format="rgb48le", threads=1).to_ndarray(), np.uint16)
    rgb = np.empty(signal.shape, np.uint8)
    for top in range(0, len(signal), _ROWS_AT_ONCE):
        rows = slice(top, top + _ROWS_AT_ONCE)
        light = _light(frame.color_trc).take(signal[rows].reshape(-1, 3))
        if frame.color_trc == _HLG:
            light *= ((light @ _LUMINANCE) ** 0.2 * (_HLG_PEAK_NITS / _WHITE_NITS))[:, None]
        if frame.color_primaries != ColorPrimaries.BT709:
            light = light @ _BT2020_TO_BT709.T
        # One gain for all three channels keeps a highlight's hue.
        brightest = np.maximum(np.maximum(light[:, 0], light[:, 1]), light[:, 2]).clip(min=_KNEE)
        over = brightest - _KNEE
        light *= ((_KNEE + over / (1 + over / (1 - _KNEE))) / brightest)[:, None]
        rgb[rows] = (255 * light.clip(0, 1) ** (1 / 2.4) + 0.5).reshape(rgb[rows].shape)
    return rgb


@cache
def _light(transfer: int) -> NDArray[np.float32]:
    """For each 16-bit code. PQ: the display's light, where white is 1. HLG: the scene's, whose peak is 1."""
    signal = np.linspace(0, 1, 2**16)
    if transfer == _HLG:
        high = (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12
        return np.where(signal <= 0.5, signal**2 / 3, high).astype(np.float32)
    root = signal ** (1 / 78.84375)
    nits = 10_000 * ((root - 0.8359375).clip(min=0) / (18.8515625 - 18.6875 * root)) ** (16384 / 2610)
    return (nits / _WHITE_NITS).astype(np.float32)
