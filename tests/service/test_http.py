"""The ways in which real clients speak HTTP all reach the same answer."""

import json
import socket
from contextlib import closing
from http.client import HTTPResponse

import pytest

from tests.server import unique
from tests.service.customers import RECORD, bundle, customers

BODY = json.dumps(RECORD).encode()
H2C = "Connection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: AAMAAABk\r\n"


@pytest.fixture(scope="module")
def model(server):
    return server.add_model(bundle())


@pytest.fixture(scope="module")
def expected(server, model):
    return server.predict(model, RECORD)["predictions"][0]["probability"]


class Wire:
    def __init__(self, server, model):
        self.socket = socket.create_connection(("127.0.0.1", server.port), timeout=60)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._file = self.socket.makefile("rb")
        self._path, self._key = f"/v1/models/{model}/predict", server.key

    def request(self, body=BODY, headers="", version="1.1", suffix="", sized=True):
        headers += f"Content-Length: {len(body)}\r\n" * sized
        line = f"POST {self._path}{suffix} HTTP/{version}\r\nHost: test\r\n"
        return f"{line}X-API-Key: {self._key}\r\n{headers}\r\n".encode() + body

    def read(self):
        response = HTTPResponse(self)
        response.begin()
        return response, json.loads(self._file.read(response.length))

    def probability(self):
        return self.read()[1]["predictions"][0]["probability"]

    def makefile(self, _mode):
        """Answers share one buffer, which none of them may close."""
        return type("Lines", (), {"readline": self._file.readline, "close": int, "flush": int})

    def close(self):
        self._file.close()
        self.socket.close()


@pytest.fixture
def wire(server, model):
    with closing(Wire(server, model)) as wire:
        yield wire


def chunked(body):
    return b"".join(b"%x\r\n%b\r\n" % (len(part), part) for part in (body[:9], body[9:], b""))


WAYS = {
    "plain": {},
    "offering HTTP/2, as Java does": {"headers": H2C},
    "chunked": {"body": chunked(BODY), "headers": "Transfer-Encoding: chunked\r\n", "sized": False},
    "waiting to continue": {"headers": "Expect: 100-continue\r\n"},
    "of megabytes": {"body": BODY + b" " * 3_000_000},
    "with a slash": {"suffix": "/"},
    "with an escaped query": {"suffix": "?on%5Ferror=skip"},
}


@pytest.mark.parametrize("way", WAYS)
def test_a_request_in_pieces_is_answered_and_the_connection_goes_on(wire, expected, way):
    request = wire.request(**WAYS[way])
    for piece in (request[:20], request[20:-20], request[-20:]):
        wire.socket.sendall(piece)
    assert wire.probability() == expected
    wire.socket.sendall(wire.request())
    assert wire.probability() == expected


@pytest.mark.parametrize("way", [{"version": "1.0"}, {"headers": "Connection: close\r\n"}])
def test_a_client_that_waits_for_the_end_gets_it(wire, expected, way):
    wire.socket.sendall(wire.request(**way))
    assert wire.probability() == expected
    assert wire.socket.recv(1) == b""


def test_pipelined_requests_are_answered_in_order(wire):
    records = [{"customer": f"c{n}", **RECORD} for n in range(20)]
    records[7]["plan"] = "gold"
    wire.socket.sendall(b"".join(wire.request(json.dumps(record).encode()) for record in records))
    for number, record in enumerate(records):
        response, answer = wire.read()
        if number == 7:
            assert (response.status, bool(response.getheader("X-Request-Id"))) == (422, True)
        else:
            assert answer["predictions"][0]["id"] == record["customer"]


def test_a_prediction_with_an_idempotency_key_is_logged_once(server, model):
    id, path = unique("person"), f"/v1/models/{model}"
    request = {"json": {"customer": id, **RECORD}, "headers": {"Idempotency-Key": id}}
    first, second = (server.call("POST", f"{path}/predict", **request) for _ in range(2))
    assert first == second
    assert server.call("GET", f"{path}/predictions", params={"id": id})["total"] == 1


def test_a_forms_one_file_is_taken_whole_or_not_at_all(server):
    table = customers(rows=20_000)
    file = ("table.csv", table.write_csv())
    form = {"data": {"note": "a,b"}, "files": {"file": file}}
    assert server.call("POST", "/v1/datasets", 201, **form)["rows"] == table.height
    for files in ({"a": file, "b": file}, {"note": (None, "text")}):
        assert "one file" in server.call("POST", "/v1/datasets", 422, files=files)["detail"]
    whole = server.admin.build_request("POST", "/v1/datasets", **form)
    kind = {"Content-Type": whole.headers["Content-Type"]}
    for body in (whole.read()[:-5_000], b"no form"):
        assert (
            "form" in server.call("POST", "/v1/datasets", 400, content=body, headers=kind)["detail"]
        )
