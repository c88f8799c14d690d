"""Eye tracking and motion capture."""

from typing import Annotated

from layers_map.records.base import Model
from layers_map.records.defs.provenance import DeviceInfo
from layers_map.records.defs.references import ObjectRef
from layers_map.records.fields import AtUri, Natural, Text
from layers_map.records.media.geometry import CoordinateSystem

_SAMPLE_COORDINATE_SYSTEM = "gaze-on-screen eye-in-head gaze-in-world custom"
_SAMPLE_COORDINATE_UNIT = "pixel nanometre microdegree per-mille-normalized"
_EYE_TRACKING_METHOD = "p-cr dpi eog video-oculography scleral-search-coil custom"
_EVENT_DETECTION = """
    velocity-threshold dispersion-threshold eyelink-parser engbert-kliegl none custom
"""


class EyeTrackingInfo(Model):
    """How gaze was measured and calibrated."""

    recorded_eye_uri: AtUri | None = None
    recorded_eye: Annotated[str, Text(32, "left right both cyclopean")] | None = None
    sample_coordinate_system_uri: AtUri | None = None
    sample_coordinate_system: Annotated[str, Text(64, _SAMPLE_COORDINATE_SYSTEM)] | None = None
    sample_coordinate_unit_uri: AtUri | None = None
    sample_coordinate_unit: Annotated[str, Text(64, _SAMPLE_COORDINATE_UNIT)] | None = None
    method_uri: AtUri | None = None
    method: Annotated[str, Text(64, _EYE_TRACKING_METHOD)] | None = None
    pupil_fit_method_uri: AtUri | None = None
    pupil_fit_method: Annotated[str, Text(64, "ellipse centroid custom")] | None = None
    calibration_type_uri: AtUri | None = None
    calibration_type: Annotated[str, Text(32, "h3 hv5 hv9 hv13 none custom")] | None = None
    calibration_count: Natural | None = None
    calibration_position_count: Natural | None = None
    average_calibration_error_microdegrees: Natural | None = None
    maximal_calibration_error_microdegrees: Natural | None = None
    tracker_distance_nanometres: Natural | None = None
    event_detection_uri: AtUri | None = None
    event_detection: Annotated[str, Text(64, _EVENT_DETECTION)] | None = None
    device: DeviceInfo | None = None


_MOTION_SKELETON = """
    coco-17 openpose-body25 openpose-135 mediapipe-holistic mediapipe-hand-21 smpl smplx
    vicon-plug-in-gait xsens-mvn ema-tongue-jaw-lips c3d-custom custom
"""


class MotionInfo(Model):
    """How movement was captured."""

    tracking_system: ObjectRef | None = None
    format_uri: AtUri | None = None
    format: Annotated[str, Text(64, "c3d bvh trc fbx tsv csv custom")] | None = None
    tracked_point_count: Natural | None = None
    rotation_rule_uri: AtUri | None = None
    rotation_rule: Annotated[str, Text(32, "right-hand left-hand")] | None = None
    rotation_order_uri: AtUri | None = None
    rotation_order: Annotated[str, Text(32, "xyz xzy yxz yzx zxy zyx quaternion")] | None = None
    skeleton_uri: AtUri | None = None
    skeleton: Annotated[str, Text(128, _MOTION_SKELETON)] | None = None
    coordinate_system: CoordinateSystem | None = None
    device: DeviceInfo | None = None
