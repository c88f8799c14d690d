"""Searching a text throughout for what may tell who somebody is: dates, numbers and addresses."""

import re
from collections.abc import Container, Iterable, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache
from ipaddress import ip_address
from typing import NamedTuple

from layers_map.patterns import lazy_pattern
from layers_map.privacy import withheld as reasons

LAST_SHIFTED_YEAR = 1925  # BIDS advises shifting dates to this year or an earlier one.


class Match(NamedTuple):
    """A telling part of a text."""

    start: int
    end: int
    reason: str
    year: str = ""  # of a date, where that may stay public

    @property
    def mark(self) -> str:
        """What stands for this part in public prose."""
        return f"[date in {self.year}]" if self.year else MARKS[self.reason]


MARKS = {
    reasons.DATE: "[date]",
    reasons.CONTACT: "[e-mail address]",
    reasons.TELEPHONE: "[telephone number]",
    reasons.RECORD_NUMBER: "[record number]",
    reasons.IP_ADDRESS: "[IP address]",
    reasons.LOCAL_PATH: "[path]",
    reasons.OLD_AGE: "[over 89]",
    reasons.IDENTIFYING: "[name]",
    reasons.FILE_NAME: "[file name]",
    reasons.KNOWN: "[withheld]",
}

# A text's shape has a zero for each digit. The paths and cells of a dataset have few shapes, so
# most texts are passed at the cost of one lookup.
ZEROS = str.maketrans("123456789", "000000000")
MONTH_SIGN = r"(?:jan|feb|m[aä][riy]|apr|ju[ln]|aug|sep|o[ck]t|nov|de[cz])[a-z]{0,6}"
RECORD_NUMBER_SIGN = (
    r"(?:mrn|ssn|nhs|bsn|medic|insur|passp|secur|record|patient|hospi|case)\D{0,30}0[0 -]{4}"
)
# The shape of whatever is searched for, in lower case, holds one of these. They are apart because
# a search is five times as fast if each of its alternatives starts with a plain character.
HINTS = (
    lazy_pattern(  # numbers, dates and addresses
        r"0(?:[ ./_()-]{0,2}0){6}|0/00?/00|00\.00?0?\.00?0?\.0|00\.00\.00"
        r"|0000[-/._]00?[-/._]0|0[-/._]00?[-/._]0000|00[- ]?y"
    ),
    lazy_pattern(rf"{MONTH_SIGN}[-_ /.,]{{0,4}}0"),
    lazy_pattern(RECORD_NUMBER_SIGN),
    lazy_pattern(
        r"@|::|:[0a-f]{1,4}:\w+:|~/|home[/\\]|users[/\\]|settings[/\\]|aged?\W+00"
        r"|ses-000000|patient(?: name)? ?[:=]"
    ),
)
TITLE_HINT = lazy_pattern(r"Mr?s?\.? [A-Z]")  # Only this one is looked for in its own case.
# A search that ignores case takes these four letters for Latin ones.
LIKE_LATIN = str.maketrans("İıſ\u212a", "iisk")

