"""The one place that decides whether a value is public.

Published records cannot be recalled, so a value is withheld unless a rule allows it. A reader says
where a value stands and what it is about, and a `Screen` answers. The reader types only what is
public, so that no typed field, residue or key can derive from a withheld value.
"""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable, Mapping
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import TYPE_CHECKING, Any

from layers_map.mapping.moments import (
    PRECISION_FEATURE,
    SHIFTED_FEATURE,
    YEAR_ONLY,
    ZONE_FEATURE,
    Moment,
    parse_moment,
    started_at,
)
from layers_map.mapping.rows import Column, Columns
from layers_map.privacy import withheld as reasons
from layers_map.privacy.ages import StatedAge, age_in_column, age_unit_in, reveals_old_age
from layers_map.privacy.consent import consent_policy, is_guarded, overrides
from layers_map.privacy.identifiers import (
    are_speech_sounds,
    is_serial,
    may_tell,
    name_reason,
    those_that_may_tell,
    value_reason,
)
from layers_map.privacy.pseudonyms import UUID, label_of, renamed, undated
from layers_map.privacy.search import (
    LAST_SHIFTED_YEAR,
    NUMBER,
    Match,
    are_dates,
    in_order,
    matches_in,
    unix_times_in,
)
from layers_map.privacy.withheld import Mask, Place, WithheldValue
from layers_map.structs import Consent

if TYPE_CHECKING:
    from layers_map.settings import Settings

ScreenedDocument = tuple[dict[str, Any], list[WithheldValue]]
ScreenedColumns = tuple[dict[str, Column], list[WithheldValue]]
KeyTest = Callable[[str, Any], bool]  # is given a key and its value

# Experiment software keeps the initials of a participant, or of an assistant, in these columns.
PARTICIPANT_COLUMNS = ("subject", "subj", "participant", "ppt", "pp", "pid", "ra")
# These columns name people, unless the table's rows are things, such as channels.
NAME_COLUMNS = ("name", "names", "contact")
# These keys hold free remarks, which may say anything of a person.
REMARKS = ("comments", "notes")
EMPTY_REMARKS = ("no comments", "")
LEVELS = ("levels", "level")  # In a data dictionary, these list a column's values.
SELDOM_IN_STIMULI = (reasons.CONTACT, reasons.LOCAL_PATH)
DIGITS_OF_A_MOMENT = 14  # as in 20240326093000


class About(Enum):
    """What a reader knows of a value from its place in the format."""

    PERSON = auto()  # It names or describes a person, or is free text that may do so.
    SUBJECT = auto()  # It describes the subject freely, who may be a person or an animal.
    WITHDRAWN_PERSON = auto()  # It is about a participant whose consent has ended.
    DATE = auto()  # It is a date, in a form that no typed field gives back.
    START = auto()  # It is a session's start, in the words of the source.
    SERIAL = auto()  # It is the serial number of a device.
    UNDEFINED = auto()  # The format's standard does not say what it is.
    UNREADABLE = auto()  # It could not be parsed.
    LAYOUT = auto()  # It serves only to write a file back as it was saved.


REASONS = {
    About.PERSON: reasons.IDENTIFYING,
    About.SUBJECT: reasons.IDENTIFYING,
    About.WITHDRAWN_PERSON: reasons.WITHDRAWN,
    About.DATE: reasons.DATE,
    About.START: reasons.DATE,
    About.SERIAL: reasons.SERIAL,
    About.UNDEFINED: reasons.UNDEFINED,
    About.UNREADABLE: reasons.UNREADABLE,
    About.LAYOUT: reasons.FORM,
}


def _any_key(_key: str, _value: Any) -> bool:
    return True


def _no_key(_key: str, _value: Any) -> bool:
    return False


