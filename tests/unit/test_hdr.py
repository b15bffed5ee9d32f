"""HDR recordings, made from a known picture by FFmpeg's zscale."""

import shutil
import subprocess

import av
import numpy as np
import pytest
from PIL import Image

from surglake import load_model
from surglake.phantom.surgery import Surgery
from surglake.storage import Location
from surglake.video import encode_frame, sample_frames
from surglake_schemas.manifest import Manifest

pytestmark = pytest.mark.skipif(not shutil.which("ffmpeg"), reason="ffmpeg is not installed")
TRANSFERS = ["smpte2084", "arib-std-b67"]


def through_hdr(rgb, transfer, white_nits, folder):
    Image.fromarray(rgb).save(folder / "sdr.png")
    source = "tin=bt709:pin=bt709:min=gbr:rin=full"
    convert = f"zscale={source}:t={transfer}:p=bt2020:m=bt2020nc:r=limited:npl={white_nits}:agamma=0"
    command = ["ffmpeg", "-v", "error", "-i", "sdr.png", "-vf", f"format=gbrp,{convert},format=yuv444p10le"]
    tags = ["-color_trc", transfer, "-color_primaries", "bt2020", "-colorspace", "bt2020nc"]
    subprocess.run([*command, *tags, "-c:v", "ffv1", "hdr.mkv"], cwd=folder, check=True)
    return next(sample_frames(Location.of(folder / "hdr.mkv"), 1)).rgb.astype(int)


@pytest.mark.parametrize("transfer", TRANSFERS)
def test_an_ordinary_picture_comes_back(transfer, tmp_path):
    rgb = Surgery(0).render(10)[0]
    # zscale applies HLG's display gamma to each channel, and the standard to luminance: they agree on greys.
    tolerance = 1.5 if transfer == "smpte2084" else 5
    assert np.abs(through_hdr(rgb, transfer, 203, tmp_path) - rgb).mean() < tolerance


@pytest.mark.parametrize("transfer", TRANSFERS)
def test_highlights_are_squeezed_and_not_clipped(transfer, tmp_path):
    ramp = np.broadcast_to(np.arange(256, dtype=np.uint8)[None, :, None], (16, 256, 3)).copy()
    shown = through_hdr(ramp, transfer, 812, tmp_path)[8, :, 1]
    assert shown[:120] == pytest.approx(np.arange(120) * 4 ** (1 / 2.4), abs=2.5)  # Three roundings.
    assert shown[140] < shown[170] < shown[255] < 255


def test_a_model_of_the_first_release_is_shown_hdr_as_it_was(phantom_lake, tmp_path):
    through_hdr(Surgery(0).render(10)[0], "smpte2084", 203, tmp_path)
    with av.open(tmp_path / "hdr.mkv") as file:
        raw = next(file.decode(video=0)).to_ndarray(format="rgb24")
    model, video = load_model("phases", phantom_lake), Location.of(tmp_path / "hdr.mkv")
    released = model.manifest.model_dump(exclude={"tone_maps"})
    for added, rgb in (({"tone_maps": True}, next(sample_frames(video, 1)).rgb), ({}, raw)):
        model.manifest = Manifest(**released, **added)
        expected = model.encode([encode_frame(rgb, model.manifest.sampling)])
        np.testing.assert_allclose(next(model.encode_video(video)).vectors, expected.vectors, atol=1e-3)