YEAR = r"(?P<year>(?:19|20)\d\d)"
MONTH = r"(?:0?[1-9]|1[0-2])"
DAY = r"(?:0?[1-9]|[12]\d|3[01])"
ORDINAL_DAY = rf"{DAY}(?:st|nd|rd|th)?"
MONTH_NAME = (
    r"(?:jan(?:uary?|vier)?|feb(?:ruary?)?|mar(?:ch|s)?|märz|apr(?:il)?|ma[yi]|jun[ei]?|jul[yi]?"
    r"|aug(?:ust)?|sep(?:t|tember)?|o[ck]t(?:ober)?|nov(?:ember)?|de[cz](?:ember)?)(?![a-z])\.?"
)
# A time that follows a date goes with it.
TIME = r"(?:[T_ -]\d\d[:h._-]?\d\d(?:[:.m_-]?\d\d)?(?:[.,]\d+)?(?:Z|[+-]\d\d:?\d\d)?(?!\d))?"
NUMERIC_DATE_FORMS = (
    rf"{YEAR}(?P<gap>[-/._]){MONTH}(?P=gap){DAY}",  # 2024-03-26
    rf"{DAY}(?P<gap>[-/._]){MONTH}(?P=gap){YEAR}",  # 26.03.2024
    rf"{MONTH}(?P<gap>[-/._]){DAY}(?P=gap){YEAR}",  # 3/26/2024
    rf"(?<!/)(?:{DAY}/{MONTH}|{MONTH}/{DAY})/\d\d(?![/%])",  # 3/26/24
    r"(?:0[1-9]|[12]\d|3[01])\.(?:0[1-9]|1[0-2])\.\d\d(?!\.\d)",  # 26.03.24
)
COMPACT_DATE_FORM = (  # 20240326
    rf"{YEAR}(?:0[1-9]|1[0-2])(?:0[1-9]|[12]\d|3[01])(?:\d{{4}}|\d{{6}}|\d{{12}})?"
)
WORDED_DATE_FORMS = (
    rf"{YEAR}[-_ ]?{MONTH_NAME}[-_ ]?{DAY}",  # 2024_Mar_26
    rf"{ORDINAL_DAY}\.?(?: of |[-_ /])?{MONTH_NAME},?[-_ /]?{YEAR}",  # 26 March 2024
    rf"{DAY}(?P<gap>[-/]?){MONTH_NAME}(?P=gap)\d\d",  # 26-Mar-24
    # March 26, 2024, and the same with a time before the year
    rf"(?<![a-z]){MONTH_NAME}[-_ ]*{ORDINAL_DAY}[-_, ]+(?:[\d:]{{5,8}} (?:\w+ )?)?{YEAR}",
)
# Six digits are a date only as a session's label: 240326, 260324 or 032624.
SESSION_DATE_FORM = r"(?<=ses-)(?:\d\d{0}{1}|{1}{0}\d\d|{0}{1}\d\d)".format(
    r"(?:0[1-9]|1[0-2])", r"(?:0[1-9]|[12]\d|3[01])"
)
DATE_FORMS = {
    "session's date": (SESSION_DATE_FORM,),
    "numeric date": NUMERIC_DATE_FORMS,
    "compact date": (COMPACT_DATE_FORM,),
    "worded date": WORDED_DATE_FORMS,
}
BIRTH_CUE = r"(?i)(?:\bd\.?o\.?b\.?|dob|\bborn(?: on)?|birth(?: ?da(?:te|y))?|\bgeb\.)[\W_]*\Z"
# After these words a date or four numbers are about a text or a program, and not a person.
VERSION_CUE = (
    r"(?im)(?:(?:\bv|\bver|version|release[ds]?|build|firmware|published|accessed|retrieved"
    r"|generated|epub)(?: on)?[^\w\n]{0,4}"
    r"|(?:^[ *#-]*|\bv)\d{1,2}(?:\.\d{1,3}){1,2}[ \t(,:-]+)\Z"
)
# A date is also about a text if it heads an entry of a release history, or is in a citation.
RELEASE_NOTE = r"(?i): (?:initial release|released?|version|updated?|fix(?:ed)?|added)\b"
CITED_DATE = r"(?<=\. )\d{4} [A-Z][a-z]{2} \d\d?[.;]"
CUE_LETTERS = 24  # how far before a match a cue is looked for
# Addresses of papers and pages are credit, and a digest's digits mean nothing.
EXEMPT = r"(?:https?|s3|at)://\S+|\b10\.\d{4,9}/\S+|(?<![\w-])[0-9a-f-]{24,}+(?![^\W_])"

