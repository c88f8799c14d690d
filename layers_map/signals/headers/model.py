"""What a data file's header says about its samples. No field describes a person."""

from dataclasses import dataclass
from fractions import Fraction

from layers_map.errors import InputError
from layers_map.records.formats import MAX_INTEGER


class EmptyFileError(InputError):
    """A placeholder in place of a data file, as in datasets that are shared without samples."""

    @classmethod
    def at(cls, path: str) -> "EmptyFileError":
        return cls(f"{path}: the file is empty")


@dataclass(frozen=True, slots=True)
class HeaderChannel:
    name: str
    unit: str | None = None  # as the file spells it
    type: str | None = None  # a BIDS keyword, where the file states the type
    rate: Fraction | None = None  # Hz


@dataclass(frozen=True, slots=True)
class Header:
    """Whatever the file does not state is None or empty."""

    format: str  # a Layers slug
    rate: Fraction | None = None  # Hz; the fastest channel's, where they differ
    samples: int | None = None  # of one channel at `rate`, over all epochs
    channels: tuple[HeaderChannel, ...] = ()
    recording_type: str | None = None  # continuous, epoched or discontinuous
    epochs: int | None = None
    shape: tuple[int, ...] = ()
    voxel_nanometres: tuple[int | None, ...] = ()  # x, y, z
    repetition_nanos: int | None = None
    space: str | None = None  # a Layers coordinateSystem slug
    axes: str | None = None  # of the world frame, such as RAS
    width: int | None = None
    height: int | None = None
    bit_depth: int | None = None  # of one sample, or of one colour of a pixel
    assumed: tuple[str, ...] = ()  # a sentence for each value that rests on an assumption

    def __post_init__(self) -> None:
        sizes = (self.samples, self.epochs, self.width, self.height, self.bit_depth, *self.shape)
        if max(size or 0 for size in (*sizes, 1000 * (self.rate or 0))) > MAX_INTEGER:
            raise ValueError("it states an impossible size or rate")
