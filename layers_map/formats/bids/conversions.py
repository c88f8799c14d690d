"""Conversions for BIDS values that are more than a number or a word.

Each has a way forward, from the source's value to a typed one or None, and a way back. The way
back is also given the value that the source had, so that an edit changes as little as it can.
"""

import re
from collections.abc import Callable, Iterable
from functools import partial
from itertools import groupby
from typing import Any

from msgspec.structs import replace

from layers_map.formats.bids import schemes
from layers_map.formats.bids.links import linked_paths
from layers_map.formats.bids.names import parse_name
from layers_map.mapping.conversions import (
    UNTYPED,
    Context,
    Contextual,
    Conversion,
    fold,
    given,
    scaled,
    slugs,
    vocabulary,
)
from layers_map.mapping.reference_numbers import board_in, numbers_in, with_numbers
from layers_map.mapping.references import ref_uuid, remote_ref
from layers_map.mapping.referencing import SCHEME, reference_scheme
from layers_map.mapping.units import to_integer, to_number, unit_named
from layers_map.mapping.vocabularies import UNIT
from layers_map.patterns import lazy_pattern
from layers_map.schema.lexicon import definition
from layers_map.structs import (
    AgentRef,
    EthicsApproval,
    FilterSpec,
    FundingRef,
    KnowledgeRef,
    NamedPoint,
    ObjectRef,
    SignalChannel,
    Uuid,
)

# Numbers and lists.


def positive(number: Conversion) -> Conversion:
    """Return the conversion for a quantity of which 0 means "none" or "unknown"."""
    return replace(number, forward=lambda value: number.forward(value) or None, exponent=None)


def pair(item: Conversion) -> Conversion:
    """Return the conversion of [width, height] to two fields."""

    def forward(value: Any) -> tuple[Any, Any] | None:
        if type(value) is not list or len(value) != 2:
            return None
        return item.forward(value[0]), item.forward(value[1])

    def backward(typed: tuple[Any, Any], _earlier: Any) -> list[Any] | None:
        if None in typed:
            return None
        return [item.backward(part, None) for part in typed]

    return Conversion(f"a pair, {item.name}", forward, backward)


def _length(value: Any) -> int | None:
    return len(value) if isinstance(value, list) else None


COUNT = Conversion("length of the list", _length, lambda _count, _earlier: None)

# A dataset's authors, grants, approvals and DOI.

DOI = lazy_pattern(r"10\.\d{4,9}/\S*[^\s.,;)]")
MAX_AWARD_ID_BYTES = 256


def _entries(value: Any) -> list[Any]:
    """Return the entries of a key that holds one text or a list of them."""
    if value is None:
        return []
    return value if isinstance(value, list) else [value]


def _each_text(to_objects: Callable[[str], list[Any]]) -> Callable[[Any], list[Any] | None]:
    """Return the way forward from one free text, or from a list of them, to a list of objects."""

    def forward(value: Any) -> list[Any] | None:
        objects = []
        for text in filter(None, map(given, _entries(value))):
            objects += to_objects(text)
        return objects or None

    return forward


def _author_names(authors: list[AgentRef], _earlier: Any) -> list[str]:
    return [author.name for author in authors if author.name]


def _without_numbers(earlier: Any) -> list[str]:
    """Return the entries that gave no grant or approval. They outlive an edit of the others."""
    return [text for text in _entries(earlier) if isinstance(text, str) and not numbers_in(text)]


def _grants(text: str) -> list[FundingRef]:
    """Return a grant for each number in a text. If the text says more, it is their title."""
    numbers = numbers_in(text)
    title = None if numbers == [text] else text
    return [FundingRef(award_id=number, title=title) for number in numbers]


def _grant_texts(grants: list[FundingRef], earlier: Any) -> list[str]:
    """Return one entry for the grants that share a title, and one for each that has none."""
    texts = []
    for title, sharing in groupby(grants, key=lambda grant: grant.title):
        numbers = [grant.award_id for grant in sharing]
        if title is None:
            texts += numbers
        elif len(title.encode()) > MAX_AWARD_ID_BYTES and title.startswith(numbers[0]):
            texts.append(title)  # Release 0.1.0 made the start of a long text its id.
        else:
            texts.append(with_numbers(title, numbers))
    return texts + [text for text in _without_numbers(earlier) if text not in texts]


