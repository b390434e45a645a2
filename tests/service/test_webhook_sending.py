"""The address guard and the signature. No name here reaches a real resolver."""

import json
import socket
import ssl
from datetime import UTC, datetime
from ipaddress import ip_network

import pytest
import trustme

from riskline.errors import InvalidError
from riskline.webhooks.addresses import checked_addresses, parse_url
from riskline.webhooks.sending import Sender, signed_headers
from tests.service.receivers import Receiver
from tests.shared import shared_file

LOOPBACK = [ip_network("127.0.0.1")]
NO_ROOTS = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


@pytest.fixture
def resolver(monkeypatch):
    """A list of answers. Each look-up takes one, and one too many fails."""
    answers = []

    def resolve(host, port, *_, **__):
        if not answers:
            raise socket.gaierror(socket.EAI_NONAME, "unknown")
        return [(0, socket.SOCK_STREAM, 6, "", (one, port or 0)) for one in answers.pop(0)]

    monkeypatch.setattr(socket, "getaddrinfo", resolve)
    return answers


@pytest.fixture
def check(resolver, monkeypatch):
    """Ask the guard about a name with these addresses, while no socket can be opened."""

    def check(*addresses, scheme="https", allowed=()):
        resolver.append(addresses)
        url = parse_url(f"{scheme}://receiver.test/hook")
        with monkeypatch.context() as sealed:
            sealed.setattr(socket, "socket", None)
            return checked_addresses(url, [ip_network(network) for network in allowed])

    return check


INTERNAL = """127.0.0.1 127.8.8.8 0.0.0.0 10.1.2.3 172.16.0.9 192.168.7.7 169.254.7.7 100.64.0.9
192.0.0.99 198.18.0.9 224.0.0.9 240.0.0.9 255.255.255.255 :: ::1 fe80::9 fe80::9%lo fc00::9 fec0::9
ff0e::9 2001:db8::9 ::ffff:127.0.0.1 ::ffff:10.1.2.3 ::ffff:100.64.0.9 ::10.1.2.3 ::ffff:0:a01:203
64:ff9b::10.1.2.3 64:ff9b:1::9 2002:a01:203::9 2001:0:a01:203::9"""


@pytest.mark.parametrize("address", INTERNAL.split())
def test_an_internal_address_is_refused_even_beside_a_public_one(check, address):
    for addresses in ([address], ["93.184.0.9", address]):
        with pytest.raises(InvalidError, match="RISKLINE_WEBHOOK_ALLOWED_NETWORKS"):
            check(*addresses)


@pytest.mark.parametrize("address", ["93.184.0.9", "2606:2800::9", "64:ff9b::5db8:9"])
def test_a_public_address_needs_https(check, address):
    assert check(address) == [address]
    with pytest.raises(InvalidError, match="must use https"):
        check(address, scheme="http")


def test_the_operator_allows_one_network_and_no_more(check):
    assert len(check("10.1.2.3", "::ffff:10.1.2.4", scheme="http", allowed=["10.1.0.0/16"])) == 2
    with pytest.raises(InvalidError, match="private"):
        check("10.2.0.1", allowed=["10.1.0.0/16"])


@pytest.mark.parametrize(
    "url",
    [
        "receiver.test/hook",
        "ftp://receiver.test",
        "https://",
        "https://a..test",
        "https://xn--.test",
        "https://receiver.test:99999",
        "https://receiver.test/\r\nX: y",
        "https://user:word@receiver.test",
    ],
)
def test_a_malformed_url_is_refused(url):
    with pytest.raises(InvalidError, match="url must be"):
        parse_url(url)


def test_the_address_checked_is_the_one_used_without_proxy_or_redirect(resolver, monkeypatch):
    with Receiver() as other, Receiver((307, {"Location": other.url})) as receiver:
        for name in ("HTTP_PROXY", "http_proxy", "ALL_PROXY", "all_proxy"):
            monkeypatch.setenv(name, f"http://127.0.0.1:{other.port}")
        for name in ("NO_PROXY", "no_proxy"):
            monkeypatch.delenv(name, raising=False)
        resolver.append(["127.0.0.1"])
        url = f"http://receiver.test:{receiver.port}/hook?a=b"
        outcome = Sender(LOOPBACK, NO_ROOTS).send(url, {}, b"{}")
    assert outcome.status == 307 and "not followed" in outcome.error
    [request] = receiver.received
    assert request.path == "/hook?a=b"
    assert request.headers["host"] == f"receiver.test:{receiver.port}"
    assert not other.received


def test_each_attempt_is_checked_anew(resolver):
    with Receiver() as receiver:
        url, sender = f"http://receiver.test:{receiver.port}", Sender([], NO_ROOTS)
        assert "cannot be resolved" in sender.send(url, {}, b"{}").error
        resolver.append(["127.0.0.1"])
        assert "private" in sender.send(url, {}, b"{}").error
    assert not receiver.received


def test_the_certificate_is_verified_against_the_name(resolver):
    authority = trustme.CA()
    serving = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("receiver.test", "127.0.0.1").configure_cert(serving)
    trusting = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    authority.configure_trust(trusting)
    with Receiver(tls=serving) as receiver:

        def send(name, tls):
            resolver.append(["127.0.0.1"])
            return Sender(LOOPBACK, tls).send(f"https://{name}:{receiver.port}", {}, b"{}")

        assert "Hostname mismatch" in send("another.test", trusting).error
        assert "certificate is not accepted" in send("receiver.test", NO_ROOTS).error
        assert not receiver.received
        assert send("receiver.test", trusting).status == 204


def test_a_silent_receiver_is_given_up_on(resolver):
    with Receiver() as receiver:
        receiver.awake.clear()
        resolver.append(["127.0.0.1"])
        outcome = Sender(LOOPBACK, NO_ROOTS, seconds=0.2).send(receiver.url, {}, b"{}")
    assert outcome.error == "There was no answer within 0.2 seconds."


def test_the_specifications_signing_vector():
    file = shared_file("protocol-examples/standard-webhooks/signing-vector.json")
    vector = json.loads(file.read_text())
    at = datetime.fromtimestamp(vector["timestamp"], UTC)
    headers = signed_headers(vector["id"], at, vector["body"].encode(), [vector["secret"]])
    assert headers["webhook-signature"] == vector["signature"]
    assert headers["webhook-timestamp"] == str(vector["timestamp"])
