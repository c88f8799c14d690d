"""What is public. Records cannot be recalled, so a value is withheld unless a rule allows it."""

import re
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from layers_map.mapping.features import shaped
from layers_map.mapping.rows import Column, Columns
from layers_map.mapping.subjects import reveals_old_age
from layers_map.settings import Settings

# Why a value is withheld.
IDENTIFYING = "may identify a person"
UNDEFINED = "not defined by the standard"
DATE = "a date"
CONTACT = "an e-mail address"
LOCAL_PATH = "a path on someone's machine"
SERIAL = "a serial number"
OLD_AGE = "an age above 89 years"
BY_SETTINGS = "named in the settings"
WITHDRAWN = "consent withdrawn or expired"
UNREADABLE = "unreadable, so it cannot be screened"
FORM = "how the file was saved"  # needed only to write it back the same; not a finding

IDENTIFYING_WORDS = frozenset(
    {"dob", "bday", "born", "mrn", "ssn", "nhs", "initials", "mail", "phone", "fax", "zip"}
    | {"postcode", "operator", "operators", "technician", "physician", "doctor", "clinician"}
    | {"examiner", "investigator", "caregiver", "accession", "uid", "guid", "login", "password"}
    | {"ip", "prolific", "mturk", "passport", "insurance"}
    | {"comment", "comments", "note", "notes", "remark", "remarks"}
)
IDENTIFYING_STEMS = re.compile(
    r"^dob$|^pat(id|name)|^pt(id|name)|geburt|naissance|nacimiento"
    r"|birth|patient(?!position)|dicom|surname|e?mailad|email|telephone|address|postal|zipcode"
    r"|experimenter|medicalrecord|socialsecurity|hospital(id|n)|stationname|(study|case)id$"
    r"|(first|last|full|given|family|middle|maiden|nick|real|user|host|computer|operators?)name"
    r"|(subject|subj|participant|person|parent|mother|father|child|donor|rater|contact)s?name"
    r"|nameof(subject|participant|person)|(subject|subj|person)(id|code|number)$"
    r"|^(user|host|account|mobile|worker)(id|number)?$|mobile(number|phone)|(account|user|worker)id"
    r"|contact(info|person|details)|emergencycontact|subjectartefact"
)
WHO = ("subject", "subj", "participant")  # experiment software keeps initials under these
DATE_WORDS = frozenset({"date", "datetime", "dates"})
NAME_LIKE = frozenset({"name", "names", "contact", "id"})
PERSON_WORDS = frozenset(
    {"subject", "participant", "patient", "person", "donor", "contact", "owner"}
)
WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
YEAR, MONTH, DAY = r"(?:1[89]|20)\d\d", r"(?:0?[1-9]|1[0-2])", r"(?:0?[1-9]|[12]\d|3[01])"
MONTH_NAME = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(?i:[a-z]{0,6})\.?"
DATES = (
    rf"{YEAR}(?P<a>[-/._]){MONTH}(?P=a){DAY}(?!\d)",
    rf"{YEAR}[01]\d[0-3]\d(?:[T_ ]\d\d|[0-2]\d[0-5]\d[0-5]\d\Z)",
    rf"{DAY}(?P<b>[-/.]){DAY}(?P=b){YEAR}(?!\d)",
    rf"(?:{DAY}/{DAY}/|\d\d\.[01]\d\.)\d\d(?:\Z| )",
    rf"(?:{YEAR}[-_ ]{MONTH_NAME}[-_ ]{DAY}|{DAY}\.?[- ]{MONTH_NAME}[- ]\d\d)",
    rf"(?:\w{{3,9}},? )?{MONTH_NAME} +{DAY},? (?:[\d:]{{5,8}} (?:\w+ )?)?{YEAR}",
)
TOP_FOLDERS = (
    "home|Users|mnt|media|Volumes|scratch|root|data|gpfs|lustre|projects?|work|nfs|srv|tmp"
)
TELLING = (
    rf"(?P<date>\A\s*(?:{'|'.join(DATES)}))"
    r"|(?P<contact>[\w.+-]@[\w-]{1,63}(?:\.[\w-]{1,63}){0,4}\.[A-Za-z]{2,})"
    r"|(?P<path>^(?:/(?!sub-|derivatives/|stimuli/|sourcedata/|code/)[^/\s]+/[^/\s]|~/)"
    rf"|(?<![\w/.:-])(?:/(?:{TOP_FOLDERS})/\w|[A-Za-z]:[\\/][\w.]|\\\\[\w.-]+\\|file://))"
)
# Everything that TELLING finds holds one of these. Each starts with a literal, so it scans fast.
TELLING_MARKS = tuple(
    re.compile(mark).search
    for mark in (
        *("@", "/", r"\\", r"T\d\d", r"_\w{1,9}_\d|_\d\d", r"-\w{1,9}[- ]\d", r"\.\d\d?\.\d"),
        *(r" \d", r"\n[12]\d{13}"),
    )
)
VALUE_REASONS = {"date": DATE, "contact": CONTACT, "path": LOCAL_PATH}


