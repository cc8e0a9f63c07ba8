"""Prices images, documents, sound and encrypted content by type and size, never as text."""

import base64
import binascii
import io
import math
from dataclasses import dataclass

from ctxkeeper.providers.tokens import Count

UNSEEN_IMAGE = (1600, 1200)  # behind a URL or a file id
UNSEEN_FILE_TOKENS = 3_000
PDF_PAGE_TOKENS = 2_500  # a page's text and its picture
AUDIO_BYTES_PER_TOKEN = 1_000
LEAST_IMAGE_TOKENS = 100  # models that count tiles charge a whole one for the smallest image
LOW_DETAIL_TOKENS = 310
HIGH_DETAIL_PATCHES = 2_500


@dataclass(frozen=True, slots=True)
class ImagePricing:
    patch: int  # pixels along one side
    max_patches: int
    tokens_per_patch: float = 1.0


def image_tokens(source: object, pricing: ImagePricing, detail: object = None) -> int:
    """`source` is base64, a data URL, or anything else that only names the image."""
    if detail == "low":
        return LOW_DETAIL_TOKENS
    width, height = _image_size(_inline_bytes(source))
    patches = math.ceil(width / pricing.patch) * math.ceil(height / pricing.patch)
    most = min(pricing.max_patches, HIGH_DETAIL_PATCHES) if detail == "high" else pricing.max_patches
    return max(math.ceil(min(patches, most) * pricing.tokens_per_patch), LEAST_IMAGE_TOKENS)


def file_tokens(source: object, count: Count) -> int:
    data = _inline_bytes(source)
    if data.startswith(b"%PDF"):
        return _pdf_pages(data) * PDF_PAGE_TOKENS
    is_text = data and b"\0" not in data[:1024]
    return count(data.decode(errors="replace")) if is_text else UNSEEN_FILE_TOKENS


def audio_tokens(source: object) -> int:
    return max(100, len(source) * 3 // 4 // AUDIO_BYTES_PER_TOKEN if isinstance(source, str) else 0)


def encrypted_tokens(blob: object) -> int:
    """The text behind a signature or an encrypted field, guessed from its size less the envelope."""
    return min(max(0, len(blob) - 900) // 7, 8_000) if isinstance(blob, str) else 0


def _inline_bytes(source: object) -> bytes:
    if not isinstance(source, str) or "://" in source[:12]:
        return b""
    try:
        return base64.b64decode(source.partition(",")[2] if source.startswith("data:") else source)
    except (binascii.Error, ValueError):
        return b""


def _image_size(data: bytes) -> tuple[int, int]:
    from PIL import Image

    try:
        with Image.open(io.BytesIO(data), formats=("PNG", "JPEG", "GIF", "WEBP")) as image:
            return image.size
    except Exception:  # whether the provider takes it is the provider's to say
        return UNSEEN_IMAGE


def _pdf_pages(data: bytes) -> int:
    from pypdf import PdfReader

    try:
        return max(1, len(PdfReader(io.BytesIO(data)).pages))
    except Exception:
        return 1
