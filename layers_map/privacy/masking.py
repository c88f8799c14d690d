"""The last step of the privacy pass: masking what is telling in any text of a finished record.

It sees a record's JSON, so it serves every format, every script, and the fields of a newer Layers.
In prose, a mark takes the place of each match. A label or a cell goes whole. A path gets a neutral
word. Each change is a `Mask`, which `private/` keeps, and by which `masks.unmask` undoes it.
"""

import re
from bisect import bisect_left
from collections.abc import Callable, Iterable
from functools import partial
from itertools import compress, filterfalse
from pathlib import PurePosixPath
from typing import Any

from layers_map.mapping.features import features_in, from_text, set_features, to_text
from layers_map.mapping.moments import PRECISION_FEATURE, parse_moment
from layers_map.mapping.wire import Wire, clip_to_lexicon, resolve
from layers_map.patterns import lazy_pattern
from layers_map.privacy import withheld as reasons
from layers_map.privacy.known import KnownNames
from layers_map.privacy.masks import FEATURES, step_to
from layers_map.privacy.screen import Screen
from layers_map.privacy.search import NUMBER, Match, has_a_hint, in_order
from layers_map.privacy.withheld import Mask, Place
from layers_map.schema.lexicon import Schema, definition
from layers_map.structs import Collection

# These fields are credit, terms, identifiers or versions. They are published as they are written.
UNSEARCHED = frozenset(
    {"$type", "uuid", "localId", "objectId", "contentDigest", "serialNumber", "mimeType"}
    | {"citation", "licensing", "funding", "ethicsApprovals", "access", "withdrawalContact"}
    | {"knowledgeRef", "knowledgeRefs", "version", "tag", "commitHash", "homepage", "participantId"}
    | {"contents"}
)
# The same, as the keys and files of a source that a collection keeps as features.
CREDIT = lazy_pattern(
    r"(?i)name|author|contributor|licen[cs]e|acknowledge|doi|fund|ethic|reference|citation|url"
    r"|resource|publish|manifest|repository|wasgenerated|identifier|^id$|^date"
)
PAPERS = lazy_pattern(r"(?i)publication|citation|doi\Z")  # credit in any other record
PROSE = frozenset(
    {"description", "statusDescription", "referenceDescription", "notes", "title", "genotype"}
    | {"stabilityNotice", "command", "environment"}
)
# The features of these objects are the cells of a table's row.
ROWS = ("annotations", "channels", "sensors")
# Of the features that say where values stood, only these hold names.
PATH_FEATURES = lazy_pattern(
    r"source\.(?:path|files|sidecars?|channels|sensors|coordsystem|sharedEvents|absent|screen"
    r"|motionFrame|markersIn)\Z"
)
WORDED_FEATURES = ("source.institution", "source.definition:", "source.markers")
OUR_FEATURES = ("source.", "record.", "startedAt.", "clock.")  # An import writes these of its own.
FINGERPRINT = lazy_pattern(r'"[0-9a-f]{8}"')
# These features hold checksums of a sidecar's values or of a table's cells.
FINGERPRINTED = (
    *("source.sidecars", "source.coordsystem"),
    *("source.channels", "source.sensors", "source.table"),
)
FILE_NAME = lazy_pattern(r"(?=\S++\Z)(?:.*\.[A-Za-z]\w{0,7}|.+?/.+)")
# A number in these cells is a measurement, even if it equals somebody's identifier.
MEASUREMENTS = ("onset", "duration", "sample", "response_time")
SHORTEST_TELLING_CHANNEL = 6  # letters; a channel such as `Left` is a person's name by chance
TASK_OR_SUFFIX = lazy_pattern(r"task-[A-Za-z0-9+]+|(?<=_)[A-Za-z0-9]+(?=\.)")
FILE_IN_PROSE = lazy_pattern(r"(?<![\w.@-])[\w-]{1,200}\.[A-Za-z]\w{1,4}(?![\w@-]|\.\w*@)")
BIDS_NAME = lazy_pattern(r"(?:(?:sub|ses|task)-[A-Za-z0-9+]+)(?:_[a-z]+-[A-Za-z0-9+]+)*(?:_\w+)?")
# These parts of a line need no search: times of writing, links, uuids, digests and numbers.
TIME_FIELD = lazy_pattern(rb'At":\s*"[^"]*"')
NO_TEXT = lazy_pattern(
    rb"at://\S*|[0-9a-f-]{32,}|(?:sha\d+|md\d):[0-9a-f]+:\d*|:(?:[-+\d.e\s,\[\]{}\\]|true|false)*"
)
UUID_VALUE = lazy_pattern(rb'":{"value":"[0a-f-]{36}"')  # in a shape
FEATURE_KEY = lazy_pattern(rb'"key":\s*"([^"]*)"')
BETWEEN_FEATURES = b'"},{"key":"'
MAX_REMEMBERED_TEXTS = 50_000
MAX_REMEMBERED_BYTES = 300  # of a run of texts. A longer one has a digest or a link of its own.
FEW_WORDS = 24  # Up to so many in all names, one pass over a line for each is the quickest way.
ZERO_BYTES = bytes.maketrans(b"123456789", b"000000000")


