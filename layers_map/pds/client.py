"""XRPC calls to one server: retried, paced by its rate limits, and signed in where they must be."""

import time
from collections.abc import Callable
from contextlib import suppress
from ipaddress import ip_address
from typing import Any, Self

import httpx
import orjson

from layers_map.errors import InputError, LayersMapError
from layers_map.mapping.wire import Wire
from layers_map.records.formats import is_valid
from layers_map.sources.http import PASSING_STATUSES, new_client, number_in, read_up_to, retry_after

Notify = Callable[[str], None]

MAX_REPLY_BYTES = 128 * 2**20  # a page of 100 records of 1 MB
TRIES = 7
FIRST_PAUSE = 0.1  # seconds; it doubles with each try
MAX_WAITS = 50
DAY = 86_400


class ServerError(LayersMapError):
    """A server cannot be reached, refuses a request or answers with nonsense."""

    def __init__(self, message: str, status: int = 0, name: str = "") -> None:
        super().__init__(message)
        self.status, self.name = status, name


def server_url(text: str) -> httpx.URL:
    """A server's address as users write it. Without a scheme it is HTTPS."""
    try:
        url = httpx.URL(text.strip() if "://" in text else f"https://{text.strip()}")
    except (httpx.InvalidURL, ValueError):
        url = httpx.URL()
    # The text is not repeated in the message: it may hold a password.
    if url.scheme not in ("http", "https") or not url.host or url.userinfo or url.query:
        raise InputError("a PDS's address looks like https://HOST, without a name or password")
    return url.copy_with(path=url.path.rstrip("/").removesuffix("/xrpc") + "/", fragment=None)


def check_confidential(url: httpx.URL) -> None:
    """Refuse an address that would carry a password in the clear."""
    try:
        is_loopback = ip_address(url.host).is_loopback
    except ValueError:
        is_loopback = url.host == "localhost"
    if url.scheme != "https" and not is_loopback:
        raise InputError(f"{url}: a password is never sent over plain HTTP. Use https://.")


def http_client(url: httpx.URL) -> httpx.Client:
    # A proxy from the environment would see all that plain HTTP carries. No redirect is followed.
    return new_client(timeout=httpx.Timeout(120, connect=15), trust_env=url.scheme == "https")


def read_limited(reply: httpx.Response, limit: int) -> bytes:
    if len(body := read_up_to(reply, limit + 1)) > limit:
        raise ServerError(f"{reply.url.host} sent a reply of more than {limit:,} bytes")
    return body


def _until_reset(reply: httpx.Response) -> float | None:
    reset = number_in(reply, "RateLimit-Reset")
    # The reference PDS gives seconds since 1970, rounded down. Others give seconds from now.
    return reset if reset is None or reset <= DAY else max(reset + 1 - time.time(), 0)


