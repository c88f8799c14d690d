"""Where the archives are, and how an address is shown."""

import os
import re

OPENNEURO = "https://openneuro.org"
OPENNEURO_BUCKET = "s3://openneuro.org"
WHOLE_ARCHIVES = ("openneuro:all", "dandi:all")
TAB = r"(?:/files|/download)?/?(?:[?#].*)?"  # what a browser adds to a page's address
DANDI_PAGE = re.compile(
    rf"https://(?:www\.|gui\.)?dandiarchive\.org/dandiset/(\d{{6}}(?:/draft|/[\d.]+)?){TAB}"
)
OPENNEURO_PAGE = re.compile(
    rf"https://openneuro\.org/datasets/(ds\d{{6}})(?:/versions(/[\w.]+))?{TAB}"
)
# The first form is a password with an unescaped /, ? or #, where a port would have to stand.
USER = re.compile(r"(?<=://)(?:[^/?#:@\[]*:(?!\d*[/?#])[^@]*@(?:[^/?#]*@)?|[^/?#]*@)")


def dandi_api() -> str:
    return os.environ.get("LAYERS_MAP_DANDI_API", "https://api.dandiarchive.org/api").rstrip("/")


def openneuro_site() -> str:
    """Where a clone's files are fetched. Records name the public site whatever this is."""
    return os.environ.get("LAYERS_MAP_OPENNEURO_URL", OPENNEURO).rstrip("/")


def normal(source: str) -> str:
    """The scheme in small letters, and a dataset's web page as its short form."""
    scheme, _, rest = source.strip().partition(":")
    source = f"{scheme.lower()}:{rest}"
    if page := DANDI_PAGE.fullmatch(source):
        return f"dandi:{page[1]}"
    page = OPENNEURO_PAGE.fullmatch(source)
    return f"openneuro:{page[1]}{page[2] or ''}" if page else source


def shown(url: str) -> str:
    """An address without its user, password and query, any of which may be a secret."""
    if url.startswith("s3://"):  # a key may hold ? and #, and a secret key may hold /
        return re.sub(r"(?<=://)[^/:]*:.*@", "", url).partition("?X-Amz-")[0]
    return re.split("[?#]", USER.sub("", url, count=1))[0]
