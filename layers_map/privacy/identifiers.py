"""The names and the texts that may tell who somebody is, wherever they stand."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache

from layers_map.mapping.rows import in_slices
from layers_map.patterns import lazy_pattern
from layers_map.privacy.search import NUMBER, ZEROS, has_a_hint
from layers_map.privacy.withheld import CONTACT, DATE, IDENTIFYING, LOCAL_PATH

# The name of a key or column is split into words, and is telling if one of them is among these.
IDENTIFYING_WORDS = frozenset(
    {"dob", "bday", "born", "mrn", "ssn", "nhs", "initials", "mail", "phone", "fax", "zip"}
    | {"postcode", "operator", "operators", "technician", "physician", "doctor", "clinician"}
    | {"examiner", "investigator", "caregiver", "accession", "uid", "guid", "login", "password"}
    | {"ip", "prolific", "mturk", "passport", "insurance"}
    | {"tel", "yob", "nom", "prenom", "vorname", "nachname", "tester", "sona", "latitude"}
    | {"longitude", "ipaddr"}
    | {"comment", "comments", "note", "notes", "remark", "remarks"}
)
# It is also telling if its words, joined in lower case, match this.
IDENTIFYING_STEMS = lazy_pattern(
    r"^dob$|^pat(id|name)|^pt(id|name)|geburt|naissance|nacimiento"
    r"|birth|patient(?!position)|dicom|surname|e?mailad|email|telephone|address|postal|zipcode"
    r"|experimenter|medicalrecord|recordn(umber|o$)|socialsecurity|hospital(id|n)|stationname|(study|case)id$"
    r"|(first|last|full|given|family|middle|maiden|nick|real|user|host|computer|operators?)name"
    r"|(subject|subj|participant|person|parent|mother|father|child|donor|rater|contact)s?name"
    r"|nameof(subject|participant|person)|(subject|subj|person)(id|code|number)$"
    r"|^(user|host|account|mobile|worker)(id|number)?$|mobile(number|phone)|(account|user|worker)id"
    r"|contact(info|person|details)|emergencycontact|subjectartefact"
)
DATE_WORDS = frozenset({"date", "datetime", "dates"})
# Beside `phone`, these words speak of speech.
TIME_WORDS = frozenset({"onset", "offset", "start", "end", "duration"})
SOUND_WORDS = frozenset({"prev", "previous", "next", "first", "last", "label", "class"})
# A key such as `name` is telling inside an object such as `Patient`.
NAME_LIKE = frozenset({"name", "names", "contact", "id"})
PERSON_WORDS = frozenset(
    {"subject", "participant", "patient", "person", "donor", "contact", "owner"}
)
WORD = lazy_pattern(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")  # `MRNNumber` has `MRN` and `Number`.

YEAR, MONTH, DAY = r"(?:1[89]|20)\d\d", r"(?:0?[1-9]|1[0-2])", r"(?:0?[1-9]|[12]\d|3[01])"
MONTH_NAME = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(?i:[a-z]{0,6})\.?"
DATES = (
    rf"{YEAR}(?P<a>[-/._]){MONTH}(?P=a){DAY}(?!\d)",  # 2024-03-26
    rf"{YEAR}[01]\d[0-3]\d(?:[T_ ]\d\d|[0-2]\d[0-5]\d[0-5]\d\Z)",  # 20240326T10
    rf"{DAY}(?P<b>[-/.]){DAY}(?P=b){YEAR}(?!\d)",  # 26.03.2024
    rf"(?:{DAY}/{DAY}/|\d\d\.[01]\d\.)\d\d(?:\Z| )",  # 3/26/24
    rf"(?:{YEAR}[-_ ]{MONTH_NAME}[-_ ]{DAY}|{DAY}\.?[- ]{MONTH_NAME}[- ]\d\d)",  # 26-Mar-24
    rf"(?:\w{{3,9}},? )?{MONTH_NAME} +{DAY},? (?:[\d:]{{5,8}} (?:\w+ )?)?{YEAR}",  # March 26, 2024
)
TOP_FOLDERS = (
    "home|Users|mnt|media|Volumes|scratch|root|data|gpfs|lustre|projects?|work|nfs|srv|tmp"
)
# A text is telling if it starts with a date, or holds an e-mail address or a local path.
DATES_AT_THE_START = [lazy_pattern(rf"\s*{date}") for date in DATES]
ADDRESS_OR_PATH = lazy_pattern(
    r"(?P<contact>[\w.+-]@[\w-]{1,63}(?:\.[\w-]{1,63}){0,4}\.[A-Za-z]{2,})"
    r"|(?P<path>^(?:/(?!sub-|derivatives/|stimuli/|sourcedata/|code/)[^/\s]+/[^/\s]|~/)"
    rf"|(?<![\w/.:-])(?:/(?:{TOP_FOLDERS})/\w|[A-Za-z]:[\\/][\w.]|\\\\[\w.-]+\\|file://))",
    re.MULTILINE,
)
# Those are slow to compile and to run, and can match only a text that has these.
DATE_START = lazy_pattern(
    r"\s*(?:\d{1,4}[-/._ ]{1,2}\w+\.?[-/._ ]\d|\d{8}|(?:\w+,? )?\w+\.? +\d\d?,? \S{4})"
)
ADDRESS_MARK = lazy_pattern(r"@|/|\\")
# The shape of everything that they find holds one of these.
TELLING_MARK = lazy_pattern(r"@|/|\\|T00|_\w{1,9}_0|_00|-\w{1,9}[- ]0|\.00?\.0| 0|0{14}")
SEVERAL_DIGITS = lazy_pattern(r"\d[\W_]*\d")
LONG_NUMBER = "0" * 8  # A number that starts so may be a date or a Unix time.


def words_of(name: str) -> list[str]:
    """Return the words of a key's or a column's name, in lower case."""
    return [word.lower() for word in WORD.findall(name)]


@lru_cache(maxsize=4096)
def name_reason(name: str, parent: str = "") -> str | None:
    """Return why a key or column of this name is withheld wherever it stands, or None."""
    words = words_of(name)
    joined = "".join(words)
    if IDENTIFYING_WORDS.intersection(words) or IDENTIFYING_STEMS.search(joined):
        return IDENTIFYING
    if joined in NAME_LIKE and PERSON_WORDS.intersection(words_of(parent)):
        return IDENTIFYING
    return DATE if DATE_WORDS.intersection(words) else None


def are_speech_sounds(name: str, cells: Iterable[str | None]) -> bool:
    """Say whether `phone` in a column's name means sounds, such as AH0, or their times."""
    others = set(words_of(name)) - {"phone"}
    if "phone" not in words_of(name) or not others <= TIME_WORDS | SOUND_WORDS:
        return False
    texts = set(filter(None, cells))
    if not TIME_WORDS.isdisjoint(others):
        return all(map(NUMBER.fullmatch, texts))
    return not any(map(SEVERAL_DIGITS.search, texts))