class Withheld(NamedTuple):
    """One value that stays in `private/`."""

    owner: str  # the key of the record that it belongs with
    path: str  # its source file
    at: tuple[str | int, ...]  # its key or column there, then any nested keys
    reason: str
    value: Any

    @property
    def name(self) -> str:
        return ".".join(step for step in self.at if isinstance(step, str))

    def shaped(self, shape: Any) -> Any:
        return shaped(self.value, shape, f"private/withheld: {self.name or 'all'} of {self.path}")


Hidden = tuple[tuple[str | int, ...], str, Any]  # the last three fields of a Withheld


@lru_cache(maxsize=4096)
def name_reason(name: str, parent: str = "") -> str | None:
    """Why a key or column of this name is withheld wherever it stands, if it is."""
    words = [word.lower() for word in WORD.findall(name)]
    joined = "".join(words)
    if IDENTIFYING_WORDS.intersection(words) or IDENTIFYING_STEMS.search(joined):
        return IDENTIFYING
    if joined in NAME_LIKE and PERSON_WORDS.intersection(map(str.lower, WORD.findall(parent))):
        return IDENTIFYING
    return DATE if DATE_WORDS.intersection(words) else None


def _may_tell(text: str) -> bool:
    lines = f"\n{text}"
    return any(search(lines) for search in TELLING_MARKS)


@lru_cache(maxsize=4096)
def value_reason(text: str) -> str | None:
    """Why this text is withheld under any name, if it is."""
    match = re.search(TELLING, text, re.MULTILINE) if _may_tell(text) else None
    return VALUE_REASONS[match.lastgroup] if match and match.lastgroup else None


def is_listed(column: str, allowed: Container[str] | None) -> bool:
    """Whether a column is on a table's allow-list. None lists all but the participant's id."""
    return column != "participant_id" if allowed is None else column in allowed


def is_serial(name: str) -> bool:
    return "serial" in name.lower()


