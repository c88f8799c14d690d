"""PNG, JPEG and TIFF, told apart by content. No pixel is decoded, so any size will do."""

from typing import BinaryIO

from layers_map.signals.headers.fields import library, take, unpack
from layers_map.signals.headers.model import Header
from layers_map.sources.tree import Tree

_PNG_START = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"
_TIFF_STARTS = (b"II*\0", b"MM\0*")
_BIG_TIFF_STARTS = (b"II+\0", b"MM\0+")


def read(tree: Tree, path: str) -> Header:
    with tree.open(path) as file:
        start = file.read(len(_PNG_START))
        if start == _PNG_START:
            kind, (width, height, depth) = "png", unpack(file, ">IIB")
        elif start.startswith(b"\xff\xd8\xff"):
            kind, (width, height, depth) = "jpeg", _jpeg(file)
        elif start.startswith(_TIFF_STARTS + _BIG_TIFF_STARTS):
            kind, (width, height, depth) = "tiff", _tiff(file, start[:4] in _BIG_TIFF_STARTS)
        else:
            raise ValueError("it is not a PNG, JPEG or TIFF image")
    if min(width, height) < 1:
        raise ValueError("it states no width or no height")
    return Header(kind, width=width, height=height, bit_depth=depth or None)


def _jpeg(file: BinaryIO) -> tuple[int, int, int]:
    from PIL.JpegImagePlugin import JpegImageFile

    file.seek(0)
    with library():
        image = JpegImageFile(file)
    return image.width, image.height, image.bits


def _tiff(file: BinaryIO, is_big: bool) -> tuple[int, int, int]:
    """From the first directory's tags, since Pillow's images refuse many microscopes' pixels."""
    from PIL import TiffImagePlugin as tiff

    file.seek(0)
    start = take(file, 16 if is_big else 8)
    # Pillow recognises BigTIFF only by its little-endian mark; the prefix sets the real order.
    tags = tiff.ImageFileDirectory_v2(b"II+\0" + start[4:] if is_big else start, prefix=start[:2])
    with library():
        file.seek(tags.next)
        tags.load(file)
        width, height = tags.get(tiff.IMAGEWIDTH, 0), tags.get(tiff.IMAGELENGTH, 0)
        return int(width), int(height), int(tags.get(tiff.BITSPERSAMPLE, (1,))[0])
