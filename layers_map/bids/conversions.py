"""Conversions for BIDS values that are more than a number or a word."""

import re
from dataclasses import replace
from typing import Any

from layers_map.bids.names import parse_name
from layers_map.mapping.conversions import (
    UNTYPED,
    Context,
    Contextual,
    Conversion,
    fold,
    given,
    scaled,
    vocabulary,
)
from layers_map.mapping.units import to_integer, to_number, unit_named
from layers_map.mapping.vocabularies import UNIT
from layers_map.mapping.wire import Wire, compact, ref_uuid

DOI = re.compile(r"10\.\d{4,9}/\S*[^\s.,;)]")
ATLAS_TERM = re.compile(r"\b(?:trm|tsk|cnt)_[0-9A-Za-z]+")
SCALP_SITE = re.compile(r"(?i)(?:Fp|AF|FC|FT|CP|TP|PO|[FCTPOAMIN])(?:z|\d{1,2})")
FILTER_TYPES = ("highpass", "lowpass", "bandpass", "bandstop", "notch", "detrend", "ssp")
CUTOFF_FIELDS = {
    "highpass": "lowCutoffMilliHz",
    "lowpass": "highCutoffMilliHz",
    "notch": "centreMilliHz",
}
CUTOFF_KEY = re.compile(r"(?i)cut.?off|freq|hz")
NO_CUTOFF_KEY = re.compile(r"(?i)sampl|\(s\)|sec|time|roll|slope|width|order|db|[km]hz")
SEVERAL_SITES = re.compile(
    r"(?i)average|mean|linked|bipolar|re-?ref|between|mastoids|ears|ground|gnd|\bnot\b|offline"
)
HERTZ = re.compile(r"(?i)\s*\(?hz\)?\s*$")
SCHEME = vocabulary(
    {
        "average": (
            "average",
            "average reference",
            "common average",
            "CAR",
            "avg",
            "common average reference",
            "average of all channels",
        ),
        "linked-mastoids": ("linked mastoids", "linked mastoid", "average mastoids"),
        "linked-ears": ("linked ears", "linked earlobes"),
        "bipolar": ("bipolar", "bipolar montage"),
        "laplacian": ("Laplacian",),
        "rest": ("REST",),
        "hardware-common": ("CMS/DRL", "CMS"),
        "not-applicable": (None,),
    }
)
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


def texts_as(field: str, *, whole: str | None = None, limit: int = 256) -> Conversion:
    """A list of free texts to objects. A text too long for `field` also stands in `whole`."""

    def forward(value: Any) -> list[Wire] | None:
        texts = filter(None, map(given, value if isinstance(value, list) else [value]))
        return [
            {field: text} | ({whole: text} if whole and len(text.encode()) > limit else {})
            for text in texts
        ] or None

    def backward(typed: list[Wire], _earlier: Any) -> list[str]:
        def text(item: Wire) -> str:
            short, long = item.get(field, ""), item.get(whole or "", "")
            return (
                long if long.startswith(short) and long else " ".join(filter(None, (long, short)))
            )

        return list(filter(None, map(text, typed)))

    return Conversion(f"each text to {field}", forward, backward)


def _doi(value: Any) -> list[Wire] | None:
    match = DOI.search(given(value) or "")
    return [{"source": "doi", "identifier": match[0]}] if match else None


def _atlas_term(value: Any) -> Wire | None:
    text = given(value) or ""
    if not (match := ATLAS_TERM.search(text)):
        return None
    address = text if text.startswith("http") else None
    return compact(source="cognitive-atlas", identifier=match[0], uri=address)


def _atlas_address(typed: Wire, _earlier: Any) -> str:
    address: str = typed.get("uri", "")
    term = typed["identifier"]
    return address if term in address else f"https://www.cognitiveatlas.org/task/id/{term}"


DOI_REF = Conversion("DOI", _doi, lambda refs, _: f"doi:{refs[0]['identifier']}")
ATLAS_REF = Conversion("Cognitive Atlas term", _atlas_term, _atlas_address)
ATLAS_REFS = Conversion(
    ATLAS_REF.name,
    lambda value: (term := _atlas_term(value)) and [term],
    lambda refs, earlier: _atlas_address(refs[0], earlier),
)
HED_REFS = Conversion(
    "HED string",
    lambda tags: [{"source": "hed", "identifier": tags}] if len(tags.encode()) <= 512 else None,
    lambda refs, _: ", ".join(ref["identifier"] for ref in refs),
)
COUNT = Conversion(
    "length of the list", lambda v: len(v) if isinstance(v, list) else None, lambda *_: None
)


def pair(item: Conversion) -> Conversion:
    """[width, height] to two fields."""

    def forward(value: Any) -> tuple[Any, ...] | None:
        return tuple(map(item.forward, value)) if type(value) is list and len(value) == 2 else None

    def backward(typed: tuple[Any, ...], _earlier: Any) -> list[Any] | None:
        return None if None in typed else [item.backward(part, None) for part in typed]

    return Conversion(f"a pair, {item.name}", forward, backward)


