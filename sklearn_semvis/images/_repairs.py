"""Files that Pillow refuses although every pixel is there."""

import io
import re
import struct
import zlib

from PIL import Image

PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"
JPEG_SIGNATURE = b"\xff\xd8\xff"

_TEXT_CHUNKS = (b"tEXt", b"zTXt", b"iTXt")
_MAX_PROFILE_BYTES = 2**25
_MARKER = re.compile(rb"\xff[^\x00\xd0-\xd7\xff]")  # Any but a stuffed byte or a restart marker.
_START_OF_SCAN, _END_OF_IMAGE = 0xDA, b"\xff\xd9"


def repaired(content: bytes) -> Image.Image | None:
    """The loaded picture of a file that failed to decode, or None if it is really damaged."""
    try:
        if content.startswith(PNG_SIGNATURE):
            return _png_without_metadata(content)
        return _jpeg_with_its_end(content) if content.startswith(JPEG_SIGNATURE) else None
    except (OSError, ValueError, SyntaxError, IndexError, struct.error, zlib.error):
        return None


def _loaded(content: bytes) -> Image.Image:
    picture = Image.open(io.BytesIO(content))
    picture.load()
    return picture


def _png_without_metadata(content: bytes) -> Image.Image:
    """Pillow refuses text or a profile that unpacks to over 1 MB, as editors' histories do."""
    kept, start, profile = [PNG_SIGNATURE], len(PNG_SIGNATURE), None
    while start + 8 <= len(content):
        size, kind = struct.unpack_from(">I4s", content, start)
        chunk = content[start : start + size + 12]
        if kind == b"iCCP":
            packed = chunk[8:-4].partition(b"\0")[2][1:]  # It follows a name and a method.
            profile = zlib.decompressobj().decompress(packed, _MAX_PROFILE_BYTES)
        elif kind not in _TEXT_CHUNKS:
            kept.append(chunk)
        start += size + 12
    picture = _loaded(b"".join(kept))
    picture.info["icc_profile"] = profile
    return picture


def _jpeg_with_its_end(content: bytes) -> Image.Image | None:
    """Given an end marker, the decoder would also make up the rest of a truncated file.

    So the file is decoded with two different paddings, which must not change a pixel.
    """
    n_components = len(Image.open(io.BytesIO(content)).getbands())
    end = _end_of_last_scan(content, n_components)
    if end is None:
        return None
    whole = content[: min(end, len(content.rstrip(b"\0")) + 2)]  # Zeros may fill a failed download.
    whole += b"\0" * whole.endswith(b"\xff")  # The padding must not be taken for a marker.
    # The restart markers let the padding count even in a file that was cut just before one.
    paddings = [
        b"".join(filler * 64 + bytes([0xFF, 0xD0 + number]) for number in range(8))
        for filler in (b"\0", b"\xb5")
    ]
    first, second = (_loaded(whole + padding + _END_OF_IMAGE) for padding in paddings)
    return first if first.tobytes() == second.tobytes() else None


def _end_of_last_scan(content: bytes, n_components: int) -> int | None:
    """Where the scan ends that completes all 64 coefficients of each component (ITU T.81, B.2)."""
    position, n_missing = 2, 64 * n_components
    while (marker := _MARKER.search(content, position)) and n_missing > 0:
        position = marker.end() + struct.unpack_from(">H", content, marker.end())[0]
        if marker[0][1] == _START_OF_SCAN:
            first, last, precision = content[position - 3 : position]
            if precision & 0x0F == 0:  # No later scan refines these coefficients.
                n_missing -= content[marker.end() + 2] * (last - first + 1)
    return None if n_missing > 0 else marker.start() if marker else len(content)