def is_serial(name: str) -> bool:
    """Say whether a key or column of this name holds a serial number."""
    return "serial" in name.lower()


def may_tell(cells: Sequence[str | None]) -> bool:
    """Say quickly whether any of a column's cells needs a closer search."""
    return any(map(_slice_may_tell, in_slices(cells)))


def _slice_may_tell(cells: Sequence[str | None]) -> bool:
    first_cells = cells[:32]
    has_repeats = 2 * len(set(first_cells)) <= len(first_cells)
    shapes = "\0".join(filter(None, set(cells) if has_repeats else cells)).translate(ZEROS)
    if _are_short_decimals(shapes):
        return False
    return any(map(_shape_may_tell, set(shapes.split("\0"))))


def _are_short_decimals(shapes: str) -> bool:
    """Say whether these shapes, joined by NUL, are all like -0.0, without looking at each."""
    marks = shapes.encode(errors="replace").translate(None, b"0")
    if marks.translate(None, b"\0.-") or b".." in marks:
        return False
    has_inner_sign = b"-" in marks and shapes.count("-") > f"\0{shapes}".count("\0-")
    return not has_inner_sign and f"\0{LONG_NUMBER}" not in f"\0{shapes}"


def those_that_may_tell(texts: Iterable[str]) -> list[str]:
    """Return the texts that need a closer search, going by their shapes."""
    return [text for text in texts if _shape_may_tell(text.translate(ZEROS))]


@lru_cache(maxsize=16_384)
def _shape_may_tell(shape: str) -> bool:
    if NUMBER.fullmatch(shape):
        return shape.startswith(LONG_NUMBER)
    return has_a_hint(shape) or TELLING_MARK.search(shape) is not None


@lru_cache(maxsize=4096)
def value_reason(text: str) -> str | None:
    """Return why this text is withheld under any name, or None."""
    if not TELLING_MARK.search(text.translate(ZEROS)):
        return None
    if DATE_START.match(text) and any(date.match(text) for date in DATES_AT_THE_START):
        return DATE
    match = ADDRESS_MARK.search(text) and ADDRESS_OR_PATH.search(text)
    if not match:
        return None
    return CONTACT if match["contact"] else LOCAL_PATH