def _cutoff_key(parameters: Any) -> str | None:
    keys = parameters if isinstance(parameters, dict) else ()
    found = [key for key in keys if CUTOFF_KEY.search(key) and not NO_CUTOFF_KEY.search(key)]
    return found[0] if len(found) == 1 else None


def _filter(stage: str, name: str, parameters: Any) -> Wire:
    kinds = [kind for kind in FILTER_TYPES if kind in fold(name)]
    typed: Wire = {"stage": stage, "type": kinds[0] if len(kinds) == 1 else "custom"}
    if (key := _cutoff_key(parameters)) and typed["type"] in CUTOFF_FIELDS:
        cutoff = to_integer(HERTZ.sub("", str(parameters[key])), 3)
        typed |= compact(**{CUTOFF_FIELDS[typed["type"]]: cutoff})
    if isinstance(parameters, dict):
        order = next(
            (v for k, v in parameters.items() if fold(k) in ("order", "filterorder")), None
        )
        typed |= {"order": order} if type(order) is int else {}
    return typed | {"description": name}


def filters(stage: str) -> Conversion:
    """{name: parameters} to filters. Parameters that have no field outlive an edit."""

    def forward(value: Any) -> list[Wire] | None:
        listed = value.items() if type(value) is dict else ()
        return [_filter(stage, name, own) for name, own in listed if own != "n/a"] or None

    def backward(typed: list[Wire], earlier: Any) -> dict[str, Any]:
        written: dict[str, Any] = {}
        for one in typed:
            name = one.get("description") or one["type"]
            old = earlier.get(name) if isinstance(earlier, dict) else None
            if old is not None and _filter(stage, name, old) == one:
                written[name] = old
                continue
            if _filter(stage, name, {})["type"] != one["type"] != "custom":
                name = one["type"]
            while name in written:
                name += "'"
            written[name] = (old if isinstance(old, dict) else {}) | _parameters(one, old)
        return written

    return Conversion("filters, with their cutoffs in mHz", forward, backward)


def _parameters(one: Wire, old: Any) -> dict[str, Any]:
    keys = {
        "lowCutoffMilliHz": "LowCutoffFrequency",
        "highCutoffMilliHz": "HighCutoffFrequency",
        "centreMilliHz": "CentreFrequency",
        "bandwidthMilliHz": "Bandwidth",
        CUTOFF_FIELDS.get(one["type"], ""): _cutoff_key(old) or "CutoffFrequency",
    }
    found = {key: to_number(one[field], 3) for field, key in keys.items() if field in one}
    order = next((k for k in old or () if fold(str(k)) in ("order", "filterorder")), "Order")
    return found | compact(**{order: one.get("order")}, Design=one.get("design"))


def _sensor_in(text: str, context: Context) -> Wire | None:
    """The one sensor that a text such as "placed on Afz" names."""
    sensors = {name.casefold(): uuid for name, uuid in context.names.get("sensors", {}).items()}
    words = [text] if text.casefold() in sensors else re.findall(r"[\w']+", text)
    # A plain word or number is a sensor's name only when it is the whole text.
    named = {w.casefold() for w in words if w == text or SCALP_SITE.fullmatch(w)}
    if len(named) != 1 or (uuid := sensors.get(named.pop())) is None:
        return None
    return {"objectId": {"value": uuid}}


def _sensor_name(reference: Wire | None, context: Context) -> str | None:
    uuid = ref_uuid(reference)
    return next((n for n, own in context.names.get("sensors", {}).items() if own == uuid), None)


def _referencing(_key: str, context: Context) -> Conversion:
    def forward(value: Any) -> tuple[str, str | None, Wire | None] | None:
        if (text := given(value)) is None:
            return None
        if scheme := SCHEME.forward(text):
            return scheme, None, None
        sites = [word for word in re.findall(r"\w+", text) if SCALP_SITE.fullmatch(word)]
        is_mixed = SEVERAL_SITES.search(text)
        sensor = None if is_mixed else _sensor_in(text, context)
        is_single = sensor or (len(sites) == 1 and not is_mixed)
        return "single-electrode" if is_single else "custom", text, sensor

    def backward(typed: tuple[str | None, str | None, Wire | None], earlier: Any) -> str | None:
        scheme, text, sensor = typed
        if scheme in (None, "custom", "single-electrode"):
            return text or _sensor_name(sensor, context)
        word: str | None = SCHEME.backward(scheme, None)
        return text if text and (not word or fold(word) in fold(text)) else word

    return Conversion("", forward, backward)


def _ground(_key: str, context: Context) -> Conversion:
    return Conversion(
        "",
        lambda value: _sensor_in(text, context) if (text := given(value)) else None,
        lambda typed, _earlier: _sensor_name(typed, context),
    )