PATTERNS = {
    reasons.CONTACT: r"[\w.+-]{1,64}@[\w-]{1,63}(?:\.[\w-]{1,63}){0,4}\.[A-Za-z]{2,}",
    reasons.LOCAL_PATH: (
        r"(?:file://)?(?:(?<![\w.])/?(?:[\w.-]{1,40}/){0,3}?(?:(?<=/)home|Users)/|(?<![\w/])~/"
        r"|\b[A-Za-z]:[\\/]+(?i:Users|Documents and Settings)[\\/]+)[\w.][^\s\"'<>|,;)]*"
    ),
    reasons.RECORD_NUMBER: (
        r"(?i)(?<![a-z])(?:mrn|ssn|nhs|bsn|medicare|insurance|passport|social security"
        r"|(?:medical )?record[ _]?(?:no|number|#)|medical record|(?:patient|hospital|case)"
        r"[ _]?(?:id|no|number|#))(?:[ _]?(?:no|number|id))?(?: is| was)?[ _:.#=-]{0,4}"
        r"[a-z]{0,4}\d(?:[ -]?\d){4,}[a-z]?"
        r"|(?<![\w.-])\d{3}-\d\d-\d{4}(?![\w-])"  # a social security number of the United States
    ),
    reasons.IDENTIFYING: (
        r"(?:\b(?:Mr|Mrs|Ms)\.? |\b[Pp]atient(?: [Nn]ame)? ?[:=] ?)"
        r"[A-Z][a-z]+(?:,? [A-Z][a-z]+){0,2}"
    ),
}
OLD_AGE = (
    r"(?i)\b(?:9\d|1[01]\d)(?=[- ]?(?:years?|yrs?)[- ]old|[- ]?y\.?o\b)"
    r"|(?:(?<=\bage )|(?<=\baged )|(?<=\bage: )|(?<=\bage=))(?:9\d|1[01]\d)(?:\.\d+)?\b"
    r"(?![ -]?(?:d\b|days?|w\b|weeks?|months?|%))"
)
IP_CANDIDATE = (
    r"(?<![\w.])[1-9]\d{1,2}(?:\.\d{1,3}){3}(?!\.?\d)"
    r"|(?<![\w:])[\da-f]{4}:[\da-f]{1,4}:[\da-f:]{2,30}(?![\w:])"
)
PHONE_CANDIDATE = r"(?<![\w.+-])(?:\+|\(|(?=\d))\d[\d ()./-]{5,20}\d(?![\w-]|\.\d)"
PHONE_CUE = r"(?i)\b(?:tel|telephone|telefon|phone|mobile|cell ?phone|fax)(?: no| number)?\W{0,4}\Z"
AMERICAN_PHONE = r"(?:1[ .-])?(?:\(\d{3}\) ?|\d{3}[.-])\d{3}[.-]\d{4}"
# A number that starts with a zero and has gaps is tried in these countries' numbering plans.
TRUNK_PHONE = r"\(?0[1-9]\d{0,3}\)?(?:[ -]\d{2,8}){1,4}"
TRUNK_REGIONS = ("GB", "DE", "FR", "NL", "CH", "SE", "JP", "CN", "AU", "IN")

# Each search is slow to compile and to run, so it is skipped unless the shape of a text, in lower
# case, holds its sign. A sign must be in the shape of all that its search can find.
SIGNS = {
    "numeric date": lazy_pattern(r"0000[-/._]00?[-/._]0|0[-/._]00?[-/._]0000|0/00?/00|00\.00\.00"),
    "session's date": lazy_pattern(r"ses-000000(?!0)"),
    "compact date": lazy_pattern(r"0(?<!00)(?<!0\.0)0000000"),
    "worded date": lazy_pattern(
        rf"0(?:st|nd|rd|th)?\.?(?: of |[-_ /])?{MONTH_SIGN}[-_ /.,]*0"
        rf"|{MONTH_SIGN}[-_ .]*00?(?:st|nd|rd|th)?[-_, ]+[0:]{{4}}"
    ),
    reasons.CONTACT: lazy_pattern("@"),
    reasons.LOCAL_PATH: lazy_pattern(r"home/|users|settings|~/"),
    reasons.RECORD_NUMBER: lazy_pattern(f"{RECORD_NUMBER_SIGN}|000-00-0000"),
    reasons.IDENTIFYING: lazy_pattern(r"m(?<!\wm)(?:rs?|s)\.? [a-z]|patient(?: name)? ?[:=]"),
    reasons.OLD_AGE: lazy_pattern(r"00[- ]?y|aged?\W+00"),
    reasons.IP_ADDRESS: lazy_pattern(r"00\.00?0?\.00?0?\.0|:[0a-f]{1,4}:"),
    reasons.TELEPHONE: lazy_pattern(
        r"tel(?<!\wtel)|phone|mobile|cell(?<!\wcell)|fax|\+0|\(000\)|000[.-]000[.-]0000"
        r"|0(?<!\w0)0{1,4}\)?[ -]00"
    ),
}
# No sign holds for a text with a digit of another script, or with one of the four letters that
# count as a case of a Latin one.
BEYOND_SIGNS = lazy_pattern(r"[^\D0-9]|[İıſ\u212a]")