class _ShapeFilter:
    """Picks the texts of a JSON line by their shapes, which have a zero for each digit.

    A table's thousands of numbers have a few shapes, and a shape that fails is not tested again.
    """

    def __init__(self, test: Callable[[str], bool]) -> None:
        self._test = test
        self._failed: set[bytes] = set()  # the shapes of texts, and of runs of texts that all fail

    def texts_in(self, line: bytes) -> set[bytes]:
        """Return those texts of a line whose shapes pass the test."""
        shape = line.translate(ZERO_BYTES)
        # Between their uuids, most channels or events of a record have one and the same shape.
        distinct_parts = BETWEEN_FEATURES.join(set(UUID_VALUE.split(shape)))
        # So have most features of a dataset's records.
        features = self._new(distinct_parts.split(BETWEEN_FEATURES))
        new = self._new(b'"'.join(features).split(b'"'))
        passed = {one for one in filterfalse(NO_TEXT.fullmatch, new) if self._test(_text_of(one))}
        if passed:
            features = {feature for feature in features if passed.isdisjoint(feature.split(b'"'))}
        if len(self._failed) > MAX_REMEMBERED_TEXTS:
            self._failed.clear()
        self._failed |= new - passed
        self._failed.update(feature for feature in features if len(feature) < MAX_REMEMBERED_BYTES)
        if not passed:
            return set()
        return set(compress(line.split(b'"'), map(passed.__contains__, shape.split(b'"'))))

    def _new(self, shapes: list[bytes]) -> set[bytes]:
        return set(filterfalse(self._failed.__contains__, shapes))


_hinting = _ShapeFilter(has_a_hint)  # A hint holds under any settings, so all screens share this.


class NameSearch:
    """Looks for known names in the JSON texts of records."""

    def __init__(self, names: KnownNames) -> None:
        self._names = names
        self._filter = _ShapeFilter(partial(_may_hold_a_name, names.shapes()))

    def may_find(self, line: bytes) -> bool:
        """Say quickly whether a record's JSON text may hold one of the names."""
        if not self._names:
            return False
        if b"\\u" in line:
            return True
        line = TIME_FIELD.sub(b"", line)
        has_few_words = len(self._names.words) <= FEW_WORDS and not self._names.identifiers
        if has_few_words and line.isascii():
            texts = self._texts_with_a_word(line)
        else:
            texts = self._filter.texts_in(line)
        return any(map(self._names.are_in, map(_text_of, texts)))

    def _texts_with_a_word(self, line: bytes) -> Iterable[bytes]:
        """Return those texts of a line in which the letters of a name follow one another."""
        lower = line.lower()
        texts = set()
        for word in map(str.encode, filter(None, self._names.words)):
            end = 0
            while (position := lower.find(word, end)) >= 0:
                start = lower.rfind(b'"', 0, position) + 1
                end = lower.find(b'"', position)
                if end < 0:
                    end = len(line)
                texts.add(line[start:end])
        return filterfalse(NO_TEXT.fullmatch, texts)


def _may_hold_a_name(shapes_of_names: KnownNames, shape: str) -> bool:
    # Other scripts have digits of their own, which a shape keeps.
    return not shape.isascii() or shapes_of_names.are_in(shape)


