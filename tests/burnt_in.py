"""Frames with a patient's details written around the picture, in a colour that no tissue has."""

import io

import numpy as np
from PIL import Image, ImageDraw, ImageFont

INK = 0, 255, 255
DETAILS = "DOE, Jane\nMRN 4471902\n1961-03-04"


def with_details(frame, place=(6, 4), size_px=20, text=DETAILS):
    frame = frame.copy()
    ImageDraw.Draw(frame).multiline_text(place, text, INK, ImageFont.load_default(size_px))
    return frame


def in_circle(picture, size=(480, 270), surround=(0, 0, 0)):
    """The picture as a scope shows it: a circle as wide as the frame allows, cut at the top and bottom."""
    width, height = size
    radius, mask = 0.38 * width, Image.new("L", size)
    ImageDraw.Draw(mask).circle((width / 2, height / 2), radius, 255)
    return Image.composite(picture.resize(size), Image.new("RGB", size, surround), mask)


def ink_px(frame):
    """How many pixels of the writing can be seen, in a JPEG or an array."""
    if isinstance(frame, bytes):
        frame = Image.open(io.BytesIO(frame)).convert("RGB")
    red, green, blue = np.moveaxis(np.asarray(frame, int), -1, 0)
    return int(((green - red > 110) & (blue - red > 110)).sum())