def _approvals(text: str) -> list[EthicsApproval]:
    board = board_in(text)
    return [EthicsApproval(protocol_id=number, body_name=board) for number in numbers_in(text)]


def _approval_texts(approvals: list[EthicsApproval], earlier: Any) -> list[str]:
    """Return the earlier sentences whose approvals are unedited, and an entry for each other."""
    texts = []
    unstated = list(approvals)
    for text in filter(None, map(given, _entries(earlier))):
        stated = _approvals(text)
        if all(approval in approvals for approval in stated):
            texts.append(text)
            unstated = [approval for approval in unstated if approval not in stated]
    for approval in unstated:
        text = approval.protocol_id
        if approval.body_name:
            text = f"{approval.body_name}, protocol {text}"
        if text not in texts:
            texts.append(text)
    return texts


def _whole_text_as_grant(text: str) -> list[FundingRef]:
    is_too_long = len(text.encode()) > MAX_AWARD_ID_BYTES
    return [FundingRef(award_id=text, title=text if is_too_long else None)]


def _doi(value: Any) -> list[KnowledgeRef] | None:
    match = DOI.search(given(value) or "")
    if match is None:
        return None
    return [KnowledgeRef(source="doi", identifier=match[0])]


def _doi_text(references: list[KnowledgeRef], _earlier: Any) -> str:
    return f"doi:{references[0].identifier}"


AUTHORS = Conversion(
    "each text to name",
    _each_text(lambda text: [AgentRef(name=text)]),
    _author_names,
    holds=list[AgentRef],
)
GRANTS = Conversion(
    "each number to awardId", _each_text(_grants), _grant_texts, holds=list[FundingRef]
)
APPROVALS = Conversion(
    "each number to protocolId, with its board",
    _each_text(_approvals),
    _approval_texts,
    holds=list[EthicsApproval],
)
FORMER_GRANTS = replace(GRANTS, forward=_each_text(_whole_text_as_grant))
FORMER_APPROVALS = replace(
    APPROVALS, forward=_each_text(lambda text: [EthicsApproval(protocol_id=text)])
)
DOI_REF = Conversion("DOI", _doi, _doi_text, holds=list[KnowledgeRef])

# Terms of the Cognitive Atlas and of HED.

ATLAS_TERM = lazy_pattern(r"\b(?:trm|tsk|cnt)_[0-9A-Za-z]+")
MAX_IDENTIFIER_BYTES = 512


def _atlas_term(value: Any) -> KnowledgeRef | None:
    text = given(value) or ""
    match = ATLAS_TERM.search(text)
    if match is None:
        return None
    address = text if text.startswith("http") else None
    return KnowledgeRef(source="cognitive-atlas", identifier=match[0], uri=address)


def _atlas_terms(value: Any) -> list[KnowledgeRef] | None:
    term = _atlas_term(value)
    return [term] if term else None


def _atlas_address(term: KnowledgeRef, _earlier: Any) -> str:
    if term.uri and term.identifier in term.uri:
        return term.uri
    return f"https://www.cognitiveatlas.org/task/id/{term.identifier}"


def hed_ref(tags: str) -> KnowledgeRef | None:
    """Return a reference for a HED string, or None if it is empty or too long for one."""
    if not 0 < len(tags.encode()) <= MAX_IDENTIFIER_BYTES:
        return None
    return KnowledgeRef(source="hed", identifier=tags)


def _hed_refs(tags: str) -> list[KnowledgeRef] | None:
    reference = hed_ref(tags)
    return [reference] if reference else None


def _hed_string(references: list[KnowledgeRef], _earlier: Any) -> str:
    return ", ".join(reference.identifier for reference in references)