@lru_cache(maxsize=16_384)
def searches_for(shape: str) -> tuple[str, ...]:
    """Return the searches that may find something in a text of this shape. Most have none."""
    lower = (shape if shape.isascii() else shape.translate(LIKE_LATIN)).lower()
    if not any(hint.search(lower) for hint in HINTS) and not TITLE_HINT.search(shape):
        return ()
    if not shape.isascii() and BEYOND_SIGNS.search(shape):
        return tuple(SIGNS)
    return tuple([search for search, sign in SIGNS.items() if sign.search(lower)])


def has_a_hint(shape: str) -> bool:
    """Say whether a text of this shape may hold anything that is searched for."""
    return bool(searches_for(shape))


@lru_cache(maxsize=16_384)
def matches_in(text: str, *, hides_dates: bool, is_person: bool) -> tuple[Match, ...]:
    """Return the telling parts of a text, in their order.

    Without `hides_dates`, the only dates that tell are a person's dates of birth.
    """
    searches = searches_for(text.translate(ZEROS))
    if not searches:
        return ()
    return run_searches(searches, text, hides_dates=hides_dates, is_person=is_person)


def run_searches(
    searches: Container[str], text: str, *, hides_dates: bool, is_person: bool
) -> tuple[Match, ...]:
    """Return what some of the searches in `SIGNS` find in a text, as `matches_in` does."""
    matches: list[Match] = []
    if reasons.TELEPHONE in searches:
        matches += _telephone_numbers(text)
    for reason, pattern in PATTERNS.items():
        if reason in searches:
            matches += (Match(*match.span(), reason) for match in re.finditer(pattern, text))
    if is_person and reasons.OLD_AGE in searches:
        matches += (Match(*match.span(), reasons.OLD_AGE) for match in re.finditer(OLD_AGE, text))
    for search, forms in DATE_FORMS.items():
        if search in searches and (is_person or hides_dates):
            matches += _dates(text, forms, births_only=not hides_dates)
    matches = outside_addresses(text, matches)
    if reasons.IP_ADDRESS in searches:
        matches += _ip_addresses(text)
    return in_order(matches)


def outside_addresses(text: str, matches: list[Match]) -> list[Match]:
    """Return the matches that do not start inside a web address, a DOI or a digest."""
    if not matches:
        return matches
    is_exempt = bytearray(len(text))
    for address in re.finditer(EXEMPT, text):
        if not address[0].strip("0123456789-"):
            continue  # A digest has letters.
        is_exempt[address.start() : address.end()] = b"\1" * len(address[0])
    return [match for match in matches if not is_exempt[match.start]]


def in_order(matches: Iterable[Match]) -> tuple[Match, ...]:
    """Return matches from left to right, with those that overlap joined into the first."""
    ordered: list[Match] = []
    for match in sorted(matches, key=lambda match: (match.start, -match.end)):
        if ordered and match.start < ordered[-1].end:
            ordered[-1] = ordered[-1]._replace(end=max(ordered[-1].end, match.end))
        else:
            ordered.append(match)
    return tuple(ordered)


def _follows(cue: str, text: str, position: int) -> bool:
    return re.search(cue, text[max(position - CUE_LETTERS, 0) : position]) is not None


def _dates(text: str, forms: Iterable[str], *, births_only: bool) -> Iterator[Match]:
    for form in forms:
        # A date is no part of a longer number, nor the decimals of one.
        for match in re.finditer(rf"(?i)(?<!\d)(?<!\d\.){form}(?!\d){TIME}", text):
            year = match.groupdict().get("year") or ""
            if _follows(BIRTH_CUE, text, match.start()):
                yield Match(*match.span(), reasons.DATE)
            elif births_only or _dates_a_text(text, match):
                continue
            elif not year or int(year) > LAST_SHIFTED_YEAR:
                yield Match(*match.span(), reasons.DATE, year)


def _dates_a_text(text: str, date: re.Match[str]) -> bool:
    """Say whether a date is that of a version or of a paper."""
    if _follows(VERSION_CUE, text, date.start()):
        return True
    starts_a_line = _follows(r"(?m)^[ *-]*\Z", text, date.start())
    is_in_history = starts_a_line and re.compile(RELEASE_NOTE).match(text, date.end())
    return bool(is_in_history or re.compile(CITED_DATE).match(text, date.start()))


