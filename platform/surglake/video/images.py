"""Single images that arrive as bytes."""

import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
from PIL import ExifTags, Image, ImageOps

from surglake.video.pictures import MAX_PIXELS, Rgb, encode_frame
from surglake_schemas.errors import SurglakeError
from surglake_schemas.settings.base import Sampling

_FRAME_FORMATS = ("JPEG", "PNG")


class TooManyPixels(SurglakeError):
    pass


@contextmanager
def open_image(
    data: bytes, name: str, formats: Sequence[str], max_pixels: int = MAX_PIXELS
) -> Iterator[Image.Image]:
    """Pillow's errors leave the block as a `SurglakeError` that starts with `name`."""
    try:
        with Image.open(io.BytesIO(data), formats=tuple(formats)) as image:
            if image.width * image.height > max_pixels:
                raise Image.DecompressionBombError
            yield image
    except Image.UnidentifiedImageError as error:
        raise SurglakeError(f"{name} is not an image ({', '.join(formats)})") from error
    except Image.DecompressionBombError as error:
        raise TooManyPixels(f"{name} has more than the limit of {max_pixels} pixels") from error
    except (OSError, ValueError, SyntaxError) as error:
        raise SurglakeError(f"{name} cannot be read as an image: {error}") from error


def upright_rgb(image: Image.Image) -> Rgb:
    upright = ImageOps.exif_transpose(image)
    if upright.mode.startswith("I;16"):  # Pillow would clip it to white.
        upright = Image.fromarray((np.asarray(upright) >> 8).astype(np.uint8))
    return np.asarray(upright.convert("RGB"))


def check_frame(data: bytes, max_pixels: int = MAX_PIXELS) -> None:
    """Read a JPEG or PNG to its end, cheaply, so that a broken one is refused before a model needs it."""
    with open_image(data, "The frame", _FRAME_FORMATS, max_pixels) as image:
        image.getexif()
        image.draft("L", (1, 1))
        image.load()
        # Pillow forgives a JPEG that is cut off in its last bytes; the models' decoder does not.
        if image.format != "PNG" and data.rfind(b"\xff\xd9") < data.rfind(b"\xff\xda"):
            raise ValueError("image file is truncated")


def stored_form(frame: Rgb | bytes, sampling: Sampling) -> bytes:
    """The JPEG that models read. One that the lake could have stored is not compressed a second time."""
    if isinstance(frame, bytes):
        with open_image(frame, "The frame", _FRAME_FORMATS) as image:
            is_plain = (image.format, image.mode) == ("JPEG", "RGB")
            is_upright = image.getexif().get(ExifTags.Base.Orientation, 1) == 1
            if is_plain and is_upright and min(image.size) <= sampling.max_short_side_px:
                return frame
            frame = upright_rgb(image)
    return encode_frame(frame, sampling)
