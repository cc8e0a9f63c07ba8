"""Turns an image, however it is given, into a URL that every API takes."""

import base64
import io
import os
from pathlib import Path

from ctxkeeper.errors import RequestError

Image = str | bytes | os.PathLike[str]

MAX_BYTES = 20_000_000
_FORMATS = ("JPEG", "PNG", "GIF", "WEBP")


def image_url(image: Image) -> str:
    """A web or data URL as it is; a file or bytes as a data URL, typed by its content."""
    import PIL.Image

    if isinstance(image, str) and image.lower().startswith(("http://", "https://", "data:")):
        return image
    if not isinstance(image, str | bytes | os.PathLike):
        raise RequestError(f"An image is a path, a URL or bytes, not a {type(image).__name__}.")
    name = "An image" if isinstance(image, bytes) else f"The image {os.fspath(image)[:200]}"
    try:
        with io.BytesIO(image) if isinstance(image, bytes) else Path(image).expanduser().open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise RequestError(f"{name} cannot be read: {error.strerror}.") from None
    if len(data) > MAX_BYTES:
        raise RequestError(f"{name} is larger than {MAX_BYTES:,} bytes. Scale it down.")
    try:
        kind = PIL.Image.open(io.BytesIO(data), formats=_FORMATS).format or ""
    except (OSError, PIL.Image.DecompressionBombError):
        raise RequestError(f"{name} is not a usable JPEG, PNG, GIF or WebP. Convert it to one.") from None
    subtype = "jpeg" if kind == "MPO" else kind.lower()  # a phone's JPEG with a second picture inside
    return f"data:image/{subtype};base64,{base64.b64encode(data).decode()}"