ATLAS_REF = Conversion("Cognitive Atlas term", _atlas_term, _atlas_address, holds=KnowledgeRef)
ATLAS_REFS = Conversion(
    ATLAS_REF.name,
    _atlas_terms,
    lambda terms, earlier: _atlas_address(terms[0], earlier),
    holds=list[KnowledgeRef],
)
HED_REFS = Conversion("HED string", _hed_refs, _hed_string, holds=list[KnowledgeRef])

# Links to other recordings.


def _medium(_key: str, context: Context) -> Conversion:
    """Return the conversion of a path to the URI of the medium that it names.

    The context's `media` has each URI by the recording's stem, and its `paths` each path by URI.
    """
    subject = context.dictionary.get("subject", "")

    def forward(link: Any) -> str | None:
        for path in linked_paths(link, subject):
            uri = context.names.get("media", {}).get(parse_name(path).stem)
            if uri:
                return uri
        return None

    def backward(uri: str, _earlier: Any) -> str | None:
        path = context.names.get("paths", {}).get(uri)
        return f"bids::{path}" if path else None

    return Conversion("", forward, backward)


MEDIUM = Contextual("path to the medium's URI", _medium)

# Channels.

PHYSIO_TYPES = {
    "cardiac": "PPG",
    "pulse": "PPG",
    "ppg": "PPG",
    "ecg": "ECG",
    "ekg": "ECG",
    "emg": "EMG",
    "respiratory": "RESP",
    "respiration": "RESP",
    "eda": "GSR",
    "gsr": "GSR",
    "trigger": "TRIG",
    "timestamp": "SYSCLOCK",
    "pupilsize": "PUPIL",
    "xcoordinate": "EYEGAZE",
    "ycoordinate": "EYEGAZE",
}


def physio_type(column: str) -> str:
    """Return the channel type that the name of a physio column stands for."""
    return PHYSIO_TYPES.get(fold(column), "MISC")


def _physio_columns(_key: str, context: Context) -> Conversion:
    """Return the conversion of a physio sidecar's Columns to channels.

    The context's `columns` has each name by its uuid, because a name may be repeated.
    """
    columns = context.names.get("columns", {})

    def forward(names: Any) -> list[SignalChannel] | None:
        if list(columns.values()) != names:
            return None
        channels = []
        for uuid, name in columns.items():
            channel = SignalChannel(uuid=Uuid(value=uuid), name=name, type=physio_type(name))
            channel.unit = UNIT.forward(context.about(name, "Units"))
            channels.append(channel)
        return channels

    def backward(channels: list[SignalChannel], _earlier: Any) -> list[str]:
        return [channel.name for channel in channels]

    return Conversion("", forward, backward, holds=list[SignalChannel])


def _event_channels(key: str, context: Context) -> Conversion:
    """Return the conversion of an event's `channel` cell to references.

    The `medium` in the context's dictionary is the URI of the record that has the channels.
    """
    uuids = context.names.get("channels", {})
    names_by_uuid = {uuid: name for name, uuid in uuids.items()}
    declared = context.about(key, "Delimiter")
    delimiter = declared if isinstance(declared, str) and declared else ","

    def forward(text: str) -> list[ObjectRef] | None:
        names = [text] if text in uuids else [name.strip() for name in text.split(delimiter)]
        if not all(name in uuids for name in names):
            return None
        return [remote_ref(context.dictionary["medium"], uuids[name]) for name in names]

    def backward(references: list[ObjectRef], _earlier: Any) -> str | None:
        names = [names_by_uuid.get(ref_uuid(reference) or "") for reference in references]
        return delimiter.join(name for name in names if name) or None

    return Conversion("", forward, backward, holds=list[ObjectRef])


PHYSIO_COLUMNS = Contextual("each name to a channel", _physio_columns)
EVENT_CHANNELS = Contextual("names to references to channels", _event_channels)

# The reference, the ground and the placement of electrodes, which are free text.

SCALP_SITE = lazy_pattern(r"(?i)(?:Fp|AF|FC|FT|CP|TP|PO|[FCTPOAMIN])(?:z|\d{1,2})")
SEVERAL_SITES = lazy_pattern(
    r"(?i)average|mean|linked|bipolar|re-?ref|between|mastoids|ears|ground|gnd|\bnot\b|offline"
)
Referencing = tuple[str | None, str | None, ObjectRef | None]  # scheme, description and sensor