def linked_stems(text: Any, subject: str) -> list[str]:
    """The recordings that a BIDS URI, or a path from the root or a subject's folder, may name."""
    if isinstance(text, list) and len(text) == 1:
        text = text[0]
    path = text.removeprefix("bids::").replace("\\", "/").strip("/") if type(text) is str else ""
    return [path, f"{subject}/{path}"] if path else []


def _medium(_key: str, context: Context) -> Conversion:
    """`names["media"]` maps the stem of a recording to its URI, and `names["paths"]` back."""
    media, subject = context.names.get("media", {}), context.dictionary.get("subject", "")

    def forward(value: Any) -> str | None:
        found = (media.get(parse_name(path).stem) for path in linked_stems(value, subject))
        return next(filter(None, found), None)

    def backward(uri: str, _earlier: Any) -> str | None:
        path = context.names.get("paths", {}).get(uri)
        return path and f"bids::{path}"

    return Conversion("", forward, backward)


def _physio_columns(_key: str, context: Context) -> Conversion:
    uuids = context.names.get("channels", {})

    def forward(names: Any) -> list[Wire] | None:
        if not isinstance(names, list) or list(uuids) != names:
            return None
        return [
            {"uuid": {"value": uuids[name]}, "name": name}
            | {"type": PHYSIO_TYPES.get(fold(name), "MISC")}
            | compact(unit=UNIT.forward(context.about(name, "Units")))
            for name in names
        ]

    return Conversion("", forward, lambda channels, _: [channel["name"] for channel in channels])


def _landmarks(key: str, context: Context) -> Conversion:
    if not (unit := unit_named(context.about(key, "Units"), "nm")):
        return UNTYPED
    length = scaled(unit, "nm")

    def point(name: str, position: Any) -> Wire | None:
        if not isinstance(position, list) or len(position) != 3:
            return None
        axes = dict(zip("xyz", map(length.forward, position), strict=True))
        return None if None in axes.values() else {"name": LANDMARK.forward(name) or name, **axes}

    def forward(value: Any) -> list[Wire] | None:
        points = (point(*one) for one in value.items()) if isinstance(value, dict) else ()
        return list(filter(None, points)) or None

    def backward(typed: list[Wire], earlier: Any) -> dict[str, Any]:
        old = earlier if isinstance(earlier, dict) else {}
        names = {LANDMARK.forward(name) or name: name for name in old}
        written = {name: place for name, place in old.items() if point(name, place) is None}
        for one in (one for one in typed if one.keys() >= set("xyz")):
            name = names.get(one["name"]) or LANDMARK.backward(one["name"], None)
            before = old[name] if point(name, old.get(name)) else [None] * 3
            written[name] = [
                was if length.forward(was) == one[axis] else length.backward(one[axis], None)
                for axis, was in zip("xyz", before, strict=True)
            ]
        return written

    return Conversion("", forward, backward)


def _event_channels(key: str, context: Context) -> Conversion:
    """`dictionary["medium"]` is the URI of the record that holds the channels."""
    uuids, medium = context.names.get("channels", {}), context.dictionary.get("medium")
    declared = context.about(key, "Delimiter")
    delimiter = declared if isinstance(declared, str) and declared else ","
    names_of = {uuid: name for name, uuid in uuids.items()}

    def forward(text: str) -> list[Wire] | None:
        names = [text] if text in uuids else [name.strip() for name in text.split(delimiter)]
        if not all(name in uuids for name in names):
            return None
        return [{"recordRef": medium, "objectId": {"value": uuids[name]}} for name in names]

    def backward(refs: list[Wire], _earlier: Any) -> str | None:
        names = (names_of.get(ref_uuid(ref) or "") for ref in refs)
        return delimiter.join(filter(None, names)) or None

    return Conversion("", forward, backward)


REFERENCING = Contextual("scheme, text and the electrode that it names", _referencing)
GROUND = Contextual("the electrode that the text names", _ground)
MEDIUM = Contextual("path to the medium's URI", _medium)
PHYSIO_COLUMNS = Contextual("each name to a channel", _physio_columns)
LANDMARKS = Contextual("named points, to nm", _landmarks)
EVENT_CHANNELS = Contextual("names to references to channels", _event_channels)
FRAME_UNIT = Conversion(
    "any length to nanometre",
    lambda v: "nanometre" if unit_named(v, "nm") else "pixel" if v in ("pixels", "pixel") else None,
    lambda slug, _earlier: {"nanometre": "mm", "micrometre": "mm", "pixel": "pixels"}.get(slug),
)


def positive(number: Conversion) -> Conversion:
    """For a quantity of which 0 means "none" or "unknown"."""
    return replace(number, forward=lambda value: number.forward(value) or None)


def placement_key(text: str) -> str:
    """ "International 10-20 system" is "10-20". "Extended 10-20" is not."""
    plain = fold(re.sub(r"(?i)\b(the|international|system|layout|montage)\b", "", text))
    return {"10%": "1010", "10percent": "1010", "1005": "105"}.get(plain, plain)