@dataclass(frozen=True)
class Screen:
    """The privacy rules for one participant's values, with the exceptions of the settings.

    Screens that are equal decide alike, so a reader may share what they have screened.
    """

    _public_columns: frozenset[str]
    _public_keys: frozenset[str]
    _withheld_names: frozenset[str]
    # The data are anonymous or identifiable. So serial numbers are withheld, and dates are cut to
    # the year whatever the settings say.
    _is_guarded: bool
    _allows_exact_dates: bool = False
    is_withdrawn: bool = False  # None of the participant's records is public.
    is_animal: bool = False  # A subject of unknown species may be a person.
    _time_zone: str | None = None
    _is_of_stimuli: bool = False
    source_id: str | None = field(default=None, compare=False)
    published_id: str = field(default="", compare=False)  # The settings may rename a participant.
    has_own_settings: bool = field(default=False, compare=False)

    # Whose rules apply.

    @classmethod
    def of(
        cls, settings: Settings, source_id: str | None = None, *, is_animal: bool = False
    ) -> Screen:
        """Return the screen of a participant as the source names them, or with None of nobody."""
        policy = consent_policy(settings, source_id)
        return cls(
            _public_columns=_folded(settings.privacy.public_columns),
            _public_keys=_folded(settings.privacy.public_keys),
            _withheld_names=_folded(settings.privacy.withhold),
            _is_guarded=policy.guarded,
            _allows_exact_dates=settings.privacy.dates == "exact",
            is_withdrawn=source_id is not None and policy.withdrawn,
            is_animal=is_animal,
            _time_zone=settings.dataset.time_zone,
            source_id=source_id,
            published_id=policy.participant_id,
            has_own_settings=overrides(settings, source_id) is not None,
        )

    @classmethod
    def of_everybody(cls, settings: Settings) -> Screen:
        """Return the screen of files that all participants share: the strictest consent holds."""
        policies = [consent_policy(settings, name) for name in settings.participants]
        return cls.of(settings).tightened(policy.consent for policy in policies)

    def tightened(self, consents: Iterable[Consent | None]) -> Screen:
        """Return a screen that also obeys these consents."""
        return replace(self, _is_guarded=self._is_guarded or any(map(is_guarded, consents)))

    def about_animals(self, are_animals: bool) -> Screen:
        """Return the same screen for subjects who are, or may not be, animals."""
        return self if are_animals == self.is_animal else replace(self, is_animal=are_animals)

    def about_stimuli(self) -> Screen:
        """Return the screen of a stimulus's words. They are not about any participant."""
        return replace(self, is_animal=True, _is_guarded=False, _is_of_stimuli=True)

    def at(self, start: Moment | None) -> Screen:
        """Return the screen of a session that began then. Dates that were shifted stay exact."""
        if start is None or not _is_shifted(start):
            return self
        return replace(self, _allows_exact_dates=True)

    @property
    def hides_dates(self) -> bool:
        """Whether dates are public only to the year."""
        return self._is_guarded or not (self.is_animal or self._allows_exact_dates)

    # What the settings say of a name.

    def is_withheld(self, name: str) -> bool:
        """Say whether the settings withhold the keys, columns and files of this name."""
        return name.casefold() in self._withheld_names

    def is_public_column(self, name: str) -> bool:
        """Say whether the settings make the columns of this name public."""
        return name.casefold() in self._public_columns and not self.is_withheld(name)

    def is_public_key(self, name: str) -> bool:
        """Say whether the settings make the keys of this name public."""
        return name.casefold() in self._public_keys and not self.is_withheld(name)

    @property
    def has_public_columns(self) -> bool:
        """Whether the settings make any column public."""
        return bool(self._public_columns)

    def settings_reason(self, name: str) -> str | None:
        """Return a reason if the settings withhold this name, and otherwise None.

        That is the only rule for what was written to be published, such as a dataset's authors.
        """
        return reasons.BY_SETTINGS if self.is_withheld(name) else None

    # Values of which the reader knows what they are about.

    def reason(self, about: About) -> str | None:
        """Return why values about this are withheld, or None if they are public."""
        if about is About.SUBJECT and self.is_animal:
            return None
        if about is About.START and not self.hides_dates:
            return None
        if about is About.SERIAL and not self._is_guarded:
            return None
        return REASONS[about]

    def withheld(self, about: About, at: Place, value: Any) -> list[WithheldValue]:
        """Return one value as withheld, or an empty list if it is public."""
        reason = self.reason(about)
        return [WithheldValue(at, reason, value)] if reason else []

    def age_reason(self, age: StatedAge) -> str | None:
        """Return why the source's text of an age is withheld, or None. The typed age is public."""
        if self.is_animal or (not age.is_cell and self.is_public_key("age")):
            return None
        if age.is_above_the_cap:
            return reasons.OLD_AGE
        if age.is_cell and self.is_public_column("age"):
            return None
        if age.gives_the_birthday:
            return reasons.AGE_IN_DAYS
        return reasons.FINE_AGE if age.is_finer_than_a_month else None

    def is_age(self, name: str) -> bool:
        """Say whether a column of this name holds a person's age."""
        return not self.is_animal and age_unit_in(name) is not None

    def matches(self, text: str) -> tuple[Match, ...]:
        """Return the parts of a text that may tell who somebody is."""
        matches = matches_in(text, hides_dates=self.hides_dates, is_person=not self.is_animal)
        if self._is_of_stimuli:  # A story may have a Mr Slater, and a list of digits is no number.
            return tuple(match for match in matches if match.reason in SELDOM_IN_STIMULI)
        return matches

    def cell_reason(self, column: str, text: str) -> str | None:
        """Return why one cell or label is withheld whole, or None."""
        return self._telling_cells(column, [text]).get(text)

    # A session's start. `own_name` is the format's name for it, which the settings may use too.

    def start_reason(self, own_name: str = "") -> str | None:
        """Return why a session gets no start at all, or None if it gets at least the year."""
        return self.settings_reason("startedAt") or self.settings_reason(own_name)

    def shows_exact_start(self, own_name: str = "") -> bool:
        """Say whether a session's start is public to the last digit."""
        return not self.start_reason(own_name) and not self.reason(About.START)

    def public_start(self, start: Moment) -> tuple[str, dict[str, str]]:
        """Return `startedAt`, exact or cut to the year, and the features that go with it."""
        coarsen = self.at(start).hides_dates
        text, features = started_at(start.in_zone(self._time_zone), coarsen=coarsen)
        if _is_shifted(start) and not self.is_animal:
            features[SHIFTED_FEATURE] = "true"
        return text, features

    def start_masks(self, start: Moment) -> list[Mask]:
        """Return the masks that turn the result of `public_start` into the exact start again."""
        if not self.at(start).hides_dates:
            return []
        exact, features = started_at(start.in_zone(self._time_zone), coarsen=False)
        year, marks = self.public_start(start)
        masks = [Mask(("startedAt",), reasons.DATE, exact, year)]
        for key in (PRECISION_FEATURE, ZONE_FEATURE):
            if features.get(key) != marks.get(key):
                public = [key, marks[key]] if key in marks else None
                masks.append(Mask(("features", key), reasons.FORM, features.get(key), public))
        return masks

    def assumes_a_zone(self, start: Moment) -> bool:
        """Say whether a time of day becomes public although nobody states its time zone."""
        zoned = start.in_zone(self._time_zone)
        return zoned.utc_offset is None and zoned.has_time and not self.at(start).hides_dates

    # Names of files and datasets, and other text that may hold a date or a label.

    @property
    def labels(self) -> tuple[str, str]:
        """The participant's label in the source, and the one that is published."""
        return label_of(self.source_id or ""), label_of(self.published_id)

    def public_name(self, path: str) -> str:
        """Return a path or an id with the year for each date, and nothing else that is telling.

        Keys may derive from the result. It is the same text where dates are public.
        """
        if not self.hides_dates:
            return path
        public_names = []
        for name in path.split("/"):
            for match in reversed(in_order([*self.matches(name), *unix_times_in(name)])):
                name = name[: match.start] + (match.year or "withheld") + name[match.end :]
            public_names.append(undated(name))
        return "/".join(public_names)

    def without_old_label(self, name: str) -> str:
        """Return a dataset's name with this participant's new label, or none if they withdrew."""
        old, new = self.labels
        return renamed(name, old, "" if self.is_withdrawn else new)

    def key_material(
        self, identifier: str, start: Moment | None, file_name: str, own_name: str
    ) -> tuple[str, str, str]:
        """Return an identifier, a start and a file's name in the form from which keys may derive.

        A guess of a withheld value could be tested against the keys. So they know no more of the
        start than is public, and of a person's identifier only a UUID, which nobody can guess.
        """
        screen = self.at(start)
        if self.is_animal or screen.shows_exact_start(own_name):
            return self.former_key_material(identifier, start, file_name, own_name)
        uuid = UUID.search(identifier)
        year = "" if self.start_reason(own_name) else str(start and start.to_datetime().year)
        return uuid[0] if uuid else "", year, screen.public_name(undated(file_name))

    def former_key_material(
        self, identifier: str, start: Moment | None, file_name: str, own_name: str
    ) -> tuple[str, str, str]:
        """Return what `key_material` does, as release 0.1.0 chose it."""
        if not self._is_guarded and not self.start_reason(own_name):
            return identifier, str(start and start.instant), file_name
        year = str(start and start.to_datetime().year) if self._is_guarded else ""
        return undated(identifier), year, undated(file_name)

    def holds_clock_times(self, name: str, value: Any) -> bool:
        """Say whether a JSON value has numbers, at any depth, that are dates or Unix times."""
        if not self.hides_dates:
            return False
        if isinstance(value, dict):
            return any(self.holds_clock_times(key, item) for key, item in value.items())
        items = value if isinstance(value, list) else [value]
        nested = (item for item in items if isinstance(item, dict | list))
        if any(self.holds_clock_times(name, item) for item in nested):
            return True
        numbers = (item for item in items if type(item) in (int, float) and item == item)
        return are_dates(name, map(repr, numbers))

    # Records that were made earlier, perhaps under a laxer consent.

    def forbids_start(self, started_at: str | None) -> bool:
        """Say whether a session's `startedAt` is more exact than the rules allow."""
        if not started_at or started_at.endswith(YEAR_ONLY):
            return False
        return self.at(parse_moment(started_at)).hides_dates

    def forbids_serial_in(self, record_json: bytes) -> bool:
        """Say whether a record has a device's serial number, and the consent rules that out."""
        if not self._is_guarded or any(map(is_serial, self._public_keys)):
            return False
        return b'"serialNumber":' in record_json

    # Tables.

    def column_reason(
        self, name: str, allowed: Container[str] | None = None, *, of_things: bool = False
    ) -> str | None:
        """Return why a whole column is withheld, or None.

        `allowed` has the columns that the format's standard defines, or is None for a table that
        may have any columns. `of_things` says that the rows are things, such as channels, so that
        a column `name` is not a person's.
        """
        if self.is_public_column(name):
            return None
        reason = self._name_reason(name)
        if reason:
            return reason
        bare_name = name.partition("#")[0].strip().lower()  # A repeated column ends in `#2`.
        if bare_name in PARTICIPANT_COLUMNS or (bare_name in NAME_COLUMNS and not of_things):
            return reasons.IDENTIFYING
        is_allowed = name != "participant_id" if allowed is None else name in allowed
        return None if is_allowed else reasons.UNDEFINED

    def table_reason(self, name: str) -> str | None:
        """Return why a whole table or series of texts is withheld for a name such as `notes`."""
        reason = self.column_reason(name, of_things=True)
        if self.is_animal and reason != reasons.BY_SETTINGS:
            return None
        return reason

    def columns(
        self,
        columns: Columns,
        row_id: Callable[[int], str],
        allowed: Container[str] | None = None,
        *,
        of_things: bool = False,
        labels: Container[str] = (),
    ) -> ScreenedColumns:
        """Return a table's public columns, and the withheld cells of each by their rows' ids.

        `allowed` and `of_things` are as for `column_reason`. `labels` are the columns that hold
        the format's own labels, whose cells are not searched.
        """
        public: dict[str, Column] = {}
        withheld: list[WithheldValue] = []
        for name, cells in columns.items():
            reason = self.column_reason(name, allowed, of_things=of_things)
            if reason == reasons.IDENTIFYING and allowed is None and are_speech_sounds(name, cells):
                reason = None
            if reason:
                by_row = {row_id(row): text for row, text in enumerate(cells) if text is not None}
                withheld.append(WithheldValue((name,), reason, by_row))
                continue
            public[name] = cells
            if name in labels or name == "HED" or self.is_public_column(name):
                continue  # HED tags look like paths.
            telling = self._telling_cells(name, cells, has_typed_ages=allowed is not None)
            if telling:
                public[name] = [None if text in telling else text for text in cells]
                withheld += _cells_by_reason(name, cells, telling, row_id)
        return public, withheld

    def _telling_cells(
        self, name: str, cells: Column, *, has_typed_ages: bool = False
    ) -> dict[str, str]:
        """Return the texts of a column that are withheld, each with its reason.

        With `has_typed_ages`, the reader asks about the column `age` itself, once it has typed it.
        """
        is_age = self.is_age(name) and not (has_typed_ages and name.lower() == "age")
        if not is_age and not may_tell(cells):
            return {}
        texts = set(filter(None, cells))
        numbers = set(filter(NUMBER.fullmatch, texts))
        telling = {}
        if self.hides_dates and are_dates(name, numbers):
            telling = dict.fromkeys(numbers, reasons.DATE)
        for text in texts if is_age else those_that_may_tell(texts):
            age = age_in_column(name, text) if is_age else None
            reason = self.age_reason(age) if age else None
            if not reason and (text not in numbers or len(text) == DIGITS_OF_A_MOMENT):
                reason = value_reason(text)
            if not reason and text not in numbers and (matches := self.matches(text)):
                reason = matches[0].reason
            if reason:
                telling[text] = reason
        return telling

    # Keys and their values.

    def document(
        self,
        document: Mapping[str, Any],
        is_defined: KeyTest = _any_key,
        *,
        describes_a_column: KeyTest = _no_key,
        of_things: bool = False,
    ) -> ScreenedDocument:
        """Return the public part of a JSON object, and all that was taken out of it at any depth.

        `is_defined` picks the top-level keys that the format's standard defines.
        `describes_a_column` picks the entries of a data dictionary. They are public, but for the
        levels of a withheld column. `of_things` is as for `column_reason`.
        """
        public: dict[str, Any] = {}
        withheld: list[WithheldValue] = []
        for key, value in document.items():
            if self.is_public_key(key):
                public[key] = value
                continue
            if describes_a_column(key, value):
                public[key] = self._column_description(key, value, of_things, withheld)
                continue
            reason = self._name_reason(key)
            if not reason:
                reason = _text_reason(key, value) if is_defined(key, value) else reasons.UNDEFINED
            if reason:
                withheld.append(WithheldValue((key,), reason, value))
            elif isinstance(value, (dict, list)):
                public[key] = self._inside(value, (key,), withheld)
            else:
                public[key] = value
        return public, withheld

    def key_reason(self, name: str, value: Any) -> str | None:
        """Return why a key is withheld for its name or for anything in its value, or None."""
        _, withheld = self.document({name: value})
        return withheld[0].reason if withheld else None

    def is_harmless_remark(self, name: str, text: Any) -> bool:
        """Say whether a key such as `comments` is judged by its text alone, and not its name."""
        return name in REMARKS and (self.is_animal or text in EMPTY_REMARKS)

    def _name_reason(self, name: str, parent: str = "") -> str | None:
        if self.is_withheld(name):
            return reasons.BY_SETTINGS
        if self._is_guarded and is_serial(name):
            return reasons.SERIAL
        return name_reason(name, parent)

    def _column_description(
        self, column: str, entry: dict[str, Any], of_things: bool, withheld: list[WithheldValue]
    ) -> Any:
        """Return a column's description without the parts that list values which are withheld."""
        listings = [part for part in entry if part.lower() in LEVELS]
        listings += [part for part in entry if part.upper() == "HED" and type(entry[part]) is dict]
        if column.lower() == "age":
            reason: str | None = reasons.OLD_AGE
            parts = listings + [part for part in entry if part.lower() in ("minimum", "maximum")]
            listings = [part for part in parts if reveals_old_age(str(entry[part]))]
        elif column == "participant_id":
            reason = reasons.IDENTIFYING
        else:
            reason = self.column_reason(column, of_things=of_things)
        rest = dict(entry)
        if reason:
            withheld += [WithheldValue((column, part), reason, rest.pop(part)) for part in listings]
        return self._inside(rest, (column,), withheld)

    def _inside(self, value: Any, at: Place, withheld: list[WithheldValue]) -> Any:
        """Return the public part of a nested value, and add the rest to `withheld`."""
        if isinstance(value, list):
            if _are_numbers(value):
                return list(value)
            return [self._inside(item, (*at, index), withheld) for index, item in enumerate(value)]
        if not isinstance(value, dict) or at[-1] == "HED":
            return value
        parent = next(step for step in reversed(at) if isinstance(step, str))
        public = {}
        for key, item in value.items():
            if self.is_public_key(key):
                public[key] = item
                continue
            # The keys of `Levels` are a column's values, not names of fields.
            is_level = parent.lower() in LEVELS
            reason = value_reason(key) if is_level else self._name_reason(key, parent)
            reason = reason or _text_reason(key, item)
            if reason:
                withheld.append(WithheldValue((*at, key), reason, item))
            else:
                public[key] = self._inside(item, (*at, key), withheld)
        return public