def _sensor_in(text: str, context: Context) -> ObjectRef | None:
    """Return the one sensor that a text such as "placed on Afz" names."""
    uuids = {name.casefold(): uuid for name, uuid in context.names.get("sensors", {}).items()}
    # A plain word or a number is a sensor's name only when it is the whole text.
    if text.casefold() in uuids:
        sites = {text.casefold()}
    else:
        words = re.findall(r"[\w']+", text)
        sites = {word.casefold() for word in words if SCALP_SITE.fullmatch(word)}
    if len(sites) != 1 or not sites <= uuids.keys():
        return None
    return ObjectRef(object_id=Uuid(value=uuids[sites.pop()]))


def names_only(text: str, name: str, all_names: Iterable[str]) -> bool:
    """Say whether a text such as "placed on E1" has this name, and no other and no scalp site."""
    rest, count = re.subn(rf"(?i)(?<![\w']){re.escape(name)}(?![\w'])", " ", text)
    if not count:
        return False
    others = {other.casefold() for other in all_names}
    words = re.findall(r"[\w']+", rest)
    return not any(word.casefold() in others or SCALP_SITE.fullmatch(word) for word in words)


def _sensor_name(sensor: ObjectRef | None, context: Context) -> str | None:
    for name, uuid in context.names.get("sensors", {}).items():
        if uuid == ref_uuid(sensor):
            return name
    return None


def _referencing(_key: str, context: Context) -> Conversion:
    def forward(value: Any) -> Referencing | None:
        text = given(value)
        if text is None:
            return None
        scheme = SCHEME.forward(text)
        if scheme:
            return scheme, None, None
        scheme = reference_scheme(text)
        if scheme:
            return scheme, text, None
        if SEVERAL_SITES.search(text):
            return "custom", text, None
        sensor = _sensor_in(text, context)
        sites = [word for word in re.findall(r"\w+", text) if SCALP_SITE.fullmatch(word)]
        sites = sites or schemes.ONE_SITE.findall(text)
        if sensor or len(sites) == 1:
            return "single-electrode", text, sensor
        return "custom", text, None

    def backward(typed: Referencing, _earlier: Any) -> str | None:
        scheme, text, sensor = typed
        if scheme in (None, "custom", "single-electrode"):
            return text or _sensor_name(sensor, context)
        word: str | None = SCHEME.backward(scheme, None)
        if text and reference_scheme(text) == scheme:
            return text
        if text and (not word or fold(word) in fold(text)):
            return text
        return word

    return Conversion("", forward, backward, holds=Referencing)


def _ground(_key: str, context: Context) -> Conversion:
    def forward(value: Any) -> ObjectRef | None:
        text = given(value)
        return _sensor_in(text, context) if text else None

    def backward(sensor: ObjectRef, earlier: Any) -> str | None:
        name, text = _sensor_name(sensor, context), given(earlier)
        if name and text and names_only(text, name, context.names["sensors"]):
            return text  # The sensor was renamed, to what is no scalp site.
        return name

    return Conversion("", forward, backward, holds=ObjectRef)


def placement(named_in: Callable[[str], str | None]) -> Conversion:
    """Return the conversion of a placement scheme. `named_in` finds the one that prose names."""
    signal = definition("pub.layers.media.defs#signalInfo")
    known = slugs(*signal["properties"]["placementScheme"]["knownValues"])

    def forward(value: Any) -> str | None:
        text = given(value)
        if text is None:
            return None
        return known.forward(text) or named_in(text) or "custom"

    def backward(slug: str, _earlier: Any) -> str | None:
        return None if slug == "custom" else slug.replace("egi-hydrocel", "GSN-HydroCel")

    return Conversion("the scheme that the text names", forward, backward)


def _custom_reference(value: Any) -> Referencing | None:
    text = given(value)
    return ("custom", text, None) if text else None


