"""Resolution, against stand-ins on loopback. No name is looked up, and no other host is reached."""

import socket
import threading

import dns.message
import dns.resolver
import dns.rrset
import httpx
import pytest

from layers_map.api.publishing import publish
from layers_map.errors import InputError
from layers_map.pds import identity
from layers_map.pds.client import ServerError, check_confidential, server_url
from tests.archives.stand_ins import self_signed
from tests.pds.servers import stand_in

DID = "did:plc:abcdefghijklmnopqrstuvwx"
WELL_KNOWN = "lab.example/.well-known/atproto-did"
DIRECTORY = f"plc.directory/{DID}"


def document(endpoint="https://pds.example", did=DID, handle="lab.example", earlier=(), kind=None):
    service = {"id": "#atproto_pds", "type": kind or "AtprotoPersonalDataServer"}
    fields = {"id": did, "alsoKnownAs": ["https://lab.example", *earlier, f"at://{handle}"]}
    return httpx.Response(200, json=fields | {"service": [service | {"serviceEndpoint": endpoint}]})


@pytest.fixture
def txt(monkeypatch):
    """The TXT records of a name server that answers one query."""
    records = {}

    def answer():
        raw, sender = server.recvfrom(4096)
        if raw:
            reply = dns.message.make_response(query := dns.message.from_wire(raw))
            if text := records.get(str(name := query.question[0].name)):
                reply.answer.append(dns.rrset.from_text(name, 60, "IN", "TXT", f'"{text}"'))
            server.sendto(reply.to_wire(), sender)

    with socket.socket(type=socket.SOCK_DGRAM) as server:
        server.bind(("127.0.0.1", 0))
        resolver = dns.resolver.Resolver(configure=False)
        resolver.port, resolver.nameservers = server.getsockname()[1], ["127.0.0.1"]
        monkeypatch.setattr(dns.resolver, "default_resolver", resolver)
        (thread := threading.Thread(target=answer)).start()
        yield records
        server.sendto(b"", server.getsockname())
        thread.join()


@pytest.fixture
def web(monkeypatch, txt):
    """Pages by host and path. Every request goes to the stand-in, whatever it names."""
    pages = {WELL_KNOWN: httpx.Response(200, text=f"{DID}\n"), DIRECTORY: document()}

    def answer(request):
        return pages.pop(request.headers["Host"] + request.path, httpx.Response(404))

    def addresses_of(host):
        # The public address is only classified, never connected to.
        return {"127.0.0.1": [host], "inner.example": ["192.0.0.9", "::1"]}.get(host, ["192.0.0.9"])

    with stand_in(answer) as url:

        class ToStandIn(httpx.HTTPTransport):
            def handle_request(self, request):
                local = httpx.URL(url).copy_with(raw_path=request.url.raw_path)
                return super().handle_request(httpx.Request("GET", local, headers=request.headers))

        monkeypatch.setattr(identity, "http_client", lambda _: httpx.Client(transport=ToStandIn()))
        monkeypatch.setattr(identity, "addresses_of", addresses_of)
        yield pages


def test_a_handle_by_https(web):
    assert identity.locate("lab.example") == (DID, "https://pds.example/")


def test_a_handle_by_dns(web, txt):
    txt["_atproto.lab.example."] = f"did={DID}"
    del web[WELL_KNOWN]
    assert identity.locate("lab.example") == (DID, "https://pds.example/")


def test_a_did_web_behind_a_redirect(web):
    moved = httpx.Response(302, headers={"Location": "https://www.lab.example/did"})
    web["lab.example/.well-known/did.json"] = moved
    web["www.lab.example/did"] = document(did="did:web:lab.example")
    assert identity.locate("did:web:lab.example")[1] == "https://pds.example/"


@pytest.mark.parametrize(
    ("page", "cause"),
    [
        (document("http://pds.example"), "not HTTPS"),
        (document("https://127.0.0.1"), "private address"),
        (document("https://inner.example"), "private address"),
        (document("https://name:word@pds.example"), "without a name or password"),
        (document(handle="other.example"), "does not claim"),
        (document(earlier=["at://first.example"]), "does not claim"),
        (document(kind="AtprotoLabeler"), "names no PDS"),
        (document(did="did:plc:another"), "another DID's"),
        (httpx.Response(200, json={"id": DID, "alsoKnownAs": 7}), "does not claim"),
        (httpx.Response(200, text=" " * 2**21), "more than"),
        (httpx.Response(302, headers={"Location": "https://inner.example/"}), "private address"),
        (httpx.Response(302, headers={"Location": "http://pds.example/"}), "not HTTPS"),
    ],
)
def test_documents_are_not_trusted(web, page, cause):
    web[DIRECTORY] = page
    with pytest.raises(ServerError, match=f"{cause}.*--pds"):
        identity.locate("lab.example")


def test_plain_http_is_for_loopback_alone():
    for address in ("pds.example", "http://localhost:1/", "http://127.0.0.2", "http://[::1]:1"):
        check_confidential(server_url(address))
    for address in ("http://pds.example", "http://127.0.0.1.example", "http://localhost.example"):
        with pytest.raises(InputError, match="plain HTTP"):
            check_confidential(server_url(address))


def test_the_password_goes_to_no_server_whose_certificate_is_not_trusted(
    account, bundle, tmp_path, monkeypatch
):
    context, certificate = self_signed(tmp_path)
    seen = []
    monkeypatch.setenv("no_proxy", "*")
    with stand_in(lambda own: seen.append(own) or own.forward(account), context) as url:
        with pytest.raises(ServerError, match="CERTIFICATE_VERIFY_FAILED"):
            account.publish(bundle, pds=url)
        assert not seen
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        account.publish(bundle, pds=url.removeprefix("https://"))
    assert account.records() == account.expected(bundle)


def test_the_password_follows_no_redirect_and_no_proxy(bundle, monkeypatch):
    seen = []
    with stand_in(seen.append) as other:
        monkeypatch.setenv("HTTP_PROXY", other)
        monkeypatch.setenv("no_proxy", "")
        moved = httpx.Response(307, headers={"Location": other})
        with stand_in(lambda _: moved) as url, pytest.raises(ServerError, match="307"):
            publish(bundle, handle="lab.test", pds=url, password="secret")
    assert not seen