def _folded(names: Iterable[str]) -> frozenset[str]:
    return frozenset(name.casefold() for name in names)


def _are_numbers(items: list[Any]) -> bool:
    """Say quickly whether a list has only numbers, as the long lists of a scanner's sidecar do."""
    return {int, float}.issuperset(map(type, items))


def _text_reason(key: str, value: Any) -> str | None:
    """Return why a text, or a list with such a text in it, is withheld."""
    if isinstance(value, list) and not _are_numbers(value):
        item_reasons = (_text_reason(key, item) for item in value)
        return next(filter(None, item_reasons), None)
    if not isinstance(value, str) or key == "HED":
        return None
    reason = value_reason(value)
    if reason == reasons.DATE and "version" in key.lower():
        return None
    return reason


def _is_shifted(moment: Moment) -> bool:
    return moment.to_datetime().year <= LAST_SHIFTED_YEAR


def _cells_by_reason(
    name: str, cells: Column, telling: dict[str, str], row_id: Callable[[int], str]
) -> list[WithheldValue]:
    """Return a column's telling cells by their rows' ids, as one withheld value for each reason."""
    by_reason: dict[str, dict[str, str]] = {reason: {} for reason in sorted(telling.values())}
    for row, text in enumerate(cells):
        if text in telling:
            by_reason[telling[text]][row_id(row)] = text
    return [WithheldValue((name,), reason, by_row) for reason, by_row in by_reason.items()]