FORMER_REFERENCING = replace(UNTYPED, forward=_custom_reference, holds=Referencing)
FORMER_PLACEMENT = vocabulary({}, other="custom")
REFERENCING = Contextual("scheme, text and the electrode that it names", _referencing)
GROUND = Contextual("the electrode that the text names", _ground)

# HardwareFilters and SoftwareFilters, which have free-form parameters under each filter's name.

FILTER_TYPES = ("highpass", "lowpass", "bandpass", "bandstop", "notch", "detrend", "ssp")
CUTOFF_KEY = lazy_pattern(r"(?i)cut.?off|freq|hz")
NO_CUTOFF_KEY = lazy_pattern(r"(?i)sampl|\(s\)|sec|time|roll|slope|width|order|db|[km]hz")
TRAILING_HERTZ = lazy_pattern(r"(?i)\s*\(?hz\)?\s*$")


def filters(stage: str) -> Conversion:
    """Return the conversion for the filters of one stage, "hardware" or "software"."""
    forward, backward = partial(_read_filters, stage), partial(_write_filters, stage)
    name = "filters, with their cutoffs in mHz"
    return Conversion(name, forward, backward, holds=list[FilterSpec])


def _read_filters(stage: str, value: Any) -> list[FilterSpec] | None:
    if type(value) is not dict:
        return None
    typed = []
    for name, parameters in value.items():
        if parameters != "n/a":
            typed.append(_read_filter(stage, name, parameters))
    return typed or None


def _read_filter(stage: str, name: str, parameters: Any) -> FilterSpec:
    spec = FilterSpec(stage=stage, type=_filter_type(name), description=name)
    if not isinstance(parameters, dict):
        return spec
    cutoff_key = _cutoff_key(parameters)
    if cutoff_key:
        cutoff = to_integer(TRAILING_HERTZ.sub("", str(parameters[cutoff_key])), 3)
        if spec.type == "highpass":
            spec.low_cutoff_milli_hz = cutoff
        elif spec.type == "lowpass":
            spec.high_cutoff_milli_hz = cutoff
        elif spec.type == "notch":
            spec.centre_milli_hz = cutoff
    order_key = _order_key(parameters)
    if order_key and type(parameters[order_key]) is int:
        spec.order = parameters[order_key]
    return spec


def _filter_type(name: str) -> str:
    named = [filter_type for filter_type in FILTER_TYPES if filter_type in fold(name)]
    return named[0] if len(named) == 1 else "custom"


def _cutoff_key(parameters: dict[str, Any]) -> str | None:
    """Return the parameter that is a filter's cutoff, if exactly one looks like it."""
    keys = [key for key in parameters if CUTOFF_KEY.search(key) and not NO_CUTOFF_KEY.search(key)]
    return keys[0] if len(keys) == 1 else None


def _order_key(parameters: dict[str, Any]) -> str | None:
    return next((key for key in parameters if fold(key) in ("order", "filterorder")), None)


def _write_filters(stage: str, specs: list[FilterSpec], earlier: Any) -> dict[str, Any]:
    """Return filters as a sidecar has them. Parameters that have no field outlive an edit."""
    written: dict[str, Any] = {}
    for spec in specs:
        name = spec.description or spec.type
        parameters = earlier.get(name) if isinstance(earlier, dict) else None
        before = _read_filter(stage, name, parameters)
        if parameters is not None and before == spec:
            written[name] = parameters
            continue
        if spec.type not in ("custom", _filter_type(name)):
            name = spec.type  # Only the name can say what type the filter is.
        while name in written:
            name += "'"
        kept = _without_cleared(parameters, before, spec) if isinstance(parameters, dict) else {}
        written[name] = _edited_parameters(spec, kept)
    return written


def _without_cleared(
    parameters: dict[str, Any], before: FilterSpec, now: FilterSpec
) -> dict[str, Any]:
    """Return a filter's parameters, without those whose field had a value and has none now."""
    cutoff_key = _cutoff_key(parameters)
    fields = (
        (cutoff_key, before.low_cutoff_milli_hz, now.low_cutoff_milli_hz),
        (cutoff_key, before.high_cutoff_milli_hz, now.high_cutoff_milli_hz),
        (cutoff_key, before.centre_milli_hz, now.centre_milli_hz),
        (_order_key(parameters), before.order, now.order),
    )
    cleared = {key for key, old, new in fields if old is not None and new is None}
    return {key: value for key, value in parameters.items() if key not in cleared}