class NeutralWords:
    """Gives each telling part of a path one neutral word, so that records agree on their paths."""

    def __init__(self, taken: int = 0) -> None:
        self._taken = taken
        self._words: dict[str, str] = {}

    def word_for(self, telling: str) -> str:
        """Return the word that stands for a name, such as `withheld1`."""
        return self._words.setdefault(telling, f"withheld{self._taken + len(self._words) + 1}")


class RecordScreen:
    """Masks the records of one participant, or of all whose screens are equal.

    `names` are recognised in any text. With `is_edited`, the records may hold what no reader has
    screened, so the keys of their features and their starts are checked too.
    """

    def __init__(
        self,
        screen: Screen,
        names: KnownNames | None = None,
        *,
        is_edited: bool = False,
        neutral_words: NeutralWords | None = None,
    ) -> None:
        self._screen = screen
        self._names = names or KnownNames()
        self._name_search = NameSearch(self._names)
        self._is_edited = is_edited
        self._neutral_words = neutral_words or NeutralWords()
        self._harmless: set[bytes] = set()
        self._masks: list[Mask] = []
        self._is_collection = False

    def may_tell(self, line: bytes) -> bool:
        """Say quickly whether a record's JSON text needs the closer look of `mask`."""
        if b"\\u" in line or self._name_search.may_find(line):
            return True
        if self._is_edited and (b'"startedAt"' in line or self._has_a_telling_key(line)):
            return True
        texts = _hinting.texts_in(TIME_FIELD.sub(b"", line)) - self._harmless
        if any(self._is_telling(_text_of(raw)) for raw in texts):
            return True
        if len(self._harmless) > MAX_REMEMBERED_TEXTS:
            self._harmless.clear()
        self._harmless |= texts
        return False

    def _is_telling(self, text: str) -> bool:
        if NUMBER.fullmatch(text):
            return self._screen.cell_reason("", text) is not None
        return bool(self._screen.matches(text))

    def _has_a_telling_key(self, line: bytes) -> bool:
        keys = (key.decode(errors="replace") for key in set(FEATURE_KEY.findall(line)))
        return any(self._key_reason(key) or self._screen.is_age(_name_in(key)) for key in keys)

    def mask(self, record: Wire) -> list[Mask]:
        """Mask a record's JSON in place, and return what was taken out of it."""
        self._masks = []
        self._is_collection = record["$type"] == Collection.NSID
        self._mask_object(record, definition(record["$type"]), ())
        if any(not str(mask.at[-1]).startswith("source.") for mask in self._masks):
            for key in FINGERPRINTED:
                self._blank_fingerprints(record, key)
        if any(mask.at[:2] == ("signal", "eventCodes") for mask in self._masks):
            self._drop_feature(record, "source.derived")  # It has a checksum of the event codes.
        if self._is_edited and "startedAt" in record:
            self._coarsen_start(record)
        return self._masks

    def mask_checksum(self, expression: Wire) -> list[Mask]:
        """Take the checksum of a table out of the expression of a layer that was masked."""
        self._masks = []
        self._blank_fingerprints(expression, "source.table")
        return self._masks

    # Texts that stand in no record.

    def path_tells(self, path: str) -> bool:
        """Say whether a record would have this path masked."""
        return self._reason(path, is_path=True) is not None

    def masked_prose(self, text: str) -> str:
        """Return a text with a mark in the place of each telling part."""
        return self._prose(text)

    def masked_value(self, value: Any) -> Any:
        """Return a JSON value with each of its texts and keys masked as prose."""
        return _with_texts(value, self._prose)

    # Fields.

    def _mask_object(self, fields: Wire, schema: Schema, at: Place) -> None:
        long_texts = self._mask_features(fields, at)
        properties = schema.get("properties", {})
        for name, value in list(fields.items()):
            if name == FEATURES or name in UNSEARCHED:
                continue
            if self._is_collection and not at and name == "name":
                continue
            inner = resolve(properties[name]) if name in properties else {"type": "unknown"}
            if isinstance(value, dict):
                self._mask_object(value, inner, (*at, name))
            elif isinstance(value, list):
                self._mask_list(fields, name, inner, at)
            elif isinstance(value, str) and _is_free_text(value, inner):
                is_required = name in schema.get("required", ())
                self._mask_text(fields, name, inner, at, long_texts, is_required=is_required)

    def _mask_list(self, holder: Wire, name: str, schema: Schema, at: Place) -> None:
        item_schema = resolve(schema["items"]) if "items" in schema else schema
        items = holder[name]
        for position, item in enumerate(items):
            if isinstance(item, dict):
                self._mask_object(item, item_schema, (*at, name, step_to(item, position)))
        texts = [item for item in items if isinstance(item, str)]
        if len(texts) == len(items) and "format" not in item_schema:
            reason = next(filter(None, map(self._reason, texts)), None)
            if reason:
                self._replace(holder, name, list(map(self._neutral, texts)), at, reason)

    def _mask_text(
        self,
        holder: Wire,
        name: str,
        schema: Schema,
        at: Place,
        long_texts: dict[str, str],
        *,
        is_required: bool,
    ) -> None:
        """Mask one field. `long_texts` has the masked form of its object's changed features."""
        text = holder[name]
        if self._is_public_name(name) or (self._is_collection and self._is_public_name("README")):
            return
        if schema.get("format") == "uri":
            reason = self._reason(text.partition("://")[2], is_path=True)
            if reason and name == "externalUri":  # Any other address is credit.
                self._replace(holder, name, None, at, reason)
        elif name == "title" and FILE_NAME.fullmatch(text.replace(" ", "_")):
            # An import takes a title from a path, so it is masked as that is.
            if reason := self._reason(text, is_path=True):
                self._replace(holder, name, self._neutral(text), at, reason)
        elif name == "text" and not at:
            self._mask_transcript(holder)
        elif name in PROSE or schema["type"] == "unknown":
            # A text that was too long for its field must stay the start of its masked residue.
            wholes = (masked for whole, masked in long_texts.items() if whole.startswith(text))
            masked = next(wholes, None) or self._prose(text)
            if "maxLength" in schema and masked != text:
                masked = clip_to_lexicon(masked, schema)
            if masked != text:
                self._replace(holder, name, masked, at, self._reason(text) or reasons.KNOWN)
        elif name == "name" and not self._channel_tells(text):
            return
        elif is_required or name == "streamId":
            if reason := self._reason(text, is_path=True):
                self._replace(holder, name, self._neutral(text), at, reason)
        elif reason := self._cell_reason(name, text):
            self._replace(holder, name, None, at, reason)

    def _mask_transcript(self, expression: Wire) -> None:
        """Blank each telling part of an expression's text, whose spans count its bytes."""
        text = expression["text"]
        matches = self._matches(text)
        if matches:
            blanked = _replaced(text, matches, lambda one: _blank(text[one.start : one.end]))
            self._replace(expression, "text", blanked, (), matches[0].reason)

    def _replace(self, holder: Wire, name: str, public: Any, at: Place, reason: str) -> None:
        """Put a public value in a field's place, or with None take the field out."""
        self._masks.append(Mask((*at, name), reason, holder[name], public))
        if public is None:
            del holder[name]
        else:
            holder[name] = public

    def _coarsen_start(self, session: Wire) -> None:
        start = parse_moment(session["startedAt"])
        if start is None or not self._screen.forbids_start(session["startedAt"]):
            return
        year, marks = self._screen.public_start(start)
        self._replace(session, "startedAt", year, (), reasons.DATE)
        features = features_in(session)
        key = PRECISION_FEATURE
        if features.get(key) != marks[key]:
            place = (FEATURES, key)
            self._masks.append(Mask(place, reasons.FORM, features.get(key), [key, marks[key]]))
            set_features(session, features | marks)

    # Features.

    def _mask_features(self, holder: Wire, at: Place) -> dict[str, str]:
        """Mask an object's features, and return the new text of each old one that changed."""
        if not isinstance(holder.get(FEATURES), dict):
            return {}
        is_row = len(at) > 1 and at[-2] in ROWS
        public = {}
        changed = {}
        for key, text in (features := features_in(holder)).items():
            reason, masked = self._masked_feature(key, text, is_row=is_row)
            key_reason = self._reason(key, is_path=True)
            public_key = self._neutral_key(key) if key_reason else key
            if masked is not None:
                public[public_key] = masked
                if masked != text:
                    changed[text] = masked
            if reason := reason or key_reason:
                mask = None if masked is None else [public_key, masked]
                self._masks.append(Mask((*at, FEATURES, key), reason, text, mask))
        if public != features:
            set_features(holder, public)
        return changed

    def _masked_feature(
        self, key: str, text: str, *, is_row: bool
    ) -> tuple[str | None, str | None]:
        """Return why a feature is masked, or None, and its public text, or None if it has none."""
        name = _name_in(key)
        is_path = bool(PATH_FEATURES.match(key))
        if key.startswith(OUR_FEATURES) and not is_path and not key.startswith(WORDED_FEATURES):
            return None, text
        if self._is_public_name(name) or "version" in name.lower() or name == "HED":
            return None, text
        if name != key and (CREDIT if self._is_collection else PAPERS).search(name):
            return None, text
        value = from_text(text)
        if self._is_edited and not isinstance(value, dict) and (reason := self._key_reason(key)):
            return reason, None
        if is_row or name == key or "#" in key:  # It is a cell, or a value that a script has set.
            is_cell = is_row or (not isinstance(value, dict | list) and " " not in text)
            reason = self._cell_reason(name, text) if is_cell and not is_path else None
            if reason and (is_row or not FILE_NAME.fullmatch(text)):
                return reason, None
            if is_row:
                return None, text
        causes: list[str] = []
        masked = _with_texts(value, lambda item: self._masked_text(item, causes, is_path=is_path))
        return (causes[0], to_text(masked)) if causes else (None, text)

    def _key_reason(self, key: str) -> str | None:
        """Return why a feature is withheld for its name, as an import would withhold it."""
        name = _name_in(key)
        if name == key and not key.startswith(OUR_FEATURES):
            return self._screen.column_reason(name, of_things=True)
        if key.startswith(("bids.", "bids:", "bxi.")):
            return self._screen.key_reason(name, None)
        return None

    def _neutral_key(self, key: str) -> str:
        prefix, colon, path = key.partition(":")
        return prefix + colon + self._neutral(path) if colon else self._neutral(key)

    def _drop_feature(self, record: Wire, key: str) -> None:
        features = features_in(record)
        if key in features:
            self._masks.append(Mask((FEATURES, key), reasons.FORM, features.pop(key), None))
            set_features(record, features)

    def _blank_fingerprints(self, record: Wire, key: str) -> None:
        """Take the checksums out of one feature, since a guess could be tested against them."""
        features = features_in(record)
        blank = FINGERPRINT.sub('"00000000"', features.get(key, ""))
        if blank == features.get(key, ""):
            return
        earlier = [mask for mask in self._masks if mask.at == (FEATURES, key)]
        original = earlier[0].value if earlier else features[key]
        self._masks = [mask for mask in self._masks if mask not in earlier]
        self._masks.append(Mask((FEATURES, key), reasons.FORM, original, [key, blank]))
        set_features(record, features | {key: blank})

    # Texts.

    def _is_public_name(self, name: str) -> bool:
        return self._screen.is_public_key(name) or self._screen.is_public_column(name)

    def _matches(self, text: str, *, is_path: bool = False) -> tuple[Match, ...]:
        if not is_path and NUMBER.fullmatch(text):
            return in_order(self._names.matches_in(text))
        known = self._names.matches_in(text)
        if not known:
            return self._screen.matches(text)
        if is_path:
            # The task in a BIDS name, such as `task-brown`, is nobody's name.
            standard = {part.end() for part in TASK_OR_SUFFIX.finditer(text)}
            is_bids = bool(BIDS_NAME.fullmatch(text.rpartition("/")[2].partition(".")[0]))
            known = [match for match in known if not (is_bids and match.end in standard)]
        return in_order([*self._screen.matches(text), *known])

    def _reason(self, text: str, *, is_path: bool = False) -> str | None:
        matches = self._matches(text, is_path=is_path)
        return matches[0].reason if matches else None

    def _channel_tells(self, name: str) -> bool:
        known = self._names.matches_in(name)
        is_long = any(match.end - match.start >= SHORTEST_TELLING_CHANNEL for match in known)
        return is_long or bool(self._screen.matches(name))

    def _cell_reason(self, name: str, text: str) -> str | None:
        is_measurement = name in MEASUREMENTS and NUMBER.fullmatch(text)
        if not is_measurement and self._names.are_in(text):
            return reasons.KNOWN
        if self._is_edited:
            return self._screen.cell_reason(name, text)
        return None if is_measurement else self._reason(text)

    def _masked_text(self, text: str, causes: list[str], *, is_path: bool) -> str:
        """Return a text inside a feature as it may be public, and add any reason to `causes`."""
        is_path = is_path or bool(FILE_NAME.fullmatch(text))
        reason = self._reason(text, is_path=is_path)
        if reason is None:
            return text
        causes.append(reason)
        if is_path and reason != reasons.CONTACT and not self._tells_across_folders(text):
            return self._neutral(text)
        return self._prose(text)

    def _prose(self, text: str) -> str:
        """Return a text with marks. The name of a file in it is withheld whole if a part tells."""
        matches = self._matches(text)
        if not matches:
            return text
        starts = [match.start for match in matches]
        file_names = [
            Match(*name.span(), reasons.FILE_NAME)
            for name in FILE_IN_PROSE.finditer(text)
            if bisect_left(starts, name.start()) < bisect_left(starts, name.end())
        ]
        return _replaced(text, in_order([*matches, *file_names]), lambda match: match.mark)

    def _neutral(self, path: str) -> str:
        """Return a path or a label with a neutral word for each telling name in it."""
        if self._tells_across_folders(path):
            return self._neutral_words.word_for(path)
        return "/".join(map(self._neutral_name, path.split("/")))

    def _tells_across_folders(self, path: str) -> bool:
        """Say whether a telling part holds a slash, as a home folder or 06/14/1930 does."""
        matches = self._matches(path, is_path=True)
        return any("/" in path[match.start : match.end] for match in matches)

    def _neutral_name(self, name: str) -> str:
        matches = self._matches(name, is_path=True)
        if not matches:
            return name
        word_for = self._neutral_words.word_for
        if BIDS_NAME.fullmatch(name.partition(".")[0]):  # Only its telling labels are replaced.
            return _replaced(name, matches, lambda match: word_for(name[match.start : match.end]))
        ending = PurePosixPath(name).suffix
        is_plain_ending = ending[1:].isalnum() and ending[1:2].isalpha()
        if not is_plain_ending or self._matches(ending, is_path=True):
            ending = ""
        return word_for(name.removesuffix(ending)) + ending