def _ip_addresses(text: str) -> Iterator[Match]:
    for match in re.finditer(IP_CANDIDATE, text):
        try:
            address = ip_address(match[0])
        except ValueError:
            continue
        is_like_a_version = re.fullmatch(r"\d\d\.\d\.\d\.\d", match[0]) and match[0][:3] != "10."
        is_version = is_like_a_version or _follows(VERSION_CUE, text, match.start())
        if not address.is_loopback and not is_version:
            yield Match(*match.span(), reasons.IP_ADDRESS)


def _telephone_numbers(text: str) -> Iterator[Match]:
    for match in re.finditer(PHONE_CANDIDATE, text):
        if _follows(PHONE_CUE, text, match.start()) or _is_dialable(match[0]):
            yield Match(*match.span(), reasons.TELEPHONE)
        elif american := re.search(AMERICAN_PHONE, match[0]):  # beside other numbers
            start = match.start()
            yield Match(start + american.start(), start + american.end(), reasons.TELEPHONE)


def _is_dialable(digits: str) -> bool:
    """Say whether digits are written as a telephone number is, and fit a country's plan."""
    is_international = digits.startswith("+") and "." not in digits
    if not is_international and not re.fullmatch(TRUNK_PHONE, digits):
        return False
    import phonenumbers  # Few texts get this far.

    if is_international:
        candidates = (digits, digits.rpartition(" ")[0])  # Another number may follow it.
        unknown_region = "ZZ"
        return any(phonenumbers.is_possible_number_string(c, unknown_region) for c in candidates)
    if sum(map(str.isdigit, digits)) < 10:
        return False
    for region in TRUNK_REGIONS:
        with suppress(phonenumbers.NumberParseException):  # It is none in this region.
            if phonenumbers.is_valid_number(phonenumbers.parse(digits, region)):
                return True
    return False


# Numbers that are dates can be told only from their column as a whole.

UNIX_TIME = lazy_pattern(r"(?:9[5-9]|1\d\d|20\d)\d{7}(?:\d{3}){0,3}(?:\.\d*)?")  # 2000 to 2036
COMPACT_DATE = lazy_pattern(
    r"(?:19[3-9]\d|20[0-3]\d)(?:0[1-9]|1[0-2])(?:0[1-9]|[12]\d|3[01])(?:\d{4}|\d{6})?(?:\.\d*)?"
)
NUMBER = lazy_pattern(r"[-+]?(?:\d++(?:\.\d*+)?|\.\d++)(?:[eE][-+]?\d+)?")
NO_DATES = lazy_pattern(
    r"(?i)sample|duration|seed|size|bytes|freq|rate|count|nanos|_ns\b|stim|image|^rt|latenc"
)
MAX_SECONDS_APART = 400 * 86_400  # The clock times of one table lie close together.


def are_dates(name: str, numbers: Iterable[str]) -> bool:
    """Say whether all numbers of a column are Unix times, or all are dates such as 20240326.

    A zero or a negative number counts as missing.
    """
    stated = [number for number in numbers if number.strip("0.") and number[0] != "-"]
    if not stated or NO_DATES.search(name):
        return False
    if all(map(COMPACT_DATE.fullmatch, stated)):
        return True
    if not all(map(UNIX_TIME.fullmatch, stated)):
        return False
    seconds = [int(number[: 9 if number[0] == "9" else 10]) for number in stated]
    is_round = all(second % 100_000 == 0 for second in seconds)  # such as a second in nanoseconds
    return not is_round and max(seconds) - min(seconds) < MAX_SECONDS_APART


UNIX_TIME_IN_A_NAME = lazy_pattern(r"(?<!\d)(1\d{9})(?:\d{3}){0,3}(?!\d)")


def unix_times_in(name: str) -> list[Match]:
    """Return the Unix times in a name such as `rec_1718000000123`, each with its year."""
    matches = []
    for match in UNIX_TIME_IN_A_NAME.finditer(name):
        year = datetime.fromtimestamp(int(match[1]), UTC).year
        matches.append(Match(*match.span(), reasons.DATE, str(year)))
    return outside_addresses(name, matches)