def _edited_parameters(spec: FilterSpec, earlier: dict[str, Any]) -> dict[str, Any]:
    """Return a filter's `earlier` parameters, with those that its fields give now."""
    cutoff_key = _cutoff_key(earlier) or "CutoffFrequency"
    frequencies = (
        (cutoff_key if spec.type == "highpass" else "LowCutoffFrequency", spec.low_cutoff_milli_hz),
        (
            cutoff_key if spec.type == "lowpass" else "HighCutoffFrequency",
            spec.high_cutoff_milli_hz,
        ),
        (cutoff_key if spec.type == "notch" else "CentreFrequency", spec.centre_milli_hz),
        ("Bandwidth", spec.bandwidth_milli_hz),
    )
    parameters = dict(earlier)
    for key, millihertz in frequencies:
        if millihertz is not None:
            parameters[key] = to_number(millihertz, 3)
    if spec.order is not None:
        parameters[_order_key(earlier) or "Order"] = spec.order
    if spec.design is not None:
        parameters["Design"] = spec.design
    return parameters


# The landmarks and the unit of a coordsystem.json.

LANDMARK = vocabulary(
    {
        "nasion": ("NAS", "nasion", "Nz"),
        "lpa": ("LPA",),
        "rpa": ("RPA",),
        "inion": ("INI", "inion", "Iz"),
        "ac": ("AC",),
        "pc": ("PC",),
        "vertex": ("vertex",),
    }
)
FRAME_UNIT_WORDS = {"nanometre": "mm", "micrometre": "mm", "pixel": "pixels"}


def _landmarks(key: str, context: Context) -> Conversion:
    unit = unit_named(context.about(key, "Units"), "nm")
    if not unit:
        return UNTYPED
    length = scaled(unit, "nm")
    forward, backward = partial(_read_points, length), partial(_write_points, length)
    return Conversion("", forward, backward, holds=list[NamedPoint])


def _read_point(length: Conversion, name: str, position: Any) -> NamedPoint | None:
    if not isinstance(position, list) or len(position) != 3:
        return None
    x, y, z = map(length.forward, position)
    if None in (x, y, z):
        return None
    return NamedPoint(name=LANDMARK.forward(name) or name, x=x, y=y, z=z)


def _read_points(length: Conversion, value: Any) -> list[NamedPoint] | None:
    if not isinstance(value, dict):
        return None
    points = [_read_point(length, name, position) for name, position in value.items()]
    return [point for point in points if point] or None


def _write_points(length: Conversion, points: list[NamedPoint], earlier: Any) -> dict[str, Any]:
    """Return points by name. What was not edited keeps its spelling, and what was untyped stays."""
    if not isinstance(earlier, dict):
        earlier = {}
    spellings = {LANDMARK.forward(name) or name: name for name in earlier}
    written = {}
    typed_before = {}
    for name, position in earlier.items():
        if _read_point(length, name, position):
            typed_before[name] = position
        else:
            written[name] = position
    for point in points:
        coordinates = (point.x, point.y, point.z)
        if None in coordinates:
            continue
        name = spellings.get(point.name) or LANDMARK.backward(point.name, None)
        position = list(typed_before.get(name, [None] * 3))
        for axis, nanometres in enumerate(coordinates):
            if length.forward(position[axis]) != nanometres:
                position[axis] = length.backward(nanometres, None)
        written[name] = position
    return written


def _frame_unit(value: Any) -> str | None:
    if unit_named(value, "nm"):
        return "nanometre"
    return "pixel" if value in ("pixels", "pixel") else None


LANDMARKS = Contextual("named points, to nm", _landmarks)
FRAME_UNIT = Conversion(
    "any length to nanometre", _frame_unit, lambda slug, _earlier: FRAME_UNIT_WORDS.get(slug)
)
