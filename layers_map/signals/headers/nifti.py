"""NIfTI-1, NIfTI-2 and CIFTI-2, by the layouts in nifti1.h and nifti2.h."""

import math
import struct
from types import SimpleNamespace

from layers_map.signals.headers.fields import scaled, start_of
from layers_map.signals.headers.model import EmptyFileError, Header
from layers_map.sources.tree import Tree

# A field's offset and struct code, by the header's size, which is also its first field.
_LAYOUTS = {
    348: {
        "dim": (40, "8h"),
        "intent": (68, "h"),
        "bitpix": (72, "h"),
        "pixdim": (76, "8f"),
        "vox_offset": (108, "f"),
        "units": (123, "B"),
        "codes": (252, "2h"),
        "intent_name": (328, "16s"),
        "magic": (344, "4s"),
    },
    540: {
        "magic": (4, "4s"),
        "bitpix": (14, "h"),
        "dim": (16, "8q"),
        "pixdim": (104, "8d"),
        "vox_offset": (168, "q"),
        "codes": (344, "2i"),
        "units": (500, "i"),
        "intent": (504, "i"),
        "intent_name": (508, "16s"),
    },
}
_VERSIONS = {b"n+1\0": 1, b"ni1\0": 1, b"n+2\0": 2, b"ni2\0": 2}
_MILLIMETRE = 10**6
_NANOMETRES = {1: 10**9, 2: _MILLIMETRE, 3: 10**3}
_NANOSECONDS = {8: 10**9, 16: 10**6, 24: 10**3}
_SPACES = {1: "scanner-ras", 3: "talairach"}  # code 4 does not say which MNI152 template
_CIFTI_INTENTS = range(3000, 3100)


def read(tree: Tree, path: str) -> Header:
    with tree.open(path) as file:
        start, gzipped = start_of(file, max(_LAYOUTS))
        size = file.seek(0, 2)
    if not start.strip():
        raise EmptyFileError.at(path)
    fields = _fields(start)
    version = _VERSIONS[fields.magic]
    rank = fields.dim[0]
    shape = fields.dim[1 : rank + 1]
    if not 1 <= rank <= 7 or min(shape) < 1:
        raise ValueError("its dimensions are not valid")
    data_start = max(fields.vox_offset, fields.size + 4)
    if not gzipped and 0 < size - data_start < math.prod(shape) * fields.bitpix // 8:
        raise ValueError("the file is truncated")
    if version == 2 and fields.intent in _CIFTI_INTENTS:
        return Header("cifti-2")  # its dimensions are a matrix's, not a grid's
    unit = _NANOMETRES.get(fields.units & 0x07)
    qform, sform = fields.codes
    frame = sform if sform > 0 else qform
    return Header(
        f"nifti-{version}",
        shape=shape,
        voxel_nanometres=tuple(
            scaled(abs(fields.pixdim[axis]), unit or _MILLIMETRE, single=version == 1)
            if axis <= rank
            else None
            for axis in (1, 2, 3)
        ),
        repetition_nanos=_repetition(fields, version),
        space=_SPACES.get(frame),
        axes="RAS" if frame > 0 else None,
        bit_depth=fields.bitpix if fields.bitpix > 0 else None,
        assumed=() if unit else ("The header gives no unit of length; millimetres are assumed.",),
    )


def _fields(start: bytes) -> SimpleNamespace:
    for order in "<>":
        (size,) = struct.unpack_from(order + "i", start.ljust(4))
        if size not in _LAYOUTS:
            continue
        if len(start) < size:
            raise ValueError("the file is truncated")
        fields = SimpleNamespace(size=size)
        for name, (offset, code) in _LAYOUTS[size].items():
            values = struct.unpack_from(order + code, start, offset)
            setattr(fields, name, values if len(values) > 1 else values[0])
        if fields.magic in _VERSIONS:
            return fields
    raise ValueError("it is not a NIfTI file")


def _repetition(fields: SimpleNamespace, version: int) -> int | None:
    unit = _NANOSECONDS.get(fields.units & 0x38)
    is_spectrum = fields.intent_name.startswith(b"mrs_v")  # NIfTI-MRS keeps the dwell time there
    if unit is None or fields.dim[0] < 4 or fields.dim[4] < 2 or is_spectrum:
        return None
    return scaled(fields.pixdim[4], unit, single=version == 1)