class Policy:
    """The privacy rules, with the exceptions that the settings make."""

    def __init__(self, settings: Settings) -> None:
        self._columns = {name.casefold() for name in settings.privacy.public_columns}
        self._keys = {name.casefold() for name in settings.privacy.public_keys}
        self._withheld = {name.casefold() for name in settings.privacy.withhold}

    def is_public_column(self, name: str) -> bool:
        return name.casefold() in self._columns and name.casefold() not in self._withheld

    def is_public_key(self, name: str) -> bool:
        return name.casefold() in self._keys and name.casefold() not in self._withheld

    def is_withheld(self, name: str) -> bool:
        return name.casefold() in self._withheld

    def is_credit(self, name: str, value: Any) -> bool:
        """Whether a dataset's own title, authors or terms can be published unscreened."""
        texts = value if isinstance(value, list) else [value]
        return name.casefold() not in self._withheld and all(type(text) is str for text in texts)

    def _name_reason(self, name: str, parent: str, guarded: bool) -> str | None:
        if name.casefold() in self._withheld:
            return BY_SETTINGS
        return SERIAL if guarded and is_serial(name) else name_reason(name, parent)

    def column_reason(
        self, name: str, *, allowed: bool = True, own_name: bool = False, guarded: bool = False
    ) -> str | None:
        """Why a whole column is withheld, if it is.

        `allowed`: columns of this name are on the allow-list, as all of an events table's are.
        `own_name`: the rows are things such as channels, so a column `name` is not a person's.
        """
        if self.is_public_column(name):
            return None
        bare = name.partition("#")[0].strip().lower()
        is_bare_name = bare in WHO or (not own_name and bare in ("name", "names", "contact"))
        reason = self._name_reason(name, "", guarded) or (IDENTIFYING if is_bare_name else None)
        return reason or (None if allowed else UNDEFINED)

    def screen_columns(
        self,
        columns: Columns,
        row_id: Callable[[int], str],
        allowed: Container[str] | None = None,
        *,
        own_name: bool = False,
        guarded: bool = False,
        exempt: Container[str] = (),
    ) -> tuple[dict[str, Column], list[Hidden]]:
        """A table's public columns, and the cells taken out of each column by their row's id.

        `allowed` is the allow-list, as for `is_listed`. `exempt` columns are not searched.
        """
        public: dict[str, Column] = {}
        hidden: list[Hidden] = []
        for name, cells in columns.items():
            why = self.column_reason(
                name, allowed=is_listed(name, allowed), own_name=own_name, guarded=guarded
            )
            if why:
                whole = {row_id(n): text for n, text in enumerate(cells) if text is not None}
                hidden.append(((name,), why, whole))
                continue
            public[name] = cells
            # HED tags look like paths.
            if name in exempt or name == "HED" or self.is_public_column(name):
                continue
            if allowed is None and name.lower() == "age":
                reasons = {text: OLD_AGE for text in set(cells) if text and reveals_old_age(text)}
            elif _may_tell("\n".join(filter(None, cells))):
                reasons = {t: why for t in set(cells) if t and (why := value_reason(t))}
            else:
                continue
            for why in sorted(set(reasons.values())):
                some = {row_id(n): t for n, t in enumerate(cells) if t and reasons.get(t) == why}
                hidden.append(((name,), why, some))
            if reasons:
                public[name] = [None if text in reasons else text for text in cells]
        return public, hidden

    def screen(
        self,
        document: Mapping[str, Any],
        allowed: Callable[[str, Any], bool] = lambda _key, _value: True,
        *,
        describes: Callable[[str, Any], bool] = lambda _key, _value: False,
        own_name: bool = False,
        guarded: bool = False,
    ) -> tuple[dict[str, Any], list[Hidden]]:
        """A document's public part, and all that was taken out of it at any depth.

        `allowed` is the allow-list of top-level keys. `describes` picks the entries of a data
        dictionary: they describe a column and are public, but for the levels of a withheld one.
        """
        public: dict[str, Any] = {}
        hidden: list[Hidden] = []
        for key, value in document.items():
            reason = self._name_reason(key, "", guarded)
            if self.is_public_key(key):
                public[key] = value
            elif describes(key, value):
                telling = self._telling_parts(key, value, own_name)
                hidden += [((key, part), why, value[part]) for part, why in telling.items()]
                rest = {part: item for part, item in value.items() if part not in telling}
                public[key] = self._inside(rest, (key,), hidden, guarded)
            elif reason := reason or (
                _own_reason(key, value) if allowed(key, value) else UNDEFINED
            ):
                hidden.append(((key,), reason, value))
            else:
                public[key] = self._inside(value, (key,), hidden, guarded)
        return public, hidden

    def _telling_parts(self, column: str, entry: dict[str, Any], own_name: bool) -> dict[str, str]:
        """The parts of a column's description that list values which are withheld."""
        listing = [part for part in ("Levels", "HED") if isinstance(entry.get(part), dict)]
        if column.lower() == "age":
            parts = (part for part in (*listing, "Minimum", "Maximum") if part in entry)
            return {part: OLD_AGE for part in parts if reveals_old_age(str(entry[part]))}
        why = (
            IDENTIFYING
            if column == "participant_id"
            else self.column_reason(column, own_name=own_name)
        )
        return dict.fromkeys(listing, why) if why else {}

    def _inside(
        self, value: Any, at: tuple[str | int, ...], hidden: list[Hidden], guarded: bool
    ) -> Any:
        if isinstance(value, list):
            return [self._inside(v, (*at, i), hidden, guarded) for i, v in enumerate(value)]
        if not isinstance(value, dict) or at[-1] == "HED":
            return value
        parent = next(step for step in reversed(at) if isinstance(step, str))
        kept = {}
        for key, item in value.items():
            # The keys of Levels are a column's values, not names of fields.
            named = value_reason(key) if parent == "Levels" else None
            if parent != "Levels":
                named = self._name_reason(key, parent, guarded)
            if self.is_public_key(key):
                kept[key] = item
            elif reason := named or _own_reason(key, item):
                hidden.append(((*at, key), reason, item))
            else:
                kept[key] = self._inside(item, (*at, key), hidden, guarded)
        return kept


def _own_reason(key: str, value: Any) -> str | None:
    """Why a text, or a list with such a text in it, is withheld."""
    if isinstance(value, list):
        return next(filter(None, (_own_reason(key, item) for item in value)), None)
    reason = value_reason(value) if isinstance(value, str) and key != "HED" else None
    return None if reason == DATE and "version" in key.lower() else reason


def restore(document: Mapping[str, Any], withheld: Iterable[Withheld]) -> dict[str, Any]:
    """A copy of a screened document with its withheld values back, unless an edit replaced them."""
    restored = dict(document)
    for item in withheld:
        if item.reason != FORM and item.at:
            restored = _put(restored, item.at, item.value)
    return restored


def _put(node: Any, at: tuple[str | int, ...], value: Any) -> Any:
    step, rest = at[0], at[1:]
    if isinstance(node, list) and isinstance(step, int) and step < len(node) and rest:
        return [*node[:step], _put(node[step], rest, value), *node[step + 1 :]]
    if isinstance(node, dict) and (step in node) == bool(rest):
        return {**node, step: _put(node[step], rest, value) if rest else value}
    return node


def restore_columns(
    columns: Columns, row_ids: Sequence[str], withheld: Iterable[Withheld]
) -> dict[str, Column]:
    """A screened table with its withheld cells back in the rows that are still there."""
    restored = dict(columns)
    for item in withheld:
        if item.reason != FORM and len(item.at) == 1:
            cells = restored.get(str(item.at[0]), [None] * len(row_ids))
            rows, kept = zip(cells, row_ids, strict=True), item.shaped(dict[str, str])
            restored[str(item.at[0])] = [
                kept.get(i, c) if c in (None, "n/a") else c for c, i in rows
            ]
    return restored
