"""What a stimulus's file says of itself: its kind, and the length or size in its header."""

import mimetypes
from functools import cache
from posixpath import splitext
from typing import Any

from layers_map.errors import InputError
from layers_map.mapping.units import NANOS, to_integer
from layers_map.mapping.wire import clip_struct
from layers_map.signals.headers import Header, has_reader, read_header
from layers_map.signals.headers.fields import library_errors
from layers_map.sources.tree import Tree
from layers_map.structs import AudioInfo, ImageInfo, Media, VideoInfo

# Python's own table lacks these, or gives them an older name.
MIME_TYPES = {
    ".wav": "audio/wav",
    ".flac": "audio/flac",
    ".ogg": "audio/ogg",
    ".m4a": "audio/mp4",
    ".wma": "audio/x-ms-wma",
    ".mkv": "video/x-matroska",
    ".m4v": "video/mp4",
    ".ogv": "video/ogg",
    ".wmv": "video/x-ms-wmv",
    ".webp": "image/webp",
}
UNKNOWN_TYPE = "application/octet-stream"
# MediaInfo's names for the codecs that Layers spells otherwise.
CODECS = {"avc": "h264", "hevc": "h265"}


def medium_of(path: str) -> Media:
    """Return the medium of a file, with the kind and the type that its name gives."""
    mime_type = _mime_type(splitext(path)[1].lower())
    kind = mime_type.partition("/")[0]
    if kind == "text" or mime_type == "application/pdf":
        kind = "document"
    if kind not in ("audio", "video", "image", "document"):
        kind = "custom"
    return Media(kind=kind, mime_type=mime_type)


@cache
def _mime_type(ending: str) -> str:
    if ending in MIME_TYPES:
        return MIME_TYPES[ending]
    # A new MimeTypes has only the built-in table, and so is the same on every machine.
    built_in, _ = mimetypes.MimeTypes().guess_type(f"file{ending}")
    return built_in or UNKNOWN_TYPE


def measure(medium: Media, tree: Tree, path: str) -> None:
    """Give a sound, a film or a picture what its header states. A bad file is an InputError."""
    header = read_header(tree, path) if has_reader(path) else None
    try:
        if header and medium.kind == "audio":
            _set_sound(medium, header)
        elif header:
            medium.image = ImageInfo(
                width=header.width,
                height=header.height,
                bit_depth=header.bit_depth,
                codec=header.format,
            )
        elif medium.kind == "image":
            _measure_picture(medium, tree, path)
        else:
            _measure_tracks(medium, tree, path)
    except (ValueError, OSError) as error:
        raise InputError(f"{path}: its header cannot be read") from error
    if medium.duration_nanos is not None:
        medium.duration_ms = to_integer(medium.duration_nanos, -6)


def _set_sound(medium: Media, header: Header) -> None:
    assert header.rate, "a sound's header has a rate"
    medium.audio = AudioInfo(
        sample_rate=round(header.rate),
        channels=len(header.channels),
        bit_depth=header.bit_depth,
        number_of_samples=header.samples,
    )
    if header.samples:
        medium.duration_nanos = round(header.samples * NANOS / header.rate)


def _measure_picture(medium: Media, tree: Tree, path: str) -> None:
    from PIL import Image

    formats = ("BMP", "GIF", "WEBP", "PPM", "PNG", "JPEG")
    with tree.open(path) as file, library_errors(), Image.open(file, formats=formats) as picture:
        codec = (picture.format or "").lower()
        medium.image = ImageInfo(width=picture.width, height=picture.height, codec=codec)


def _measure_tracks(medium: Media, tree: Tree, path: str) -> None:
    """Describe the first picture track and the first sound track of any container."""
    from pymediainfo import MediaInfo

    with tree.open(path) as file, library_errors():
        tracks = MediaInfo.parse(file, parse_speed=0)
    if not tracks.video_tracks and not tracks.audio_tracks:
        raise ValueError("it has neither pictures nor sound")
    medium.kind = "video" if tracks.video_tracks else "audio"
    medium.duration_ms = _positive(tracks.general_tracks[0].duration)
    for track in tracks.video_tracks[:1]:
        video = VideoInfo(
            width=_positive(track.width),
            height=_positive(track.height),
            frame_rate=_positive(track.frame_rate, 2),
            codec=_codec(track),
        )
        medium.video = clip_struct(video, "pub.layers.media.defs#videoInfo")
    for track in tracks.audio_tracks[:1]:
        audio = AudioInfo(
            sample_rate=_positive(track.sampling_rate),
            channels=_positive(track.channel_s),
            bit_depth=_positive(track.bit_depth),
            codec=_codec(track),
        )
        medium.audio = clip_struct(audio, "pub.layers.media.defs#audioInfo")


def _positive(value: Any, exponent: int = 0) -> int | None:
    number = to_integer(value, exponent)
    return number if number and number > 0 else None


def _codec(track: Any) -> str | None:
    name = str(track.format or "").lower()
    if name == "mpeg audio" and track.format_profile == "Layer 3":
        return "mp3"
    return CODECS.get(name, name) or None
