import io
import re
import socketserver
import struct
from contextlib import contextmanager
from itertools import islice
from threading import Thread

import av
import numpy as np
import pytest
from PIL import Image

from surglake_schemas.errors import SurglakeError
from surglake_schemas.settings.base import Sampling
from surglake_serving.client.sources import is_live, live_samples

FRAMES, TICKS_PER_FRAME = 100, 3003
SDP = "v=0\r\ns=camera\r\nt=0 0\r\nm=video 0 RTP/AVP 96\r\na=rtpmap:96 H264/90000\r\na=control:video\r\n"


def rtp_packets():
    """29.97 fps H.264, whose frame n has the grey level 20 + 2n, interleaved as RTSP sends it over TCP."""
    encoder = av.CodecContext.create("libx264", "w")
    encoder.width, encoder.height, encoder.pix_fmt = 64, 48, "yuv420p"
    encoder.options = {"tune": "zerolatency", "qp": "1", "threads": "1"}
    sequence = 0
    for number in range(FRAMES):
        frame = av.VideoFrame.from_ndarray(np.full((48, 64, 3), 20 + 2 * number, np.uint8))
        [packet] = encoder.encode(frame)
        units = re.split(b"\0?\0\0\1", bytes(packet))[1:]
        for unit in units:
            sequence += 1
            header = struct.pack(
                ">BBHII", 0x80, 96 + 128 * (unit is units[-1]), sequence, 7 + number * TICKS_PER_FRAME, 1
            )
            yield struct.pack(">cBH", b"$", 0, len(header + unit)) + header + unit


class Camera(socketserver.StreamRequestHandler):
    """Plays its frames to each caller, and hangs up."""

    def handle(self):
        while lines := [line.decode() for line in iter(lambda: self.rfile.readline().strip(), b"")]:
            method, number = lines[0].split()[0], next(line for line in lines if line.startswith("CSeq"))
            body = SDP if method == "DESCRIBE" else ""
            headers = [
                number,
                "Session: 1",
                "Transport: RTP/AVP/TCP;interleaved=0-1",
                f"Content-Length: {len(body)}",
            ]
            self.wfile.write("\r\n".join(["RTSP/1.0 200 OK", *headers, "", body]).encode())
            if method == "PLAY":
                self.wfile.write(b"".join(rtp_packets()))
                return


@contextmanager
def camera():
    with socketserver.TCPServer(("127.0.0.1", 0), Camera) as server:
        Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield f"rtsp://user:hidden@127.0.0.1:{server.server_address[1]}/room"
        server.shutdown()


def test_an_rtsp_feed_is_sampled_like_a_file_and_goes_on_after_a_break():
    with camera() as address:
        assert is_live(address)
        jpegs, times_s = zip(*islice(live_samples(address, Sampling(), 2), 7), strict=True)
    numbers = [round((np.mean(Image.open(io.BytesIO(jpeg))) - 20) / 2) for jpeg in jpegs]
    assert times_s == tuple(range(7))
    # The last frame stays on screen during the break.
    assert numbers[:5] == pytest.approx([0, 29, 59, 89, 99], abs=1)
    assert numbers[6] - numbers[5] == pytest.approx(30, abs=1)


def test_a_missing_feed_is_named_without_its_password():
    with camera() as address:
        pass
    for source in (address, "/dev/video97"):
        with pytest.raises(SurglakeError, match="No video comes from") as caught:
            next(live_samples(source, Sampling()))
        assert "hidden" not in str(caught.value)
