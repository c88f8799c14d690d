"""What every HTTP request shares, to an archive or to a PDS."""

import time
from email.utils import mktime_tz, parsedate_tz
from typing import Any

import httpx

from layers_map.errors import LayersMapError
from layers_map.version import VERSION

# Faults on the way to a server. 522 and 524 are Cloudflare's time-outs.
PASSING_STATUSES = (408, 502, 503, 504, 522, 524)


def new_client(**options: Any) -> httpx.Client:
    try:
        return httpx.Client(headers={"User-Agent": f"layers-map/{VERSION}"}, **options)
    except OSError as error:
        raise LayersMapError(f"SSL_CERT_FILE gives no certificates: {error.strerror}") from None
    except (ImportError, ValueError, httpx.InvalidURL):  # its text may hold a password
        raise LayersMapError(
            "the proxy in HTTPS_PROXY, HTTP_PROXY or ALL_PROXY cannot be used. "
            "For a SOCKS proxy, run: pip install 'httpx[socks]'"
        ) from None


def read_up_to(reply: httpx.Response, limit: int) -> bytes:
    """At most `limit` bytes of a streamed body. The rest is never asked for."""
    body = bytearray()
    for piece in reply.iter_bytes():
        body += piece
        if len(body) > limit:
            break
    return bytes(body[:limit])


def number_in(reply: httpx.Response, header: str) -> int | None:
    text = reply.headers.get(header, "")
    return int(text) if text.isdecimal() and len(text) < 16 else None


def retry_after(reply: httpx.Response) -> float | None:
    """The seconds to wait. RFC 9110 allows a date in their place."""
    try:
        date = parsedate_tz(reply.headers.get("Retry-After", ""))
        return max(mktime_tz(date) - time.time(), 0) if date else number_in(reply, "Retry-After")
    except (ValueError, OverflowError):
        return None
