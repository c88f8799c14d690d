"""FreeSurfer's MGH volumes, plain or gzipped (.mgz)."""

import struct

from layers_map.signals.headers.fields import scaled, start_of
from layers_map.signals.headers.model import Header
from layers_map.sources.tree import Tree

# version, four dimensions, (type and degrees of freedom), geometry is valid, voxel size in mm
_START = struct.Struct(">i4i8xh3f")


def read(tree: Tree, path: str) -> Header:
    with tree.open(path) as file:
        start, _ = start_of(file, _START.size)
    if len(start) < _START.size:
        raise ValueError("the file is truncated")
    version, x, y, z, frames, placed, *voxel = _START.unpack(start)
    if version != 1 or min(x, y, z, frames) < 1:
        raise ValueError("it is not an MGH file")
    return Header(
        "mgz",
        shape=(x, y, z, frames) if frames > 1 else (x, y, z),
        voxel_nanometres=tuple(scaled(v, 10**6, single=True) for v in voxel) if placed > 0 else (),
        axes="RAS" if placed > 0 else None,
    )
