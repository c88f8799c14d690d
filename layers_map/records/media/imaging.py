"""Pictures and volumes."""

from typing import Annotated

from layers_map.records.base import Model
from layers_map.records.defs.provenance import DeviceInfo
from layers_map.records.fields import AtUri, Items, Natural, Positive, Range, Text, Text128
from layers_map.records.media.geometry import CoordinateSystem

_COLOR_SPACE = """
    srgb adobe-rgb display-p3 rec2020 cmyk grayscale bitonal custom
"""


class ImageInfo(Model):
    """The size and encoding of a still picture."""

    width: Positive | None = None
    height: Positive | None = None
    bit_depth: Positive | None = None
    dpi: Positive | None = None
    color_space_uri: AtUri | None = None
    color_space: Annotated[str, Text(64, _COLOR_SPACE)] | None = None
    codec: Text128 | None = None
    orientation: Annotated[int, Range(1, 8)] | None = None
    capture_device: DeviceInfo | None = None


_VOLUME_KIND = """
    bold anatomical-t1 anatomical-t2 dwi fieldmap perfusion mask statistical-map parcellation
    custom
"""
_VOLUME_FORMAT = "nifti-1 nifti-2 cifti-2 gifti dicom mgz minc custom"


class VolumeInfo(Model):
    """The grid and timing of a scan such as MRI or PET."""

    volume_kind_uri: AtUri | None = None
    volume_kind: Annotated[str, Text(128, _VOLUME_KIND)]
    format_uri: AtUri | None = None
    format: Annotated[str, Text(128, _VOLUME_FORMAT)] | None = None
    repetition_time_nanos: Natural | None = None
    echo_time_nanos: Natural | None = None
    flip_angle_microdegrees: Natural | None = None
    volume_count: Natural | None = None
    dim_x: Positive | None = None
    dim_y: Positive | None = None
    dim_z: Positive | None = None
    voxel_size_x_nanometres: Positive | None = None
    voxel_size_y_nanometres: Positive | None = None
    voxel_size_z_nanometres: Positive | None = None
    slice_timing_nanos: Annotated[list[Natural], Items(1024)] | None = None
    slice_encoding_direction: Annotated[str, Text(8)] | None = None
    phase_encoding_direction: Annotated[str, Text(8)] | None = None
    coordinate_system: CoordinateSystem | None = None
    device: DeviceInfo | None = None
