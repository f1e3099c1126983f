"""Checks the images that a tool returns. One that a provider refuses would fail every later request of the agent."""

import hashlib
import re
import struct

from runner.messages import Attachment

_MAX_IMAGES = 10
_MAX_BYTES = 3_750_000
"""This is 5 MB as base64, which is Anthropic's limit."""
_MAX_SIDE = 8000
"""In pixels. This is also Anthropic's limit."""
_SIGNATURES = {
    "image/png": rb"\x89PNG",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8",
    "image/webp": rb"RIFF....WEBP",
}
_JPEG_FRAME_MARKERS = (0xC0, 0xC1, 0xC2)


def attach_image(content: bytes, number: int) -> Attachment:
    """Return the image with this number in a result. Raises `ValueError` with the reason if it cannot be sent."""
    media_type = _detect_media_type(content)  # Servers mislabel images, and providers refuse a wrong label.
    if number > _MAX_IMAGES:
        raise ValueError(f"one result can have {_MAX_IMAGES} images")
    if len(content) > _MAX_BYTES:
        raise ValueError(f"it exceeds {_MAX_BYTES / 1_000_000:g} MB; ask for a smaller one")
    if _measure_longer_side(content, media_type) > _MAX_SIDE:
        raise ValueError(f"a side exceeds {_MAX_SIDE:,} pixels; ask for a smaller one")
    name = f"tool-image-{number}.{media_type.removeprefix('image/')}"
    return Attachment(name, media_type, hashlib.sha256(content).hexdigest(), content)


def _detect_media_type(content: bytes) -> str:
    for media_type, signature in _SIGNATURES.items():
        if re.match(signature, content, re.DOTALL):
            return media_type
    raise ValueError("it is not PNG, JPEG, GIF or WebP")


def _measure_longer_side(content: bytes, media_type: str) -> int:
    """Measure the two formats of screenshots, which can be as long as a page. Return 0 for the others."""
    try:
        if media_type == "image/png":
            return int(max(struct.unpack_from(">II", content, 16)))
        if media_type == "image/jpeg":
            return _measure_jpeg(content)
    except struct.error:
        return 0
    return 0


def _measure_jpeg(content: bytes) -> int:
    offset = 2
    while True:
        marker, length = struct.unpack_from(">xBH", content, offset)
        if marker in _JPEG_FRAME_MARKERS:
            return int(max(struct.unpack_from(">HH", content, offset + 5)))
        offset += 2 + length