class Client:
    def __init__(self, url: httpx.URL, notify: Notify | None = None) -> None:
        self.url, self.notify = url, notify or (lambda _: None)
        self.reply_bytes = 0  # of the last reply
        self._http = http_client(url)
        self._credentials = b""
        self._session: Wire = {}
        self._budget: tuple[int, float] | None = None  # write points left, and until when

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._session:
            with suppress(httpx.HTTPError, ServerError):
                token = self._session["refreshJwt"]
                self._send("com.atproto.server.deleteSession", None, b"", token, timeout=5)
        self._http.close()

    def sign_in(self, identifier: str, password: str) -> str:
        """Returns the account's DID."""
        check_confidential(self.url)
        try:
            self._credentials = orjson.dumps({"identifier": identifier, "password": password})
        except orjson.JSONEncodeError:
            raise InputError("the handle or the password is not valid Unicode text") from None
        try:
            self._open_session("createSession", self._credentials, None)
        except ServerError as error:
            cause = str(error).replace(password, "…") if len(password) > 3 else str(error)
            hint = " Check the handle, and use an app password." if error.status == 401 else ""
            raise ServerError(f"cannot sign in as {identifier}: {cause}.{hint}") from None
        return str(self._session["did"])

    def _open_session(self, method: str, body: bytes, token: str | None) -> None:
        session = self._call(f"com.atproto.server.{method}", None, body, token)
        texts = [session.get(name) for name in ("accessJwt", "refreshJwt", "did")]
        is_plain = all(isinstance(t, str) and t.isascii() and t.isprintable() for t in texts)
        if not is_plain or not is_valid("did", session["did"]):
            raise ServerError(f"{self.url} did not open a session")
        self._session = session

    def query(self, method: str, **parameters: Any) -> Wire:
        given = {name: value for name, value in parameters.items() if value is not None}
        return self._call(f"com.atproto.{method}", given, None, None)

    def write(self, method: str, body: bytes, points: int) -> Wire:
        """A call that is sent again if its reply is lost, so it must be safe to repeat."""
        # A refused request is charged too, so waiting beforehand saves points.
        if self._budget and self._budget[0] < points:
            self._wait(self._budget[1] - time.monotonic())
        method = f"com.atproto.{method}"
        try:
            return self._call(method, None, body, self._session["accessJwt"])
        except ServerError as error:
            if error.status != 401 and error.name not in ("ExpiredToken", "InvalidToken"):
                raise
        try:
            self._open_session("refreshSession", b"", self._session["refreshJwt"])
        except ServerError:
            self._open_session("createSession", self._credentials, None)
        return self._call(method, None, body, self._session["accessJwt"])

    def _wait(self, seconds: float) -> None:
        seconds = min(max(seconds, FIRST_PAUSE), DAY)
        if seconds >= 2:
            until = time.strftime("%H:%M:%S", time.localtime(time.time() + seconds))
            self.notify(f"Rate limit: waiting until {until}. It is safe to stop and run again.")
        time.sleep(seconds)

    def _send(
        self, method: str, query: Wire | None, body: bytes | None, token: str | None, **more: Any
    ) -> tuple[httpx.Response, bytes]:
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        headers |= {"Content-Type": "application/json"} if body else {}
        verb, url = "GET" if body is None else "POST", self.url.join(f"xrpc/{method}")
        with self._http.stream(
            verb, url, params=query, content=body, headers=headers, **more
        ) as reply:
            return reply, read_limited(reply, MAX_REPLY_BYTES)

    def _call(self, method: str, query: Wire | None, body: bytes | None, token: str | None) -> Wire:
        failures = waits = 0
        while True:
            try:
                reply, content = self._send(method, query, body, token)
            except httpx.HTTPError as error:
                cause = str(error).rstrip(".") or type(error).__name__
                failure = ServerError(f"cannot reach {self.url}: {cause}")
                # A wrong address fails at once; a server that has answered gets time to return.
                failures += (
                    3 if isinstance(error, httpx.ConnectError) and not self.reply_bytes else 0
                )
            else:
                if reply.status_code == 429 and (waits := waits + 1) <= MAX_WAITS:
                    stated = retry_after(reply)
                    seconds = _until_reset(reply) if stated is None else stated
                    self._wait(min(2 ** (waits - 1), 60) if seconds is None else seconds)
                    continue
                if reply.status_code not in PASSING_STATUSES:
                    return self._result(method, reply, content)
                failure = ServerError(f"{self.url} answered {method} with {reply.status_code}")
            if (failures := failures + 1) >= TRIES:
                raise failure
            time.sleep(FIRST_PAUSE * 2 ** (failures - 1))

    def _result(self, method: str, reply: httpx.Response, content: bytes) -> Wire:
        self.reply_bytes, status = len(content), reply.status_code
        if method.endswith("applyWrites"):
            self._note_budget(reply)
        if reply.has_redirect_location:
            advice = "Give the account's own PDS, or leave out --pds to have it found"
            raise ServerError(f"{self.url} answered with a redirect ({status}). {advice}", status)
        try:
            result = orjson.loads(content)
        except orjson.JSONDecodeError:
            result = None
        if not isinstance(result, dict):
            raise ServerError(f"{self.url} is no PDS, or is down: it answered {status}", status)
        if status != 200:
            name = str(result.get("error", ""))[:100]
            words = " ".join(str(result.get("message") or name)[:300].split())
            words = "".join(filter(str.isprintable, words)).rstrip(".")
            call = method.rpartition(".")[2]
            raise ServerError(f"{self.url} refused {call} ({status}): {words}", status, name)
        return result

    def _note_budget(self, reply: httpx.Response) -> None:
        """The headers tell of the tightest limit. Those on writes last an hour or a day."""
        left, seconds = number_in(reply, "RateLimit-Remaining"), _until_reset(reply)
        is_on_writes = reply.headers.get("RateLimit-Policy", "").endswith(("w=3600", f"w={DAY}"))
        self._budget = None
        if is_on_writes and left is not None and seconds is not None:
            self._budget = left, time.monotonic() + seconds
