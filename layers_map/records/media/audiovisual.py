"""Sound, video and documents."""

from typing import Annotated

from pydantic import Field

from layers_map.records.base import Model
from layers_map.records.fields import AtUri, Natural, Positive, Text, Text32, Text128, Text256


class AudioInfo(Model):
    """The sampling and encoding of sound."""

    sample_rate: Positive | None = None
    channels: Positive | None = None
    bit_depth: Positive | None = None
    codec: Text128 | None = None
    bit_rate: Positive | None = None
    bit_rate_mode: Annotated[str, Text(16, "cbr vbr")] | None = None
    number_of_samples: Natural | None = None
    speaker_count: Natural | None = None
    transcript_ref: AtUri | None = None
    segmentation_ref: AtUri | None = None


class VideoInfo(Model):
    """The size, rate and encoding of video."""

    width: Positive | None = None
    height: Positive | None = None
    frame_rate: Positive | None = Field(default=None, description="Frames per 100 seconds.")
    codec: Text128 | None = None
    aspect_ratio: Text32 | None = None
    color_space: Annotated[str, Text(32, "rgb yuv420 yuv422 yuv444 grayscale")] | None = None
    bit_rate: Positive | None = None
    scan_type: Annotated[str, Text(32, "progressive interlaced")] | None = None


class DocumentInfo(Model):
    """The pages and script of a scanned or printed text."""

    dpi: Positive | None = None
    color_mode: Annotated[str, Text(32, "color grayscale bitonal")] | None = None
    page_count: Positive | None = None
    script_system: Text32 | None = None
    writing_direction_uri: AtUri | None = None
    writing_direction: Annotated[str, Text(32, "ltr rtl ttb boustrophedon custom")] | None = None
    ocr_engine: Text256 | None = None