def _text_of(raw: bytes) -> str:
    """Return what stands between two quotation marks of JSON, with its line ends and tabs."""
    return raw.decode(errors="replace").replace("\\n", "\n").replace("\\t", "\t")


def _is_free_text(text: str, schema: Schema) -> bool:
    """Say whether a field holds anybody's words, and not a link, a time or a known value."""
    if schema.get("format", "uri") != "uri" or "enum" in schema:
        return False
    return text not in schema.get("knownValues", ())


def _name_in(key: str) -> str:
    """Return the source's name in a feature's key, such as `age` in `bids:participants.tsv#age`."""
    if key.startswith(("bids:", "nwb.", "bids.", "bxi.", "dandi.")):
        return re.split(r"[#/@]", key.partition(".")[2] or key)[-1]
    return key


def _blank(text: str) -> str:
    return "*" * len(text.encode())


def _replaced(text: str, matches: Iterable[Match], stand_in: Callable[[Match], str]) -> str:
    pieces = []
    position = 0
    for match in matches:
        pieces += [text[position : match.start], stand_in(match)]
        position = match.end
    return "".join(pieces) + text[position:]


def _with_texts(value: Any, change: Callable[[str], str]) -> Any:
    """Return a JSON value with each of its texts and keys changed."""
    if isinstance(value, str):
        return change(value)
    if isinstance(value, list):
        return [_with_texts(item, change) for item in value]
    if not isinstance(value, dict):
        return value
    changed = {}
    for key, item in value.items():
        is_exempt = key == "HED" or "version" in key.lower()
        changed[change(key)] = item if is_exempt else _with_texts(item, change)
    return changed
