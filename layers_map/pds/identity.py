"""From a handle or a DID to its server. The name's owner wrote the answers: none is trusted."""

import socket
from ipaddress import ip_address
from urllib.parse import unquote

import httpx
import orjson

from layers_map.errors import InputError
from layers_map.mapping.wire import Wire
from layers_map.pds.client import Client, ServerError, http_client, read_limited, server_url
from layers_map.records.formats import is_valid

PLC_DIRECTORY = "https://plc.directory"
MAX_DOCUMENT_BYTES = 2**20
MAX_REDIRECTS = 3
_PDS_ID, _PDS_TYPE = "#atproto_pds", "AtprotoPersonalDataServer"


def account_name(text: str) -> str:
    """A handle or a DID, as users write it."""
    name = text.strip().removeprefix("@")
    if not is_valid("at-identifier", name):
        raise InputError(f"{text!r} is neither a handle, like lab.example.org, nor a DID")
    return name if name.startswith("did:") else name.lower()


def did_at(client: Client, name: str) -> str:
    """The DID of an account, as the server that the user named knows it."""
    if name.startswith("did:"):
        return name
    did = client.query("identity.resolveHandle", handle=name).get("did")
    if not isinstance(did, str) or not is_valid("did", did):
        raise ServerError(f"{client.url} gave no DID for {name}")
    return did


def locate(name: str) -> tuple[str, httpx.URL]:
    """An account's DID, and the public HTTPS address of its PDS."""
    try:
        did = name if name.startswith("did:") else _did_of_handle(name)
        document = _document(did)
        aliases = (str(alias).lower() for alias in _listed(document, "alsoKnownAs"))
        claimed = next((alias for alias in aliases if alias.startswith("at://")), None)
        if did != name and claimed != f"at://{name}":  # only the first handle counts
            raise ServerError(f"{did} does not claim this handle")
        for service in _listed(document, "service"):
            match service:
                case {"id": own, "type": kind, "serviceEndpoint": str(endpoint)}:
                    if own in (_PDS_ID, did + _PDS_ID) and kind == _PDS_TYPE:
                        return did, _public(server_url(endpoint))
        raise ServerError("its DID document names no PDS")
    except (ServerError, InputError, httpx.InvalidURL) as error:
        raise ServerError(f"cannot find the PDS of {name}: {error}. Name it with --pds.") from None


def _listed(document: Wire, name: str) -> list[object]:
    return found if isinstance(found := document.get(name), list) else []


def addresses_of(host: str) -> list[str]:
    try:
        return [str(found[4][0]) for found in socket.getaddrinfo(host, None)]
    except (OSError, UnicodeError):
        raise ServerError(f"the host {host} is unknown") from None


def _public(url: httpx.URL) -> httpx.URL:
    if url.scheme != "https":
        raise ServerError(f"{url} is not HTTPS")
    for address in map(ip_address, addresses_of(url.host)):
        if not (getattr(address, "ipv4_mapped", None) or address).is_global:
            raise ServerError(f"{url} is a private address")
    return url


def _fetch(address: str) -> bytes:
    url = httpx.URL(address)
    try:
        with http_client(url) as http:
            for _ in range(MAX_REDIRECTS + 1):
                with http.stream("GET", _public(url), timeout=15) as reply:
                    if reply.status_code == 200:
                        return read_limited(reply, MAX_DOCUMENT_BYTES)
                    if not reply.has_redirect_location:
                        break
                    url = url.join(reply.headers["Location"])
    except httpx.HTTPError as error:
        raise ServerError(f"cannot reach {url.host}: {error}") from None
    raise ServerError(f"{url} answered {reply.status_code}")


def _did_of_handle(handle: str) -> str:
    from dns.exception import DNSException
    from dns.resolver import resolve

    try:
        texts = [b"".join(item.strings) for item in resolve(f"_atproto.{handle}.", "TXT")]
    except DNSException:
        texts = []
    found = {text.removeprefix(b"did=") for text in texts if text.startswith(b"did=")}
    if len(found) > 1:
        raise ServerError("its DNS records name several DIDs")
    raw = found.pop() if found else _fetch(f"https://{handle}/.well-known/atproto-did")
    if not is_valid("did", did := raw.decode(errors="replace").strip()):
        raise ServerError("the handle does not lead to a DID")
    return did


def _document(did: str) -> Wire:
    _, method, rest = did.split(":", 2)
    if method == "plc" and rest.isalnum():
        raw = _fetch(f"{PLC_DIRECTORY}/{did}")
    elif method == "web" and is_valid("handle", host := unquote(rest)):
        raw = _fetch(f"https://{host}/.well-known/did.json")
    else:
        raise ServerError("only did:plc, and did:web of a public host, can be resolved")
    try:
        document = orjson.loads(raw)
    except orjson.JSONDecodeError:
        document = None
    if not isinstance(document, dict) or document.get("id") != did:
        raise ServerError("its DID document is damaged, or is another DID's")
    return document
